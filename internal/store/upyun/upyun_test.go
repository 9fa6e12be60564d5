package upyun_test

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"objpipe/internal/fake/s3lab"
	fake "objpipe/internal/fake/upyun"
	"objpipe/internal/fake/weather"
	"objpipe/internal/store"
	"objpipe/internal/store/storetest"
	"objpipe/internal/store/upyun"
	"objpipe/internal/testenv"
)

const bucket = "photos"

var location = store.Location{Provider: store.Upyun, Name: "old", Bucket: bucket}

// A rig is the fake and a store that leads to it.
type rig struct {
	*testing.T
	server *testenv.FakeUpyun
	store  *upyun.Store
}

func start(t *testing.T, modes fake.Modes, attempts int) rig {
	t.Helper()
	r := rig{T: t, server: testenv.Upyun(t, bucket)}
	r.server.Setenv(t, location.Name)
	r.server.SetModes(modes)
	var err error
	r.store, err = upyun.Open(t.Context(), location, store.Options{Attempts: attempts})
	r.want(err, "")
	return r
}

func (r rig) want(err error, class store.Class) {
	r.Helper()
	if store.ClassOf(err) != class || strings.Contains(fmt.Sprint(err), "127.0.0.1") {
		r.Fatalf("got class %q (%v), want %q and no endpoint", store.ClassOf(err), err, class)
	}
}

func (r rig) put(f fake.File) *store.Info {
	r.Helper()
	r.want(r.server.PutFile(bucket, f), "")
	info, err := r.store.Stat(r.Context(), f.Key)
	r.want(err, "")
	return info
}

func (r rig) read(obj *store.Info) (string, error) {
	buf := make([]byte, obj.Size)
	_, err := r.store.Read(r.Context(), obj, 0, buf)
	return string(buf), err
}

func (r rig) list(prefix string) (keys []string, err error) {
	for page, err := range r.store.List(r.Context(), prefix, store.Range{}) {
		if err != nil {
			return keys, err
		}
		for _, o := range page {
			keys = append(keys, o.Key)
		}
	}
	return keys, nil
}

func (r rig) wantAllListed() {
	r.Helper()
	keys, err := r.list("")
	if want := r.server.Keys(bucket); err != nil || !slices.Equal(keys, want) {
		r.Fatalf("listed %d keys of %d, %v", len(keys), len(want), err)
	}
}

// answer makes the fake give one reply to every request.
func (r rig) answer(status int, body string) {
	r.server.SetHook(func(_ string, w http.ResponseWriter, _ *http.Request) bool {
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
		return true
	})
}

func (r rig) seed(seed storetest.Seed) error {
	a := seed.Attrs
	f := fake.File{Key: seed.Key, Body: seed.Body, ContentType: a.Headers[store.ContentType], Meta: a.Meta}
	a.Headers[store.ContentType] = ""
	value := a.Meta["n"]
	if cmp.Or(a.Headers[:]...) != "" || a.Tags != nil || strings.Contains(value, "\n") || strings.TrimSpace(value) != value || !fake.Holds(f.Key) {
		return store.Errorf(store.Unsupported, "Upyun cannot hold this")
	}
	return r.server.PutFile(bucket, f)
}

func TestConformance(t *testing.T) {
	for name, modes := range map[string]fake.Modes{"plain": {}, "awkward": {Reversed: true, BareListings: true}} {
		t.Run(name, func(t *testing.T) {
			storetest.Source(t, func(t *testing.T) storetest.Bucket {
				r := start(t, modes, 2)
				return storetest.Bucket{
					Store:  r.store,
					Put:    r.seed,
					Delete: func(key string) error { r.server.Delete(bucket, key); return nil },
					Remove: func() { r.server.DeleteBucket(bucket) },
				}
			})
		})
	}
}

func TestOpenRefuses(t *testing.T) {
	r := start(t, fake.Modes{}, 0)
	_, err := upyun.Open(t.Context(), store.Location{Name: location.Name, Bucket: "other"}, store.Options{})
	r.want(err, store.NoBucket)
	for password, class := range map[string]store.Class{"wrong": store.Credentials, "": store.Config} {
		t.Setenv(location.Variable("SECRET_KEY"), password)
		_, err = upyun.Open(t.Context(), location, store.Options{})
		r.want(err, class)
	}
}

func TestOnlyUpyunsOwnCodeIsNotFound(t *testing.T) {
	r := start(t, fake.Modes{}, 1)
	for _, c := range []struct {
		status int
		body   string
		class  store.Class
	}{
		{404, `{"code":40401005}`, store.NotFound},
		{404, "<html>no such host</html>", store.Rejected},
		{401, `{"code":40100012}`, store.NoBucket},
		{401, `{"code":40100017}`, store.Denied},
		{401, `{"code":40100005}`, store.Credentials},
		{429, `{"code":42900001}`, store.Throttled},
		{200, "", store.Unavailable},
	} {
		r.answer(c.status, c.body)
		_, err := r.store.Stat(t.Context(), "k")
		r.want(err, c.class)
		_, err = r.list("")
		r.want(err, c.class)
	}
}

