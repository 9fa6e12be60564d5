package fs_test

import (
	"crypto/md5"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/sync/errgroup"

	"objpipe/internal/store"
	"objpipe/internal/store/fs"
	"objpipe/internal/store/storetest"
)

var written = time.Date(2024, 5, 1, 8, 0, 0, 0, time.UTC)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantClass(t *testing.T, what string, err error, class store.Class) {
	t.Helper()
	if store.ClassOf(err) != class {
		t.Errorf("%s: got %q (%v), want %q", what, store.ClassOf(err), err, class)
	}
}

func open(t testing.TB, root string, o store.Options) *fs.Store {
	t.Helper()
	s, err := fs.Open(t.Context(), store.Location{Provider: store.Dir, Bucket: root}, o)
	must(t, err)
	return s
}

func create(t testing.TB) (*fs.Store, string) {
	root := filepath.Join(t.TempDir(), "new", "root")
	return open(t, root, store.Options{Create: true}), root
}

func put(t testing.TB, s *fs.Store, key, body string) error {
	return s.Put(t.Context(), store.Write{Key: key, Size: int64(len(body)), ModTime: written}, []byte(body), md5.Sum([]byte(body)))
}

func stat(t *testing.T, s *fs.Store, key string) *store.Info {
	t.Helper()
	info, err := s.Stat(t.Context(), key)
	must(t, err)
	return info
}

func wantKeys(t *testing.T, s *fs.Store, prefix string, want ...string) {
	t.Helper()
	var keys []string
	for page, err := range s.List(t.Context(), prefix, store.Range{}) {
		must(t, err)
		for _, o := range page {
			keys = append(keys, o.Key)
		}
	}
	if !slices.Equal(keys, want) {
		t.Errorf("listed %q, want %q", keys, want)
	}
}

func entries(dir string) int {
	found, _ := os.ReadDir(dir)
	return len(found)
}

func TestConformance(t *testing.T) {
	storetest.Destination(t, func(t *testing.T) storetest.Bucket {
		s, root := create(t)
		return storetest.Bucket{
			Store:       s,
			Remove:      func() { must(t, os.Remove(root)) },
			OpenUploads: func() int { return entries(filepath.Join(root, ".objpipe-tmp")) },
		}
	})
}

func TestLinksAndSpecialFilesFailAloud(t *testing.T) {
	s, root := create(t)
	outside := t.TempDir()
	must(t, os.WriteFile(filepath.Join(outside, "f"), []byte("outside"), 0o600))
	must(t, os.Symlink(outside, filepath.Join(root, "dir")))
	must(t, os.Symlink(filepath.Join(outside, "f"), filepath.Join(root, "file")))
	must(t, syscall.Mkfifo(filepath.Join(root, "pipe"), 0o600))
	wantKeys(t, s, "", "dir", "file", "pipe")
	wantKeys(t, s, "dir/")
	for _, key := range []string{"dir", "dir/", "dir/f", "dir/sub/new", "file", "pipe"} {
		_, err := s.Stat(t.Context(), key)
		wantClass(t, "Stat of "+key, err, store.Unsupported)
		wantClass(t, "Put of "+key, put(t, s, key, ""), store.Unsupported)
	}
	wantClass(t, "Put above the root", put(t, s, "../x", "x"), store.Unsupported)
	wantClass(t, "Delete", s.Delete(t.Context(), &store.Info{Object: store.Object{Key: "dir/f"}}), store.Unsupported)
	if body, _ := os.ReadFile(filepath.Join(outside, "f")); string(body) != "outside" || entries(outside) != 1 || entries(filepath.Dir(root)) != 1 {
		t.Error("something outside the root has changed")
	}
}

func TestEditsInPlaceAreNoticed(t *testing.T) {
	rewrite := func(path, body string) error { return os.WriteFile(path, []byte(body), 0o600) }
	for name, c := range map[string]struct {
		change func(path string) error
		edited bool
	}{
		"longer":    {func(path string) error { return rewrite(path, "longer") }, true},
		"same size": {func(path string) error { return rewrite(path, "BODY") }, true},
		"time put back": {func(path string) error {
			time.Sleep(100 * time.Millisecond)
			must(t, rewrite(path, "BODY"))
			return os.Chtimes(path, written, written)
		}, true},
		"touched": {func(path string) error { return os.Chtimes(path, time.Now(), time.Now()) }, false},
	} {
		s, root := create(t)
		must(t, put(t, s, "k", "body"))
		before := stat(t, s, "k")
		if before.Edited || before.MD5 != store.Digest(md5.Sum([]byte("body"))).Hex() || !before.ModTime.Equal(written) {
			t.Errorf("a new file is %+v", before)
		}
		must(t, c.change(filepath.Join(root, "k")))
		if after := stat(t, s, "k"); after.Edited != c.edited || (after.MD5 == "") != c.edited || after.ETag == before.ETag {
			t.Errorf("%s: %+v", name, after)
		}
	}
}

