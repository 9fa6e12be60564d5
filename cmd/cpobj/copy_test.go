package main

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"objpipe/internal/fake/s3lab"
	"objpipe/internal/fake/weather"
	"objpipe/internal/store"
	"objpipe/internal/stream"
	"objpipe/internal/testenv"
)

const copyAll = "lsobj s3://l@src | cpobj s3://l@dst"

// A scene is one fake server with the buckets src and dst.
type scene struct {
	*testenv.Fake
	t *testing.T
}

func newScene(t *testing.T, objects int) scene {
	t.Parallel()
	s := scene{testenv.Lab(t, "src", "dst"), t}
	if err := s.Fill(s3lab.Fill{Bucket: "src", N: objects, Size: 64}); err != nil {
		t.Fatal(err)
	}
	return s
}

func (s scene) run(code int, script string) testenv.Result {
	s.t.Helper()
	return testenv.Sh(s.t, s.Env("l"), script).Want(s.t, code)
}

func (s scene) start(script string) *testenv.Process { return testenv.Start(s.t, s.Env("l"), script) }

func (s scene) wantEqual() {
	s.t.Helper()
	if diff := s.Diff("src", "dst"); !diff.Clean() {
		s.t.Fatalf("the buckets differ: %+v", diff)
	}
}

// wantNoTransfer runs the script and checks that it moves no object.
func (s scene) wantNoTransfer(script string) weather.Counts {
	s.t.Helper()
	s.Counts()
	s.run(0, script)
	counts := s.Counts()
	if counts[weather.BytesOut]+counts[s3lab.OpPut]+counts[s3lab.OpMultipart] > 0 {
		s.t.Fatalf("%s moved objects: %v", script, counts)
	}
	return counts
}

func (s scene) wantBody(key, want string) {
	s.t.Helper()
	if got := s.Get("dst", key); got == nil || string(got.Bytes()) != want {
		s.t.Fatalf("dst has %+v under %q, want %q", got, key, want)
	}
}

// failures returns the class of each key that failed.
func failures(t *testing.T, r testenv.Result) map[string]store.Class {
	found := map[string]store.Class{}
	for _, text := range r.Lines() {
		var line struct {
			Key string
			stream.Report
		}
		if strings.HasPrefix(text, `{"key"`) && json.Unmarshal([]byte(text), &line) != nil {
			t.Fatalf("bad line %s", text)
		}
		if line.Class != "" {
			found[line.Key] = line.Class
		}
	}
	return found
}

func wantFailure(t *testing.T, r testenv.Result, key string, class store.Class) {
	t.Helper()
	if got := failures(t, r); len(got) != 1 || got[key] != class {
		t.Fatalf("failures %v, want only %q as %s\n%s", got, key, class, r)
	}
}

func noise(n int) []byte {
	data := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{byte(n), byte(n >> 20)}).Read(data)
	return data
}

func TestBulkCopyCostsTwoRequestsAnObjectAndARerunNone(t *testing.T) {
	s := newScene(t, 6000)
	s.run(0, copyAll)
	s.wantEqual()
	if counts := s.Counts(); counts[s3lab.OpGet] != 6000 || counts.Requests() > 6000*2.1 {
		t.Errorf("requests: %v", counts)
	}
	if counts := s.wantNoTransfer(copyAll); counts[s3lab.OpHead]+counts[s3lab.OpGet] > 0 {
		t.Errorf("the rerun looked at single objects: %v", counts)
	}
}

func TestOddKeysArriveByteForByte(t *testing.T) {
	s := newScene(t, 0)
	for _, key := range []string{
		"a/b", "a//b", "a/./b", "a/../b", "/abc", "abc", "e/", "a\x1fb", "a 1", "a+1", "a%20", "caf\u00e9", "cafe\u0301",
		"测试(1)!*'.txt", "line\nbreak", " padded ", `"<&>`,
	} {
		s.Put("src", key, []byte(key), nil)
	}
	s.Put("src", "d/", nil, nil)
	s.PutParts("src", "big\x1f", [][]byte{noise(5 << 20), noise(9)}, nil)
	s.run(0, copyAll)
	s.wantEqual()
	s.wantNoTransfer(copyAll)
}

