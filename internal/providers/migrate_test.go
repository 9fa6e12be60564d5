package providers_test

import (
	"bytes"
	"cmp"
	"encoding/json"
	"maps"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"objpipe/internal/fake/kodo"
	"objpipe/internal/fake/s3lab"
	"objpipe/internal/fake/upyun"
	"objpipe/internal/fake/weather"
	"objpipe/internal/testenv"
)

const (
	bucket    = "photos"
	downloads = kodo.OpDownload // both fakes count them under this name
)

// Every destination must hold the everyday keys. It may refuse an odd one, but not alter it.
var (
	everydayKeys = []string{"测试(1)!*'.txt", "a b+c", "100%", "q?x=1&y#z", "café", "cafe\u0301", "emoji😀", "lead", "a/b", "a.txt", "a-1/x"}
	oddKeys      = []string{"/lead", "a//b", "a/../b", "a/./b", "dir/", "tab\tx", "line\nfeed", `back\slash`, " outer "}
)

// generated describes the bulk of a bucket. OBJPIPE_TEST_OBJECTS sets its size.
func generated(t *testing.T) s3lab.Fill {
	t.Helper()
	n, err := strconv.Atoi(cmp.Or(os.Getenv("OBJPIPE_TEST_OBJECTS"), "200"))
	if err != nil {
		t.Fatal(err)
	}
	return s3lab.Fill{Bucket: bucket, N: n, Shape: "skew", Size: 4096, Keys: slices.Clone(everydayKeys)}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A source is a filled fake of either provider.
type source struct {
	*weather.Station
	env     []string
	keys    []string
	body    func(key string) []byte
	remove  func(bucket, key string) bool
	setHook func(func(op string, w http.ResponseWriter, r *http.Request) bool)
}

var large = bytes.Repeat([]byte("0123456789a"), 1<<20)

func kodoSource(t *testing.T) source {
	s, fill := testenv.Kodo(t), generated(t)
	fill.Keys = append(fill.Keys, oddKeys...)
	must(t, s.Fill(fill))
	s.Put(bucket, "empty", nil)
	s.PutObject(bucket, kodo.Object{Key: "parts", Body: large, Parts: []int64{5 << 20, 6 << 20}})
	s.PutObject(bucket, kodo.Object{Key: "spaced", Body: []byte("x"), Meta: map[string]string{"!Cache-Control": "public, max-age=60"}})
	return source{
		&s.Station, append(s.Env("old"), "OBJPIPE_SRC=kodo://old@"+bucket), s.Keys(bucket),
		func(key string) []byte { o, _ := s.Get(bucket, key); return o.Body },
		s.Delete, func(h func(string, http.ResponseWriter, *http.Request) bool) { s.SetHook(h) },
	}
}

func upyunSource(t *testing.T) source {
	s, fill := testenv.Upyun(t), generated(t)
	fill.Keys = append(fill.Keys, slices.DeleteFunc(slices.Clone(oddKeys), func(key string) bool { return !upyun.Holds(key) })...)
	must(t, s.Fill(fill))
	must(t, s.Put(bucket, "empty", nil))
	must(t, s.PutFile(bucket, upyun.File{Key: "parts", Body: large, NoMD5: true}))
	s.SetModes(upyun.Modes{Reversed: true})
	return source{
		&s.Station, append(s.Env("old"), "OBJPIPE_SRC=upyun://old@"+bucket), s.Keys(bucket),
		func(key string) []byte { f, _ := s.Get(bucket, key); return f.Body },
		s.Delete, func(h func(string, http.ResponseWriter, *http.Request) bool) { s.SetHook(h) },
	}
}

// A destination returns its endpoint, and the way to set its weather.
type destination func(t *testing.T) (testenv.Endpoint, func(weather.Conditions))

func cubeFS(t *testing.T) (testenv.Endpoint, func(weather.Conditions)) {
	s := testenv.CubeFS(t, bucket)
	return s.Endpoint, s.SetWeather
}

func minIO(t *testing.T) (testenv.Endpoint, func(weather.Conditions)) {
	s := testenv.MinIO(t)
	s.MakeBucket(bucket)
	return s.Endpoint, func(weather.Conditions) {}
}

// reported returns the class of each key that a tool printed; it is "" for a difference.
func reported(t *testing.T, r testenv.Result) map[string]string {
	t.Helper()
	if r.Code > 1 {
		t.Fatal(r)
	}
	classes := map[string]string{}
	for _, text := range r.Lines() {
		var line struct{ Key, Class string }
		must(t, json.Unmarshal([]byte(text), &line))
		if line.Key != "" {
			classes[line.Key] = line.Class
		}
	}
	return classes
}

func TestMigration(t *testing.T) {
	for from, src := range map[string]func(*testing.T) source{"Kodo": kodoSource, "Upyun": upyunSource} {
		for to, dst := range map[string]destination{"CubeFS": cubeFS, "MinIO": minIO} {
			t.Run(from+"_to_"+to, func(t *testing.T) { migrate(t, src(t), dst) })
		}
	}
}

func migrate(t *testing.T, src source, start destination) {
	const pass = "lsobj --state m.db | cpobj -j 64 --delete | errsink m.db"
	dst, setWeather := start(t)
	env := slices.Concat(src.env, dst.Env("new"), []string{"OBJPIPE_DST=s3://new@" + bucket})

	storm := weather.Conditions{FaultRate: 0.03}
	src.SetWeather(storm)
	setWeather(storm)
	killHalfway(t, src, env, pass)
	last := testenv.Sh(t, env, pass)
	t.Logf("%d objects; source requests over both runs: %v\n%s", len(src.keys), src.Counts(), last.Stderr)
	src.SetWeather(weather.Conditions{})
	setWeather(weather.Conditions{})

	refused := reported(t, testenv.Sh(t, env, "errsink errors m.db"))
	for key, class := range refused {
		if class != "unsupported" || !slices.Contains(oddKeys, key) {
			t.Fatalf("%q failed as %s: %s", key, class, last)
		}
	}
	last.Want(t, min(len(refused), 1))
	compared := testenv.Sh(t, env, "lsobj | cmpobj --content --headers --settle 0s")
	want := slices.Sorted(maps.Keys(refused))
	if differ := slices.Sorted(maps.Keys(reported(t, compared))); !slices.Equal(differ, want) {
		t.Fatalf("%q were refused, but %q differ: %s", want, differ, compared)
	}
	t.Logf("refused: %q\n%s", want, compared.Stderr)
	for _, key := range append(everydayKeys, "parts") {
		reply := dst.Do(t, http.MethodGet, testenv.Path(bucket, key), nil, nil)
		if !bytes.Equal(reply.Body, src.body(key)) || reply.Header.Get("X-Amz-Meta-Secret") != "" {
			t.Errorf("%q has other bytes, or a secret: %v", key, reply.Header)
		}
	}

	src.remove(bucket, "a/b")
	src.Counts()
	again := testenv.Sh(t, env, strings.Replace(pass, "lsobj", "lsobj --pass new", 1)).Want(t, last.Code)
	counts := src.Counts()
	t.Logf("source requests of a new pass: %v\n%s", counts, again.Stderr)
	// Upyun tells the time of a file that has no MD5 only along with one byte of it.
	if counts[weather.BytesOut] > 2 || dst.Do(t, http.MethodHead, testenv.Path(bucket, "a/b"), nil, nil).Status != http.StatusNotFound {
		t.Errorf("a new pass downloaded something, or left a deleted key: %v", counts)
	}
}

// killHalfway runs the script until half of the downloads are made, and sends it SIGKILL.
func killHalfway(t *testing.T, src source, env []string, script string) {
	var left atomic.Int64
	left.Store(int64(len(src.keys) / 2))
	src.setHook(func(op string, _ http.ResponseWriter, r *http.Request) bool {
		held := op == downloads && left.Add(-1) < 0
		if held {
			<-r.Context().Done()
		}
		return held
	})
	defer src.setHook(nil)
	run := testenv.Start(t, env, script)
	run.WaitFor("half of the downloads", func() bool { return left.Load() < 0 })
	run.Kill()
}

func TestACopyFromKodoCostsAboutOneRequestAnObject(t *testing.T) {
	src, dst := testenv.Kodo(t), testenv.Lab(t, bucket)
	must(t, src.Fill(generated(t)))
	testenv.Sh(t, append(src.Env("old"), dst.Env("new")...), "lsobj kodo://old@photos | cpobj -j 64 s3://new@photos").Want(t, 0)
	n, counts := int64(len(src.Keys(bucket))), src.Counts()
	t.Logf("%d objects: %v", n, counts)
	if counts[downloads] != n || counts.Requests() > n+n/100+30 {
		t.Errorf("%d objects took %v", n, counts)
	}
}

func TestObjectsThatKodoWillNotGiveUp(t *testing.T) {
	src, dst := testenv.Kodo(t), testenv.Lab(t, bucket)
	body := make([]byte, 1000)
	src.PutObject(bucket, kodo.Object{Key: "archived", Body: body, Class: kodo.Archive})
	src.PutObject(bucket, kodo.Object{Key: "disabled", Body: body, Disabled: true})
	src.PutObject(bucket, kodo.Object{Key: "photo", Body: body, MimeType: "image/jpeg"})
	check := func(flags string, cdn kodo.CDN, want map[string]string, stored ...string) {
		t.Helper()
		src.SetModes(kodo.Modes{CDN: cdn})
		run := testenv.Sh(t, append(src.Env("old"), dst.Env("new")...), "lsobj kodo://old@photos | cpobj "+flags+" s3://new@photos")
		if !maps.Equal(reported(t, run), want) || !slices.Equal(dst.Keys(bucket), stored) {
			t.Fatalf("stored %q; %s", dst.Keys(bucket), run)
		}
	}
	all := map[string]string{"archived": "archived", "disabled": "disabled", "photo": "checksum"}
	check("", kodo.SlimmingCDN, all)
	check("--restore", kodo.DamagingCDN, all)
	src.FinishThaws(bucket)
	check("", "", map[string]string{"disabled": "disabled"}, "archived", "photo")
}
