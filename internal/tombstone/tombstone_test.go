package tombstone_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"objpipe/internal/store"
	"objpipe/internal/testenv"
	"objpipe/internal/tombstone"
)

func open(t *testing.T, where, dst string, create bool) (*tombstone.Set, error) {
	t.Helper()
	return tombstone.Open(t.Context(), location(t, where), location(t, dst), store.Options{Create: create, Attempts: 1})
}

func location(t *testing.T, text string) store.Location {
	t.Helper()
	loc, err := store.ParseLocation(text)
	if err != nil {
		t.Fatal(err)
	}
	return loc
}

func mustOpen(t *testing.T, where, dst string, create bool) *tombstone.Set {
	t.Helper()
	set, err := open(t, where, dst, create)
	if err != nil {
		t.Fatal(err)
	}
	return set
}

func wantHas(t *testing.T, set *tombstone.Set, key string, want bool) {
	t.Helper()
	if got, err := set.Has(t.Context(), key); got != want || err != nil {
		t.Errorf("Has(%.40q) = %t, %v", key, got, err)
	}
}

func TestAnyKeyOfAnyBucketInAnyStore(t *testing.T) {
	testenv.CubeFS(t, "gone").Setenv(t, "cube")
	keys := []string{"a", "a/b", "a//b", "/a", "../a", "a\n", "\xff\x00", strings.Repeat("k", 1024)}
	for _, where := range []string{filepath.Join(t.TempDir(), "gone"), "s3://cube@gone/in"} {
		set := mustOpen(t, where, "s3://one@photos/folder", true)
		again := mustOpen(t, where, "s3://two@photos", false)
		if !set.Fresh() || again.Fresh() {
			t.Error("only the first Open starts the set")
		}
		for _, key := range keys {
			wantHas(t, again, key, false)
			for _, want := range []bool{true, false} {
				if added, err := set.Add(t.Context(), key); added != want || err != nil {
					t.Fatalf("Add(%.40q) = %t, %v", key, added, err)
				}
			}
			wantHas(t, again, key, true)
			wantHas(t, set.For(location(t, "s3://one@videos")), key, false)
		}
		for range 2 {
			if err := set.Remove(t.Context(), "a"); err != nil {
				t.Fatal(err)
			}
		}
		wantHas(t, again, "a", false)
		wantHas(t, again, "/a", true)
	}
}

func TestVersion1(t *testing.T) {
	set := mustOpen(t, "testdata/v1", "s3://new@photos", false)
	wantHas(t, set, "2024/a b.jpg", true)
	wantHas(t, set, "2024/a+b.jpg", false)
}

func TestAPlaceThatHoldsNoUsableSetIsAnError(t *testing.T) {
	dir := t.TempDir()
	for _, where := range []string{dir, filepath.Join(dir, "missing")} {
		if _, err := open(t, where, "s3://photos", false); err == nil {
			t.Errorf("%s was opened", where)
		}
	}
	for marker, says := range map[string]string{`{"version":2}`: "version 2", "": "damaged", "<html>": "damaged"} {
		if err := os.WriteFile(filepath.Join(dir, "objpipe-tombstones.json"), []byte(marker), 0o600); err != nil {
			t.Fatal(err)
		}
		if _, err := open(t, dir, "s3://photos", true); err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("with the marker %q: %v", marker, err)
		}
	}
}

func TestASetThatVanishesIsAnError(t *testing.T) {
	lab, dir := testenv.Lab(t, "gone"), t.TempDir()
	lab.Setenv(t, "lab")
	sets := []*tombstone.Set{mustOpen(t, "s3://lab@gone", "s3://photos", true), mustOpen(t, dir, "s3://photos", true)}
	lab.RemoveBucket("gone")
	if err := os.Remove(filepath.Join(dir, "objpipe-tombstones.json")); err != nil {
		t.Fatal(err)
	}
	for _, set := range sets {
		if _, err := set.Has(t.Context(), "k"); store.ClassOf(err) != store.NoBucket {
			t.Errorf("got %v", err)
		}
	}
}