func TestHeadersSurviveAtEverySize(t *testing.T) {
	s := newScene(t, 0)
	header := http.Header{
		"Content-Type": {"image/jpeg"}, "Cache-Control": {"public, max-age=60"}, "Content-Language": {"zh-CN"},
		"Content-Disposition": {`attachment; filename="报告.pdf"`}, "Content-Encoding": {"gzip"},
		"Expires": {"Tue, 01 Jan 2030 00:00:00 GMT"}, "X-Amz-Meta-K": {"two  spaces"}, "X-Amz-Tagging": {"a=b%20c"},
	}
	var zipped bytes.Buffer
	w := gzip.NewWriter(&zipped)
	fmt.Fprint(w, "{}")
	w.Close()
	s.Put("src", "small", zipped.Bytes(), header)
	s.Put("src", "large", noise(17<<20), header)
	s.PutParts("src", "parts", [][]byte{noise(5 << 20), noise(6 << 20), noise(1 << 20)}, header)
	s.PutParts("src", "tiny-parts", [][]byte{noise(3), noise(4)}, header)
	s.run(0, copyAll+" --buffer 12MiB --storage-class STANDARD_IA --acl public-read")
	s.wantEqual()
	for _, o := range s.List("dst") {
		if o.Tags["a"] != "b c" || o.ACL != "public-read" || o.Header.Get("X-Amz-Storage-Class") != "STANDARD_IA" {
			t.Errorf("%s has tags %v, ACL %q and headers %v", o.Key, o.Tags, o.ACL, o.Header)
		}
	}
	s.wantNoTransfer(copyAll)
}

func TestEveryFaultIsSurvived(t *testing.T) {
	s := newScene(t, 1500)
	s.Put("src", "large", noise(20<<20), nil)
	s.PutParts("src", "parts", [][]byte{noise(5 << 20), noise(5 << 20), noise(7)}, nil)
	s.SetWeather(weather.Conditions{FaultRate: 0.05, Faults: weather.AllFaults, Seed: 1})
	s.run(0, "lsobj --stall-timeout 1s s3://l@src | cpobj --stall-timeout 1s s3://l@dst")
	s.wantEqual()
}

func TestDamagedDownloadsAreNeverStored(t *testing.T) {
	s := newScene(t, 0)
	s.Put("src", "small", noise(100), nil)
	s.Put("src", "large", noise(17<<20), nil)
	s.PutParts("src", "parts", [][]byte{noise(5 << 20), noise(100)}, nil)
	s.Put("src", "encrypted", noise(100), http.Header{"X-Amz-Server-Side-Encryption": {"aws:kms"}})
	s.SetHook(func(c *s3lab.Call) bool {
		if c.Op == s3lab.OpGet {
			c.Fault = weather.Flip
		}
		return false
	})
	got := failures(t, s.run(1, copyAll))
	for _, key := range s.Keys("src") {
		if got[key] != store.Checksum {
			t.Errorf("%s failed as %q", key, got[key])
		}
	}
	if keys := s.Keys("dst"); len(keys) > 0 || s.OpenUploads() > 0 {
		t.Errorf("dst holds %q and %d open uploads", keys, s.OpenUploads())
	}
	s.SetHook(nil)
	s.run(0, copyAll)
	s.wantEqual()
}

func TestChangesAtTheSourceAreFollowed(t *testing.T) {
	s := newScene(t, 30)
	header := http.Header{"Cache-Control": {"no-store"}}
	for _, key := range []string{"body", "header", "time"} {
		s.Put("src", key, []byte("x"), header)
	}
	s.run(0, copyAll+" && lsobj s3://l@src >saved")
	// The copies now look an hour newer than anything that the source does next.
	s.Edit("dst", "body", func(o *s3lab.Object) { o.ModTime = o.ModTime.Add(time.Hour) })
	s.Put("src", "body", []byte("y"), header)
	s.Put("src", "header", []byte("x"), http.Header{"Cache-Control": {"no-cache"}})
	s.Edit("src", "time", func(o *s3lab.Object) { o.ModTime = o.ModTime.Add(time.Minute) })
	s.run(0, "cpobj s3://l@dst <saved")
	s.wantEqual()
}