func TestForeignFileIsTypedByExtension(t *testing.T) {
	s, root := create(t)
	for name, want := range map[string]string{"a.JPG": "image/jpeg", "jpg": "application/octet-stream"} {
		must(t, os.WriteFile(filepath.Join(root, name), nil, 0o600))
		if info := stat(t, s, name); info.Attrs.Headers[store.ContentType] != want || info.MD5 != "" || info.Edited {
			t.Errorf("%s: %+v", name, info)
		}
	}
}

func TestReplacedRootIsNoBucket(t *testing.T) {
	s, root := create(t)
	must(t, put(t, s, "k", "body"))
	old := stat(t, s, "k")
	must(t, os.Rename(root, root+".old"))
	_, err := fs.Open(t.Context(), store.Location{Provider: store.Dir, Bucket: root}, store.Options{})
	wantClass(t, "Open", err, store.NoBucket)
	must(t, os.Mkdir(root, 0o700))
	for _, key := range []string{"k", "absent", "a//b"} {
		_, err := s.Stat(t.Context(), key)
		wantClass(t, "Stat of "+key, err, store.NoBucket)
	}
	wantClass(t, "Put", put(t, s, "k", "x"), store.NoBucket)
	wantClass(t, "Delete", s.Delete(t.Context(), old), store.NoBucket)
}

func TestOnlyDeadDraftsAreSwept(t *testing.T) {
	s, root := create(t)
	live, err := s.Begin(t.Context(), store.Write{Key: "k", Size: 2})
	must(t, err)
	staging := filepath.Join(root, ".objpipe-tmp")
	must(t, os.WriteFile(filepath.Join(staging, "DEAD.part"), nil, 0o600))
	wantKeys(t, open(t, root, store.Options{}), "")
	if entries(staging) != 2 {
		t.Error("opening a source changed it")
	}
	open(t, root, store.Options{Create: true})
	must(t, live.Put(t.Context(), 2, 1, []byte("b"), md5.Sum([]byte("b"))))
	wantClass(t, "Complete with a part missing", live.Complete(t.Context()), store.Internal)
	must(t, live.Put(t.Context(), 1, 0, []byte("a"), md5.Sum([]byte("a"))))
	must(t, live.Complete(t.Context()))
	if body, _ := os.ReadFile(filepath.Join(root, "k")); string(body) != "ab" || entries(root) != 1 {
		t.Errorf("the file holds %q, among %d entries", body, entries(root))
	}
}

func TestMarkers(t *testing.T) {
	s, _ := create(t)
	must(t, put(t, s, "a/b/", ""))
	if info := stat(t, s, "a/b/"); !info.Folder || info.Size != 0 {
		t.Errorf("the marker is %+v", info)
	}
	marker := &store.Info{Object: store.Object{Key: "c/"}, Attrs: store.Attrs{Meta: map[string]string{store.ProvenanceName: "x"}}}
	must(t, s.Accepts(marker))
	marker.Attrs.Meta["owner"] = "x"
	wantClass(t, "a marker with metadata", s.Accepts(marker), store.Unsupported)
}

func TestPruningRacesWithWrites(t *testing.T) {
	s, root := create(t)
	var g errgroup.Group
	for i, s := range []*fs.Store{s, s, open(t, root, store.Options{}), open(t, root, store.Options{})} {
		g.Go(func() (err error) {
			obj := &store.Info{Object: store.Object{Key: fmt.Sprint("a/b/", i)}}
			for n := 0; n < 30 && err == nil; n++ {
				if err = put(t, s, obj.Key, "x"); err == nil {
					err = s.Delete(t.Context(), obj)
				}
			}
			return err
		})
	}
	must(t, g.Wait())
	must(t, put(t, s, "a", "the folder is gone"))
}

func TestBandwidthPacesReads(t *testing.T) {
	s, root := create(t)
	must(t, put(t, s, "k", strings.Repeat("x", 10_000)))
	obj := stat(t, s, "k")
	synctest.Test(t, func(t *testing.T) {
		began := time.Now()
		_, err := open(t, root, store.Options{Bandwidth: store.NewBandwidth(1000)}).Read(t.Context(), obj, 0, make([]byte, obj.Size))
		if took := time.Since(began); err != nil || took.Round(time.Second) != 10*time.Second {
			t.Errorf("took %v of virtual time: %v", took, err)
		}
	})
}

func BenchmarkPutSmallFiles(b *testing.B) {
	s, _ := create(b)
	body := strings.Repeat("x", 4096)
	var count atomic.Int64
	b.SetParallelism(32)
	b.RunParallel(func(pb *testing.PB) {
		for pb.Next() {
			n := count.Add(1)
			if err := put(b, s, fmt.Sprintf("%d/%d", n/500, n), body); err != nil {
				b.Error(err)
			}
		}
	})
}
