package kodo_test

import (
	"cmp"
	"slices"
	"strings"
	"testing"
	"time"

	fake "objpipe/internal/fake/kodo"
	"objpipe/internal/fake/s3lab"
	"objpipe/internal/fake/weather"
	"objpipe/internal/store"
	"objpipe/internal/store/kodo"
	"objpipe/internal/testenv"
)

func fill(t *testing.T, server *testenv.FakeKodo, n int) []string {
	t.Helper()
	if err := server.Fill(s3lab.Fill{Bucket: bucket, N: n, Shape: "chinese", Size: 10}); err != nil {
		t.Fatal(err)
	}
	return server.Keys(bucket)
}

func list(t *testing.T, s *kodo.Store, prefix string, r store.Range) (objects []store.Object, err error) {
	for page, err := range s.List(t.Context(), prefix, r) {
		if err != nil {
			return objects, err
		}
		objects = append(objects, page...)
	}
	return objects, nil
}

func wantKeys(t *testing.T, s *kodo.Store, r store.Range, all []string) {
	t.Helper()
	want := slices.DeleteFunc(slices.Clone(all), func(key string) bool { return !r.Contains(key) })
	got, err := list(t, s, "", r)
	if err != nil || !slices.EqualFunc(got, want, func(o store.Object, key string) bool { return o.Key == key }) {
		t.Fatalf("range %+q: got %d keys and %v, want %d", r, len(got), err, len(want))
	}
}

func TestRangesWhateverBecomesOfBuiltMarkers(t *testing.T) {
	for markers, want := range map[fake.Markers]struct {
		seeks bool
		// pages is the cost of resuming behind a key near the end.
		pages int64
	}{
		"":                    {true, 1},
		fake.MarkersInclusive: {true, 1},
		fake.MarkersRealOnly:  {false, 1},
		fake.MarkersRefused:   {false, 3},
		fake.MarkersIgnored:   {false, 3},
		fake.MarkersSkip:      {false, 3},
	} {
		t.Run(string(markers), func(t *testing.T) {
			server := start(t)
			keys := fill(t, server, 2500)
			server.SetModes(fake.Modes{Markers: markers})
			s := open(t, store.Options{})
			server.Counts()
			wantKeys(t, s, store.Range{After: keys[2400]}, keys)
			if pages := server.Counts()[fake.OpList]; s.Traits().Seeks != want.seeks || pages != want.pages {
				t.Errorf("Seeks is %t and a resume took %d pages, want %+v", s.Traits().Seeks, pages, want)
			}
			for _, after := range []string{"", keys[999], keys[1500] + "0", keys[1500][:4], keys[1500][:3] + "\xff"} {
				wantKeys(t, s, store.Range{After: after, Upto: keys[2200]}, keys)
			}
		})
	}
}

func TestMarkersThatGoBadLater(t *testing.T) {
	server := start(t)
	keys := fill(t, server, 1500)
	s := open(t, store.Options{})
	for _, markers := range []fake.Markers{fake.MarkersRefused, fake.MarkersIgnored} {
		server.SetModes(fake.Modes{Markers: markers})
		wantKeys(t, s, store.Range{After: keys[1200]}, keys)
	}
}

func TestListAndBatchUnderFaults(t *testing.T) {
	server := start(t)
	keys := fill(t, server, 2100)
	for seed := range uint64(4) {
		server.SetWeather(weather.Conditions{FaultRate: 0.3, Seed: seed + 1, Faults: []weather.Fault{weather.Short, weather.Short, weather.Cut, weather.Busy}})
		s := open(t, store.Options{})
		wantKeys(t, s, store.Range{}, keys)
		asked := append([]string{"absent", "bad\xff", strings.Repeat("k", 800)}, keys...)
		infos, err := s.StatAll(t.Context(), asked)
		if err != nil || !s.Traits().Seeks || cmp.Or(infos[:3]...) != nil {
			t.Fatalf("StatAll: %v, or an absent key was found, or Seeks is off", err)
		}
		for i, info := range infos[3:] {
			if o, _ := server.Get(bucket, keys[i]); info == nil || info.Key != o.Key || info.ETag != o.Hash {
				t.Fatalf("%q is described as %+v", keys[i], info)
			}
		}
	}
}

