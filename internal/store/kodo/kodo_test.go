package kodo_test

import (
	"io"
	"net/http"
	"strings"
	"testing"
	"unicode/utf8"

	fake "objpipe/internal/fake/kodo"
	"objpipe/internal/store"
	"objpipe/internal/store/kodo"
	"objpipe/internal/store/storetest"
	"objpipe/internal/testenv"
)

const bucket = "photos"

var location = store.Location{Provider: store.Kodo, Name: "old", Bucket: bucket}

func start(t *testing.T) *testenv.FakeKodo {
	t.Helper()
	server := testenv.Kodo(t, bucket)
	server.Setenv(t, location.Name)
	return server
}

func open(t *testing.T, o store.Options) *kodo.Store {
	t.Helper()
	s, err := kodo.Open(t.Context(), location, o)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func stat(t *testing.T, s *kodo.Store, key string) *store.Info {
	t.Helper()
	info, err := s.Stat(t.Context(), key)
	if err != nil {
		t.Fatal(err)
	}
	return info
}

func wantError(t *testing.T, err error, class store.Class, text string) {
	t.Helper()
	if store.ClassOf(err) != class || err != nil && !strings.Contains(err.Error(), text) {
		t.Fatalf("got class %q (%v), want %q with %q", store.ClassOf(err), err, class, text)
	}
	if err != nil && (strings.Contains(err.Error(), "127.0.0.1") || strings.Contains(err.Error(), "token=")) {
		t.Fatalf("the error shows an endpoint or a signed URL: %v", err)
	}
}

// answer makes the fake give one reply to every request of a kind.
func answer(server *testenv.FakeKodo, kind string, status int, body string) {
	server.SetHook(func(op string, w http.ResponseWriter, _ *http.Request) bool {
		if op == kind {
			w.WriteHeader(status)
			_, _ = io.WriteString(w, body)
		}
		return op == kind
	})
}

func asObject(seed storetest.Seed) (fake.Object, error) {
	o := fake.Object{Key: seed.Key, Body: seed.Body, MimeType: seed.Attrs.Headers[store.ContentType], Meta: map[string]string{}}
	if !utf8.ValidString(seed.Key) || len(seed.Key) > 750 || seed.Attrs.Tags != nil {
		return o, store.Errorf(store.Unsupported, "Kodo cannot hold this")
	}
	for name, value := range seed.Attrs.Meta {
		o.Meta[name] = value
	}
	for h, value := range seed.Attrs.Headers {
		if value != "" && store.Header(h) != store.ContentType {
			o.Meta["!"+store.HeaderNames[h]] = value
		}
	}
	for _, part := range seed.Parts {
		o.Parts = append(o.Parts, int64(len(part)))
	}
	return o, nil
}

func TestConformance(t *testing.T) {
	for _, markers := range []fake.Markers{"", fake.MarkersInclusive, fake.MarkersRealOnly} {
		t.Run("markers="+string(markers), func(t *testing.T) {
			storetest.Source(t, func(t *testing.T) storetest.Bucket {
				server := start(t)
				server.SetModes(fake.Modes{Markers: markers})
				// Open needs keys on which to try markers.
				server.Put(bucket, "x", nil)
				server.Put(bucket, "y", nil)
				s := open(t, store.Options{Attempts: 2})
				server.Delete(bucket, "x")
				server.Delete(bucket, "y")
				return storetest.Bucket{
					Store: s,
					Put: func(seed storetest.Seed) error {
						o, err := asObject(seed)
						if err == nil {
							server.PutObject(bucket, o)
						}
						return err
					},
					Delete: func(key string) error { server.Delete(bucket, key); return nil },
					Remove: func() { server.DeleteBucket(bucket) },
				}
			})
		})
	}
}

func TestOpenRefuses(t *testing.T) {
	for name, c := range map[string]struct {
		setting, value, bucket string
		class                  store.Class
		text                   string
	}{
		"no secret":        {"SECRET_KEY", "", bucket, store.Config, "OBJPIPE_OLD_SECRET_KEY"},
		"wrong secret":     {"SECRET_KEY", "wrong", bucket, store.Credentials, "bad token"},
		"wrong access key": {"ACCESS_KEY", "wrong", bucket, store.Credentials, "access key"},
		"bad endpoint":     {"ENDPOINT", "ftp://127.0.0.1", bucket, store.Config, "OBJPIPE_OLD_ENDPOINT"},
		"bad domain":       {"DOWNLOAD_URL", "http://127.0.0.1/?a", bucket, store.Config, "OBJPIPE_OLD_DOWNLOAD_URL"},
		"bad headers":      {"HEADERS", "all", bucket, store.Config, "OBJPIPE_OLD_HEADERS"},
		"no bucket":        {"REGION", "", "other", store.NoBucket, "no such bucket"},
	} {
		t.Run(name, func(t *testing.T) {
			start(t)
			loc := location
			loc.Bucket = c.bucket
			t.Setenv(loc.Variable(c.setting), c.value)
			_, err := kodo.Open(t.Context(), loc, store.Options{})
			wantError(t, err, c.class, c.text)
		})
	}
}

func TestNothingIsDiscoveredWithBothURLs(t *testing.T) {
	server := start(t)
	server.Put(bucket, "k", []byte("abc"))
	t.Setenv(location.Variable("DOWNLOAD_URL"), server.URL+fake.DownloadPath(bucket)+"/\r")
	s := open(t, store.Options{})
	if got, err := read(t, s, stat(t, s, "k")); got != "abc" || server.Counts()[fake.OpDiscover] != 0 {
		t.Errorf("read %q, %v, or asked for hosts", got, err)
	}
}

func TestNamelessLocationPrefersQiniusVariables(t *testing.T) {
	t.Setenv("OBJPIPE_ACCESS_KEY", "other")
	t.Setenv("OBJPIPE_SECRET_KEY", "other")
	t.Setenv("QINIU_ACCESS_KEY", "ak\r")
	t.Setenv("QINIU_SECRET_KEY", "sk")
	if got, err := kodo.CredentialsOf(store.Location{}); got != (kodo.Credentials{AccessKey: "ak", SecretKey: "sk"}) {
		t.Errorf("got %v, %v", got, err)
	}
	_, err := kodo.CredentialsOf(store.Location{Name: "unset"})
	wantError(t, err, store.Config, "OBJPIPE_UNSET_ACCESS_KEY")
}

func TestOnly612IsNotFound(t *testing.T) {
	server := start(t)
	s := open(t, store.Options{Attempts: 1})
	for _, c := range []struct {
		status int
		body   string
		class  store.Class
	}{
		{612, `{"error":"no such file or directory"}`, store.NotFound},
		{404, "<html>not found</html>", store.Rejected},
		{200, "", store.Unavailable},
		{200, "{}", store.Unavailable},
		{403, "", store.Denied},
		{419, "", store.Credentials},
		{573, "", store.Throttled},
		{599, "", store.Unavailable},
		{631, "", store.NoBucket},
		{701, "", store.Rejected},
	} {
		answer(server, fake.OpStat, c.status, c.body)
		_, err := s.Stat(t.Context(), "k")
		wantError(t, err, c.class, "stat")
	}
}