func TestOtherPeoplesObjectsAreLeftAlone(t *testing.T) {
	for _, ignoreIf := range []bool{false, true} {
		t.Run(fmt.Sprint("conditions ignored: ", ignoreIf), func(t *testing.T) {
			s := newScene(t, 400)
			s.SetWeather(weather.Conditions{IgnoreIf: ignoreIf})
			s.Put("src", "zz", []byte("old"), nil)
			s.Put("dst", "zz-theirs", []byte("theirs"), nil)
			// The application writes after the listing has shown the key absent.
			gate := s.Hold(func(c *s3lab.Call) bool { return c.Op == s3lab.OpPut })
			p := s.start(copyAll + " --delete -j 1")
			p.WaitHeld(gate)
			s.Put("dst", "zz", []byte("new"), nil)
			gate.Release()
			wantFailure(t, p.Wait().Want(t, 1), "zz", store.Conflict)
			s.wantBody("zz", "new")
			s.wantBody("zz-theirs", "theirs")
			s.run(0, copyAll+" --delete --overwrite")
			s.wantEqual()
		})
	}
}

func TestAnEditedCopyIsAltered(t *testing.T) {
	s := newScene(t, 0)
	s.Put("src", "k", []byte("one"), nil)
	s.run(0, copyAll)
	s.Put("dst", "k", []byte("two"), s.Get("dst", "k").Header)
	wantFailure(t, s.run(1, copyAll), "k", store.Altered)
	s.wantBody("k", "two")
	s.run(0, copyAll+" --overwrite")
	s.wantEqual()
}

func TestAnotherToolsEqualCopyIsSkipped(t *testing.T) {
	s := newScene(t, 0)
	s.Put("src", "k", []byte("abcd"), nil)
	s.PutParts("dst", "k", [][]byte{[]byte("ab"), []byte("cd")}, nil)
	s.run(0, copyAll)
	s.PutParts("dst", "k", [][]byte{[]byte("ab"), []byte("XX")}, nil)
	wantFailure(t, s.run(1, copyAll), "k", store.Conflict)
}

func TestDeleteSweepsOnlyWhatIsGoneAndSelected(t *testing.T) {
	s := newScene(t, 40)
	for _, key := range []string{"!first", "m.tmp", "~last"} {
		s.Put("src", key, []byte("x"), nil)
	}
	s.run(0, copyAll)
	for _, key := range []string{"!first", "m.tmp", "~last"} {
		s.Delete("src", key)
	}
	s.run(0, copyAll)
	s.run(0, copyAll+" --delete --dry-run")
	s.run(0, "lsobj --min-size 1000 s3://l@src | cpobj --delete s3://l@dst")
	s.run(0, `lsobj s3://l@src | grep -v '^{"key' | cpobj --delete s3://l@dst`)
	if diff := s.Diff("src", "dst"); diff != (s3lab.Diff{Same: 40, Extra: 3}) {
		t.Fatalf("something was deleted: %+v", diff)
	}
	s.run(0, "lsobj --exclude '*.tmp' s3://l@src | cpobj --delete s3://l@dst")
	if s.Get("dst", "m.tmp") == nil || s.Diff("src", "dst").Extra != 1 {
		t.Fatalf("dst holds %q", s.Keys("dst"))
	}
}

func TestTheBrakeHoldsDeletesButNotCopies(t *testing.T) {
	s := newScene(t, 50)
	s.run(0, copyAll)
	for _, key := range s.Keys("src") {
		s.Delete("src", key)
	}
	s.Put("src", "new", []byte("x"), nil)
	held := failures(t, s.run(1, copyAll+" --delete --max-delete 10"))
	if diff := s.Diff("src", "dst"); len(held) != 40 || diff != (s3lab.Diff{Same: 1, Extra: 40}) || held[s.Keys("dst")[0]] != store.Held {
		t.Fatalf("%+v, with failures %v", diff, held)
	}
}