func TestBadListingsNeverPassForComplete(t *testing.T) {
	server := start(t)
	s := open(t, store.Options{Attempts: 1})
	for body, class := range map[string]store.Class{
		``:                                    store.Unavailable,
		`null`:                                store.Unavailable,
		`<html></html>`:                       store.Unavailable,
		`{"items":[{"key":"a"}`:               store.Unavailable,
		`{"items":[{"key":"b"},{"key":"a"}]}`: store.Disorder,
		`{"marker":"m"}`:                      store.Disorder,
		`{"items":[{"key":""},{"key":"a"}]}`:  store.Unsupported,
	} {
		answer(server, fake.OpList, 200, body)
		_, err := list(t, s, "", store.Range{})
		wantError(t, err, class, "list")
	}
}

func TestBadBatchesNeverPassForAbsent(t *testing.T) {
	server := start(t)
	s := open(t, store.Options{Attempts: 1})
	for body, class := range map[string]store.Class{
		`[]`:                          store.Unavailable,
		`[{"code":612}]`:              store.Unavailable,
		`[{"code":612},{"code":200}]`: store.Unavailable,
		`[{"code":612},{"code":631}]`: store.NoBucket,
		`[{"code":404},{"code":612}]`: store.Rejected,
	} {
		answer(server, fake.OpBatch, 298, body)
		_, err := s.StatAll(t.Context(), []string{"a", "b"})
		wantError(t, err, class, "batch")
	}
}

func TestListingAndStatAgreeOnTime(t *testing.T) {
	put := time.Unix(1_700_000_000, 123_456_700)
	edited := put.Add(time.Hour)
	for lacking, want := range map[string]time.Time{"": edited, fake.OpList: edited, fake.OpStat: put} {
		server := start(t)
		server.PutObject(bucket, fake.Object{Key: "k", PutTime: put, LastModify: edited, Disabled: true})
		server.SetModes(fake.Modes{NoLastModify: lacking})
		s := open(t, store.Options{})
		listed, err := list(t, s, "", store.Range{})
		info := stat(t, s, "k")
		if err != nil || listed[0] != info.Object || !info.ModTime.Equal(want) || !info.Disabled {
			t.Errorf("without lastModify in %q: listed %+v, %v; stat %+v", lacking, listed, err, info.Object)
		}
	}
}

func TestMetadataBecomesS3s(t *testing.T) {
	server := start(t)
	server.PutObject(bucket, fake.Object{Key: "k", Body: []byte("x"), MimeType: "text/plain", Meta: map[string]string{
		"!content-type": "image/png", "!Cache-Control": "no-store", "!Last-Modified": "then", "Owner": "a", "owner": "b",
	}})
	var want store.Attrs
	want.Headers[store.ContentType], want.Headers[store.CacheControl] = "image/png", "no-store"
	want.Meta = map[string]string{"last-modified": "then", "owner": "a,b"}
	if diff := want.Diff(stat(t, open(t, store.Options{}), "k").Attrs); diff != nil {
		t.Errorf("%+v", diff)
	}
}

func TestKeysThatMayOnlyReadCanOpen(t *testing.T) {
	server := start(t)
	server.Put(bucket, "k", []byte("abc"))
	answer(server, fake.OpList, 403, "")
	s := open(t, store.Options{})
	if got, err := read(t, s, stat(t, s, "k")); got != "abc" || s.Traits().Seeks {
		t.Errorf("read %q, %v; Seeks is %t", got, err, s.Traits().Seeks)
	}
}
