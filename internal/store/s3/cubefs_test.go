package s3

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	"objpipe/internal/fake/s3lab"
	"objpipe/internal/fake/weather"
	"objpipe/internal/store"
	"objpipe/internal/testenv"
)

func cube(t *testing.T) (*testenv.Fake, *Store) {
	f := testenv.CubeFS(t, bucket)
	return f, open(t, f.Endpoint, "", store.Options{})
}

func TestConformsOnTheCubeFSFake(t *testing.T) {
	t.Run("plain", func(t *testing.T) { conformsOnFake(t, testenv.CubeFS, "", store.Options{}) })
	t.Run("stashing", func(t *testing.T) { conformsOnFake(t, testenv.CubeFS, "", store.Options{StashHeaders: true}) })
}

func TestCubeFSPagingLosesNothing(t *testing.T) {
	for _, keys := range [][]string{
		numbered("d/%04d", 5000),
		append(numbered("a/%04d", 1500), "a.txt", "b"),
		append(numbered("d%04d/x", 1100), "a", "d0998.txt", "d0999-1/y"),
	} {
		f, s := cube(t)
		must(t, f.Fill(s3lab.Fill{Bucket: bucket, Keys: keys}))
		wantKeys(t, s, "", store.Range{}, slices.Sorted(slices.Values(keys))...)
	}
}

func TestCubeFSBehindAGatewayIsFoundOut(t *testing.T) {
	f := testenv.CubeFS(t, bucket)
	f.SetServerHeader("nginx")
	must(t, f.Fill(s3lab.Fill{Bucket: bucket, Keys: numbered("d/%04d", 5000), Size: 1}))
	s := open(t, f.Endpoint, "", store.Options{})
	for range 2 {
		_, err := list(t, s, "", store.Range{})
		wantError(t, err, store.Disorder, "cubefs")
	}
	wantError(t, statError(t, s, "d/0000"), store.Config, "OBJPIPE_X_DIALECT=cubefs")
}

func TestCubeFSIsNeverSentAKeyThatItMistakes(t *testing.T) {
	f, s := cube(t)
	f.Put(bucket, "a/b", []byte("x"), nil)
	f.SetHook(func(c *s3lab.Call) bool { want(t, "request", c.Op, s3lab.OpList); return false })
	for _, key := range []string{"/a/b", "a//b", "a\nb", "a\xff", strings.Repeat("k", 751), ""} {
		obj := &store.Info{Object: store.Object{Key: key}}
		wantError(t, s.Accepts(obj), store.Unsupported, "rename")
		wantError(t, put(t, s, store.Write{Key: key}, "y"), store.Unsupported)
		wantError(t, statError(t, s, key), store.NotFound)
		must(t, s.Delete(t.Context(), obj))
	}
}

func TestCubeFSFolderThatCannotBeListedIsAnError(t *testing.T) {
	f, s := cube(t)
	f.Put(bucket, "a\x01/b", nil, nil)
	_, err := list(t, s, "", store.Range{})
	wantError(t, err, store.Unsupported, "control character")
}

func TestCubeFSHeaders(t *testing.T) {
	f, s := cube(t)
	stashing := open(t, f.Endpoint, "", store.Options{StashHeaders: true})
	for _, c := range []struct {
		header      store.Header
		value, held string
	}{
		{store.CacheControl, "Public, max-age=60", "public,max-age=60"},
		{store.Expires, "Thu Jan  1 00:00:00 2099", "Thu, 01 Jan 2099 00:00:00 GMT"},
		{store.CacheControl, "max-age=0", ""},
		{store.Expires, "0", ""},
		{store.ContentEncoding, "gzip", ""},
		{store.ContentLanguage, "zh", ""},
		{store.ContentType, "application/directory", ""},
	} {
		name, w := store.HeaderNames[c.header], store.Write{Key: "k"}
		w.Attrs.Headers[c.header] = c.value
		if c.held != "" {
			must(t, put(t, s, w, "x"))
			want(t, name, f.Get(bucket, "k").Header.Get(name), c.held)
		} else {
			wantError(t, s.Accepts(&store.Info{Object: store.Object{Key: "k"}, Attrs: w.Attrs, Described: true}), store.Unsupported, name, "--stash-headers")
			must(t, put(t, stashing, w, "x"))
			want(t, name, f.Get(bucket, "k").Header.Get("X-Amz-Meta-Objpipe-"+name), c.value)
		}
		want(t, name+" differences", len(w.Attrs.Diff(stat(t, s, "k").Attrs)), 0)
	}
}

func TestCubeFSKeepsNoDamagedBytes(t *testing.T) {
	f, s := cube(t)
	for class, next := range map[store.Class]s3lab.Hook{store.Checksum: suffer(weather.Flip), store.Denied: refusal(http.StatusForbidden, "AccessDenied")} {
		tries := 0
		f.SetHook(func(c *s3lab.Call) bool {
			if c.Op != s3lab.OpPut {
				return false
			}
			if tries++; tries == 1 {
				return suffer(weather.Flip)(c)
			}
			return next(c)
		})
		wantError(t, put(t, s, store.Write{Key: "k", Attrs: ours}, "hello"), class)
		wantKeys(t, s, "", store.Range{})
	}
}

func TestCubeFSFolders(t *testing.T) {
	_, s := cube(t)
	must(t, put(t, s, store.Write{Key: "d/", Attrs: ours}, ""))
	info := stat(t, s, "d/")
	want(t, "an empty folder", info.Folder && info.Size == 0, true)
	wantError(t, put(t, s, store.Write{Key: "e/"}, "abc"), store.Unsupported)
	wantError(t, put(t, s, store.Write{Key: "e/", Attrs: store.Attrs{Meta: map[string]string{"a": "b"}}}, ""), store.Unsupported)
	wantError(t, put(t, s, store.Write{Key: "d"}, "x"), store.Unsupported, "share a name")
}

func TestCubeFSIsAskedAgainAboutAMissingBucket(t *testing.T) {
	f := testenv.CubeFS(t, bucket)
	once(f, func(*s3lab.Call) bool { return true }, refusal(http.StatusNotFound, "NoSuchBucket"))
	s := open(t, f.Endpoint, "", store.Options{})
	once(f, isOp(s3lab.OpPut), refusal(http.StatusNotFound, "NoSuchBucket"))
	must(t, put(t, s, store.Write{Key: "k"}, "x"))
}