func TestBadListingsNeverPassForComplete(t *testing.T) {
	r := start(t, fake.Modes{}, 1)
	for body, class := range map[string]store.Class{
		`{"files":[]}`: store.Unavailable,
		`{"iter":"g2gCZAAEbmV4dGQAA2VvZg","files`: store.Unavailable,
		`{"iter":"same"}`:                         store.Disorder,
		`{"iter":"a","files":[{"name":".."}]}`:    store.Rejected,
		`{"iter":"a","files":[{"name":"a/b"}]}`:   store.Rejected,
	} {
		r.answer(200, body)
		_, err := r.list("")
		r.want(err, class)
	}
}

func TestListingUnderFaults(t *testing.T) {
	r := start(t, fake.Modes{Reversed: true}, 0)
	r.want(r.server.Fill(s3lab.Fill{Bucket: bucket, N: 150, Shape: "deep", Size: 1}), "")
	r.want(r.server.MakeFolder(bucket, "empty"), "")
	r.server.SetWeather(weather.Conditions{FaultRate: 0.1, Seed: 1, Faults: []weather.Fault{weather.Short, weather.Cut, weather.Reset}})
	r.wantAllListed()
}

func TestAnExpiredCursorRestartsTheFolder(t *testing.T) {
	r := start(t, fake.Modes{}, 0)
	r.want(r.server.Fill(s3lab.Fill{Bucket: bucket, N: 9000, Size: 1}), "")
	r.server.SetHook(func(string, http.ResponseWriter, *http.Request) bool {
		if r.server.PeekCounts()[fake.OpList] == 3 {
			r.server.ExpireCursors()
		}
		return false
	})
	r.server.Counts()
	r.wantAllListed()
	if pages := r.server.Counts()[fake.OpList]; pages != 6 {
		t.Errorf("%d pages", pages)
	}
}

func TestAFileIsNeverTakenForAFolder(t *testing.T) {
	r := start(t, fake.Modes{BareListings: true}, 1)
	r.put(fake.File{Key: "a.json", Body: []byte(`{"files":[{"name":"ghost"}],"iter":"g2gCZAAEbmV4dGQAA2VvZg"}`)})
	r.put(fake.File{Key: "a.bin", Body: []byte("bytes"), NoMD5: true})
	for _, prefix := range []string{"a.json/", "a.bin/"} {
		if keys, err := r.list(prefix); keys != nil || err != nil {
			t.Errorf("%s holds %q, %v", prefix, keys, err)
		}
	}
}

func TestAFoldersListingIsNeverTakenForBytes(t *testing.T) {
	const listing = "x\tN\t0\t1700000000"
	for _, bare := range []bool{false, true} {
		r := start(t, fake.Modes{BareListings: bare}, 0)
		old := r.put(fake.File{Key: "a", Body: make([]byte, len(listing)), NoMD5: true})
		r.server.Delete(bucket, "a")
		r.put(fake.File{Key: "a/x", ModTime: time.Unix(1700000000, 0)})
		got, err := r.read(old)
		r.want(err, store.NotFound)
		if bare && got != listing {
			t.Errorf("the listing %q does not have the file's size, so this shows nothing", got)
		}
	}
}

func TestOverwriteOfAFileWithoutMD5(t *testing.T) {
	r := start(t, fake.Modes{StickyDate: true}, 0)
	old := r.put(fake.File{Key: "k", Body: []byte("one"), NoMD5: true, ModTime: time.Unix(1700000000, 0)})
	now := r.put(fake.File{Key: "k", Body: []byte("two"), NoMD5: true})
	_, err := r.read(old)
	r.want(err, store.Changed)
	proof, _ := r.store.Proof(t.Context(), now)
	if got, err := r.read(now); got != "two" || proof.MD5 {
		t.Errorf("read %q, %v, with proof %+v", got, err, proof)
	}
	if empty := r.put(fake.File{Key: "empty", NoMD5: true}); empty.Size != 0 {
		t.Errorf("got %+v", empty)
	}
}

func TestIgnoredRangeFails(t *testing.T) {
	r := start(t, fake.Modes{Rangeless: true}, 0)
	_, err := r.store.Read(t.Context(), r.put(fake.File{Key: "k", Body: []byte("abcd")}), 2, make([]byte, 2))
	r.want(err, store.Rejected)
}

func TestSecretsAreNotMetadata(t *testing.T) {
	r := start(t, fake.Modes{}, 0)
	listed := r.put(fake.File{Key: "k", Body: []byte("x"), Meta: map[string]string{"secret": "hush", "owner": "a"}}).Object
	info, err := r.store.Read(t.Context(), &store.Info{Object: listed}, 0, make([]byte, 1))
	if err != nil || !maps.Equal(info.Attrs.Meta, map[string]string{"owner": "a"}) {
		t.Errorf("got %+v, %v", info, err)
	}
}

func TestRequestsFollowTheServersClock(t *testing.T) {
	r := start(t, fake.Modes{}, 0)
	r.server.SetWeather(weather.Conditions{ClockOffset: time.Hour})
	r.put(fake.File{Key: "k"})
	r.server.SetWeather(weather.Conditions{ClockOffset: -time.Hour})
	r.wantAllListed()
}
