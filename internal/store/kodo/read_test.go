package kodo_test

import (
	"maps"
	"net/http"
	"strings"
	"testing"
	"time"

	fake "objpipe/internal/fake/kodo"
	"objpipe/internal/fake/weather"
	"objpipe/internal/store"
	"objpipe/internal/store/kodo"
)

const domainSetting = "OBJPIPE_OLD_DOWNLOAD_URL"

func read(t *testing.T, s *kodo.Store, obj *store.Info) (string, error) {
	buf := make([]byte, obj.Size)
	_, err := s.Read(t.Context(), obj, 0, buf)
	return string(buf), err
}

func TestRequestsOfARead(t *testing.T) {
	server := start(t)
	server.PutObject(bucket, fake.Object{Key: "k", Body: []byte("abc"), MimeType: "text/plain"})
	s := open(t, store.Options{})
	described := stat(t, s, "k")
	for obj, want := range map[*store.Info]weather.Counts{
		described:                  {fake.OpDownload: 1, weather.BytesOut: 3},
		{Object: described.Object}: {fake.OpStat: 1, fake.OpDownload: 1, weather.BytesOut: 3},
	} {
		server.Counts()
		got, err := read(t, s, obj)
		if _, err := s.Proof(t.Context(), described); err != nil {
			t.Fatal(err)
		}
		if counts := server.Counts(); got != "abc" || !maps.Equal(counts, want) {
			t.Errorf("read %q, %v with %v, want %v", got, err, counts, want)
		}
	}
}

func TestOnlyStatSaysThatAnObjectMoved(t *testing.T) {
	server := start(t)
	s := open(t, store.Options{})
	put := func(body string) *store.Info {
		server.PutObject(bucket, fake.Object{Key: "a.jpg", Body: []byte(body), MimeType: "image/jpeg"})
		return stat(t, s, "a.jpg")
	}
	first := put(strings.Repeat("1", 1000))

	server.SetModes(fake.Modes{CDN: fake.SlimmingCDN})
	_, err := read(t, s, first)
	wantError(t, err, store.Checksum, domainSetting)

	server.SetModes(fake.Modes{CDN: fake.RangelessCDN})
	_, err = s.Read(t.Context(), first, 10, make([]byte, 10))
	wantError(t, err, store.Rejected, domainSetting)

	server.SetModes(fake.Modes{CDN: fake.StaleCDN})
	_, err = read(t, s, first)
	wantError(t, err, "", "")
	second := put(strings.Repeat("2", 1000))
	_, err = read(t, s, second)
	wantError(t, err, store.Checksum, domainSetting)

	server.SetModes(fake.Modes{})
	_, err = read(t, s, first)
	wantError(t, err, store.Changed, "")

	for status, class := range map[int]store.Class{404: store.Rejected, 612: store.Rejected, 302: store.Rejected, 401: store.Denied} {
		answer(server, fake.OpDownload, status, "")
		_, err = read(t, s, second)
		wantError(t, err, class, domainSetting)
	}
	server.SetHook(nil)
	server.Delete(bucket, "a.jpg")
	_, err = read(t, s, second)
	wantError(t, err, store.NotFound, "")
}

func TestOtherObjectsBytesAreNotTaken(t *testing.T) {
	server := start(t)
	server.SetModes(fake.Modes{IndexPages: true})
	for key, body := range map[string]string{"d/": "", "e/": "own", "d/index.html": "idx", "e/index.html": "idx", "/a": "one", "a": "two", "..": "up"} {
		server.Put(bucket, key, []byte(body))
	}
	s := open(t, store.Options{})
	for key, class := range map[string]store.Class{"d/": "", "..": "", "e/": store.Checksum} {
		_, err := read(t, s, stat(t, s, key))
		wantError(t, err, class, "")
	}
	redirected := stat(t, s, "/a")
	server.Delete(bucket, "/a")
	_, err := read(t, s, redirected)
	wantError(t, err, store.NotFound, "")
}

func TestDownloadFollowsTheServersClock(t *testing.T) {
	server := start(t)
	server.Put(bucket, "k", []byte("abc"))
	s := open(t, store.Options{})
	info := stat(t, s, "k")
	server.SetWeather(weather.Conditions{ClockOffset: 20 * time.Minute})
	if got, err := read(t, s, info); got != "abc" {
		t.Errorf("read %q, %v", got, err)
	}
}

