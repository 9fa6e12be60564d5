package s3

import (
	"bytes"
	"crypto/md5"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"objpipe/internal/fake/s3lab"
	"objpipe/internal/store"
	"objpipe/internal/testenv"
)

const bucket = "bkt"

// isolate leaves the test with no settings but these, given as NAME=value.
func isolate(t testing.TB, settings ...string) {
	for _, entry := range os.Environ() {
		if name, _, _ := strings.Cut(entry, "="); strings.HasPrefix(name, "AWS_") || strings.HasPrefix(name, "OBJPIPE_") && !strings.HasPrefix(name, "OBJPIPE_TEST_") {
			t.Setenv(name, "")
		}
	}
	nowhere := filepath.Join(t.TempDir(), "none")
	base := []string{"AWS_EC2_METADATA_DISABLED=true", "AWS_CONFIG_FILE=" + nowhere, "AWS_SHARED_CREDENTIALS_FILE=" + nowhere}
	for _, entry := range append(base, settings...) {
		name, value, _ := strings.Cut(entry, "=")
		t.Setenv(name, value)
	}
}

func location(name string) store.Location {
	return store.Location{Provider: store.S3, Name: name, Bucket: bucket}
}

func open(t testing.TB, e testenv.Endpoint, dialect string, o store.Options) *Store {
	t.Helper()
	isolate(t, append(e.Env("x"), "OBJPIPE_X_DIALECT="+dialect)...)
	if o.Attempts == 0 {
		o.Attempts = 3
	}
	s, err := Open(t.Context(), location("x"), o)
	must(t, err)
	return s
}

// lab opens an empty bucket of the fake, with its counts at zero.
func lab(t testing.TB, dialect string) (*testenv.Fake, *Store) {
	t.Helper()
	f := testenv.Lab(t, bucket)
	s := open(t, f.Endpoint, dialect, store.Options{})
	f.Counts()
	return f, s
}

// scripted opens a store whose requests, but for the first, go to handle.
func scripted(t testing.TB, dialect string, handle http.HandlerFunc) *Store {
	t.Helper()
	var opened atomic.Bool
	url := testenv.Serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if opened.Swap(true) {
			handle(w, r)
		}
	}))
	return open(t, testenv.Endpoint{URL: url, AccessKey: "k", SecretKey: "s"}, dialect, store.Options{})
}

// once has act answer, or meddle with, the first request that matches.
func once(f *testenv.Fake, matches func(*s3lab.Call) bool, act s3lab.Hook) {
	var done atomic.Bool
	f.SetHook(func(c *s3lab.Call) bool { return matches(c) && !done.Swap(true) && act(c) })
}

func isOp(op string) func(*s3lab.Call) bool { return func(c *s3lab.Call) bool { return c.Op == op } }

func refusal(status int, code string) s3lab.Hook {
	return func(c *s3lab.Call) bool { c.Fail(status, code); return true }
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%s: %v", store.ClassOf(err), err)
	}
}

func wantError(t testing.TB, err error, class store.Class, texts ...string) {
	t.Helper()
	if store.ClassOf(err) != class {
		t.Fatalf("got class %q (%v), want %q", store.ClassOf(err), err, class)
	}
	for _, text := range texts {
		if !strings.Contains(err.Error(), text) {
			t.Errorf("%q does not mention %q", err, text)
		}
	}
}

func want[T comparable](t testing.TB, what string, got, expected T) {
	t.Helper()
	if got != expected {
		t.Errorf("%s: got %#v, want %#v", what, got, expected)
	}
}

func put(t testing.TB, s *Store, w store.Write, body string) error {
	w.Size = int64(len(body))
	return s.Put(t.Context(), w, []byte(body), md5.Sum([]byte(body)))
}

func putInOnePart(t testing.TB, s *Store, w store.Write, body string) error {
	w.Size = int64(len(body))
	u, err := s.Begin(t.Context(), w)
	if err != nil {
		return err
	}
	must(t, u.Put(t.Context(), 1, 0, []byte(body), md5.Sum([]byte(body))))
	return u.Complete(t.Context())
}

func stat(t testing.TB, s *Store, key string) *store.Info {
	t.Helper()
	info, err := s.Stat(t.Context(), key)
	must(t, err)
	return info
}

func statError(t testing.TB, s *Store, key string) error {
	_, err := s.Stat(t.Context(), key)
	return err
}

func list(t testing.TB, s *Store, prefix string, r store.Range) (keys []string, err error) {
	for objects, err := range s.List(t.Context(), prefix, r) {
		if err != nil {
			return keys, err
		}
		for _, o := range objects {
			keys = append(keys, o.Key)
		}
	}
	return keys, nil
}

func wantKeys(t testing.TB, s *Store, prefix string, r store.Range, expected ...string) {
	t.Helper()
	keys, err := list(t, s, prefix, r)
	must(t, err)
	if !slices.Equal(keys, expected) {
		t.Errorf("List(%q, %+q) gave %d keys %.20q, want %d", prefix, r, len(keys), keys[:min(len(keys), 8)], len(expected))
	}
}

func wantBody(t testing.TB, f *s3lab.Server, key, body string) {
	t.Helper()
	if o := f.Get(bucket, key); o == nil || !bytes.Equal(o.Bytes(), []byte(body)) {
		t.Errorf("%q does not hold %q", key, body)
	}
}