func TestNothingButNoSuchKeyMeansGone(t *testing.T) {
	s := newScene(t, 0)
	s.Put("src", "k", []byte("x"), nil)
	s.run(0, copyAll)
	for _, c := range []struct {
		status, exit int
		code         string
	}{{403, 1, "AccessDenied"}, {500, 1, "InternalError"}, {404, 3, "NoSuchBucket"}} {
		s.SetHook(func(call *s3lab.Call) bool {
			if call.Bucket != "src" || call.Key == "" {
				return false
			}
			call.Fail(c.status, c.code)
			return true
		})
		s.run(c.exit, "echo k | cpobj --keys --delete --attempts 2 s3://l@src s3://l@dst")
		s.wantBody("k", "x")
	}
}

func TestASlowCopyDoesNotBuryANewerEvent(t *testing.T) {
	for name, change := range map[string]func(scene, string){
		"overwrite": func(s scene, key string) { s.Put("src", key, []byte("v2"), nil) },
		"delete":    func(s scene, key string) { s.Delete("src", key) },
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t, 50)
			s.SetWeather(weather.Conditions{IgnoreIf: true})
			key := s.Keys("src")[7]
			gate := s.Hold(func(c *s3lab.Call) bool { return c.Op == s3lab.OpPut && c.Key == key })
			bulk := s.start(copyAll)
			bulk.WaitHeld(gate)
			change(s, key)
			s.run(0, "echo "+key+" | cpobj --keys --delete s3://l@src s3://l@dst")
			gate.Release()
			bulk.Wait().Want(t, 0)
			s.wantEqual()
		})
	}
}

func TestAKeyCreatedBetweenTheListingsSurvivesTheSweep(t *testing.T) {
	s := newScene(t, 20)
	gate := s.Hold(func(c *s3lab.Call) bool { return c.Op == s3lab.OpList && c.Bucket == "dst" })
	bulk := s.start(copyAll + " --delete")
	bulk.WaitHeld(gate)
	s.Put("src", "new", []byte("x"), nil)
	s.run(0, "echo new | cpobj --keys s3://l@src s3://l@dst")
	gate.Release()
	bulk.Wait().Want(t, 0)
	s.wantEqual()
}

func TestPrefixesSelectAndRename(t *testing.T) {
	s := newScene(t, 0)
	for _, key := range []string{"old/a", "old/b/c", "other"} {
		s.Put("src", key, []byte(key), nil)
	}
	s.run(0, "lsobj s3://l@src/old/ | cpobj s3://l@dst/kept")
	s.run(0, "lsobj s3://l@src/old/ | cpobj --delete --overwrite --strip-prefix old/ s3://l@dst/new/")
	if want := []string{"kept/old/a", "kept/old/b/c", "new/a", "new/b/c"}; !slices.Equal(s.Keys("dst"), want) {
		t.Errorf("dst holds %q, want %q", s.Keys("dst"), want)
	}
	wantFailure(t, s.run(1, "echo other | cpobj --keys s3://l@src/old/ s3://l@dst"), "other", store.Unsupported)
}

func TestDirectoriesKeepEverythingAndStayInTheirRoot(t *testing.T) {
	s := newScene(t, 100)
	s.Put("src", "deep/large", noise(17<<20), http.Header{"Content-Type": {"a/b"}, "X-Amz-Meta-K": {"v"}})
	s.Put("src", "../../x", []byte("x"), nil)
	wantFailure(t, s.run(1, "lsobj s3://l@src | cpobj a/b/copy"), "../../x", store.Unsupported)
	s.Delete("src", "../../x")
	s.wantNoTransfer("lsobj s3://l@src | cpobj a/b/copy")
	s.run(0, "test ! -e a/x && lsobj a/b/copy | cpobj s3://l@dst")
	s.wantEqual()
}