func TestArchivedObjects(t *testing.T) {
	server := start(t)
	server.PutObject(bucket, fake.Object{Key: "k", Body: []byte("abc"), Class: fake.DeepArchive})
	plain, restoring := open(t, store.Options{}), open(t, store.Options{Restore: true})
	frozen := stat(t, plain, "k")
	_, err := read(t, plain, frozen)
	wantError(t, err, store.Archived, "--restore")
	if !frozen.Archived || server.FinishThaws(bucket) != 0 {
		t.Fatal("the object is not marked as archived, or was thawed unasked")
	}
	for range 2 {
		_, err = read(t, restoring, frozen)
		wantError(t, err, store.Archived, "thawing")
	}
	if counts := server.Counts(); counts[fake.OpRestore] != 1 || counts[fake.OpDownload] != 0 {
		t.Errorf("requests: %v", counts)
	}
	server.FinishThaws(bucket)
	if got, err := read(t, plain, frozen); got != "abc" {
		t.Errorf("read %q, %v", got, err)
	}

	thawed := stat(t, plain, "k")
	server.PutObject(bucket, fake.Object{Key: "k", Body: []byte("abc"), Class: fake.Archive})
	_, err = read(t, plain, thawed)
	wantError(t, err, store.Archived, "--restore")
}

func TestProofs(t *testing.T) {
	const md5 = "fc5e038d38a57032085441e7fe7010b0"
	body := []byte("helloworld")
	server := start(t)
	s := open(t, store.Options{})
	prove := func(o fake.Object) store.Proof {
		o.Key, o.Body = "k", body
		server.PutObject(bucket, o)
		proof, err := s.Proof(t.Context(), stat(t, s, "k"))
		wantError(t, err, "", "")
		return proof
	}
	for _, o := range []fake.Object{{}, {Parts: []int64{5, 5}}} {
		proof := prove(o)
		h := proof.NewHash()
		_, _ = h.Write(body)
		if h.Checksum() != proof.Want || !strings.Contains(proof.Hint, domainSetting) {
			t.Errorf("got %s for %+v", h.Checksum(), proof)
		}
	}
	if proof := prove(fake.Object{Hash: "opaque", MD5: strings.ToUpper(md5)}); !proof.MD5 || proof.Want != md5 || !stat(t, s, "k").Opaque {
		t.Errorf("an opaque hash gave %+v", proof)
	}
	server.SetModes(fake.Modes{NoParts: true})
	if proof := prove(fake.Object{Parts: []int64{5, 5}}); proof.MD5 || proof.NewHash != nil {
		t.Errorf("unknown parts gave %+v", proof)
	}
	old := stat(t, s, "k")
	server.Put(bucket, "k", body)
	_, err := s.Proof(t.Context(), old)
	wantError(t, err, store.Changed, "")
}

func TestHeadersThatOnlyTheDownloadShows(t *testing.T) {
	const setting = "OBJPIPE_OLD_HEADERS"
	server := start(t)
	server.SetModes(fake.Modes{HideHeaders: true})
	openWith := func(value string) *kodo.Store {
		t.Setenv(setting, value)
		return open(t, store.Options{})
	}
	fetching, ignoring, checking := openWith("download"), openWith("stat"), openWith("")
	for header, value := range map[string]string{
		"Content-Encoding": "gzip", "Content-Language": "zh", "Cache-Control": "no-store", "Content-Disposition": `attachment; filename="b.pdf"`,
	} {
		server.PutObject(bucket, fake.Object{Key: "k", Body: []byte("abc"), Meta: map[string]string{"!" + header: value}})
		stated := stat(t, checking, "k")
		_, err := read(t, checking, stated)
		wantError(t, err, store.Unsupported, header+" header that Kodo's stat does not show; set "+setting)
		_, err = read(t, ignoring, stated)
		wantError(t, err, "", "")

		infos, err := fetching.StatAll(t.Context(), []string{"k", "absent"})
		wantError(t, err, "", "")
		for _, info := range []*store.Info{infos[0], stat(t, fetching, "k")} {
			_, err = read(t, fetching, info)
			if diff := stated.Attrs.Diff(info.Attrs); err != nil || len(diff) != 1 || diff[0] != (store.Mismatch{Name: header, Copy: value}) {
				t.Errorf("%s: %+v, %v", header, diff, err)
			}
		}
	}

	t.Setenv(domainSetting, server.URL+fake.DownloadPath(bucket))
	server.Put(bucket, "k", []byte("abc"))
	server.SetHook(func(_ string, w http.ResponseWriter, _ *http.Request) bool {
		w.Header().Set("Expires", "Thu, 01 Jan 2099 00:00:00 GMT")
		return false
	})
	s := open(t, store.Options{})
	if info, err := s.Read(t.Context(), stat(t, s, "k"), 0, make([]byte, 3)); err != nil || info.Attrs.Headers[store.Expires] != "" {
		t.Errorf("a CDN's header gave %+v, %v", info, err)
	}
}
