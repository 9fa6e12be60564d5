package main

import (
	"bytes"
	"encoding/json"
	"maps"
	"net/http"
	"strings"
	"testing"
	"time"

	"objpipe/internal/fake/s3lab"
	"objpipe/internal/fake/weather"
	"objpipe/internal/stream"
	"objpipe/internal/testenv"
)

const (
	copyAll = "lsobj s3://l@src | cpobj s3://l@dst"
	verify  = "lsobj s3://l@src | cmpobj --settle 0s s3://l@dst"
)

type diffs map[string]stream.Diff

func filled(t *testing.T, n int) (*testenv.Fake, func(int, string) testenv.Result) {
	t.Parallel()
	lab := testenv.Lab(t, "src", "dst")
	if err := lab.Fill(s3lab.Fill{Bucket: "src", N: n, Size: 64}); err != nil {
		t.Fatal(err)
	}
	return lab, func(code int, script string) testenv.Result {
		t.Helper()
		return testenv.Sh(t, lab.Env("l"), script).Want(t, code)
	}
}

func wantDiffs(t *testing.T, r testenv.Result, want diffs) {
	t.Helper()
	got := diffs{}
	for _, text := range r.Lines() {
		var line struct {
			Key  string
			Diff stream.Diff
		}
		if err := json.Unmarshal([]byte(text), &line); err != nil || got[line.Key] != "" {
			t.Fatalf("bad or repeated line %s", text)
		}
		if line.Diff != "" {
			got[line.Key] = line.Diff
		}
	}
	if !maps.Equal(got, want) {
		t.Fatalf("differences %v, want %v\n%s", got, want, r)
	}
}

func age(o *s3lab.Object) { o.ModTime = o.ModTime.Add(-time.Hour) }

func TestEachDifferenceIsSeenAtItsDepthAndRepaired(t *testing.T) {
	lab, run := filled(t, 2500)
	part := bytes.Repeat([]byte("p"), 5<<20)
	for _, key := range []string{"!extra", "~extra", "d/", "missing", "stale", "new-header", "lost-header"} {
		lab.Put("src", key, []byte("one"), http.Header{"Cache-Control": {"no-store"}})
		lab.Edit("src", key, age)
	}
	for _, key := range []string{"flipped", "rotten"} {
		lab.PutParts("src", key, [][]byte{part, []byte("b")}, nil)
		lab.Edit("src", key, age)
	}
	run(0, copyAll)
	run(0, verify+" --content --headers")

	lab.Delete("src", "!extra")
	lab.Delete("src", "~extra")
	lab.Delete("dst", "missing")
	lab.Delete("dst", "d/")
	lab.Put("src", "stale", []byte("two"), nil)
	lab.Put("src", "new-header", []byte("one"), http.Header{"Cache-Control": {"no-cache"}})
	lab.Edit("dst", "lost-header", func(o *s3lab.Object) { o.Header.Del("Cache-Control") })
	for _, key := range []string{"flipped", "rotten"} {
		lab.PutParts("dst", key, [][]byte{part, []byte("c")}, lab.Get("dst", key).Header)
	}
	lab.Edit("dst", "rotten", func(o *s3lab.Object) { o.ETag = lab.Get("src", "rotten").ETag })

	want := diffs{
		"!extra": stream.Extra, "~extra": stream.Extra, "missing": stream.Missing, "d/": stream.Missing,
		"stale": stream.Stale, "new-header": stream.Stale, "flipped": stream.Content,
	}
	wantDiffs(t, run(1, verify), want)
	want["lost-header"] = stream.Headers
	wantDiffs(t, run(1, verify+" --headers"), want)
	want["rotten"] = stream.Content
	r := run(1, verify+" --headers --content")
	wantDiffs(t, r, want)
	if !strings.Contains(r.Stdout, `"sha256"`) || !strings.Contains(r.Stdout, `"Cache-Control":"no-store"`) {
		t.Errorf("the sides' values are not shown:\n%s", r)
	}

	run(0, verify+" --headers --content | cpobj --delete s3://l@dst")
	run(0, verify+" --headers --content")
	if diff := lab.Diff("src", "dst"); !diff.Clean() {
		t.Errorf("after the repair: %+v", diff)
	}
}

func TestEqualBucketsAreVerifiedFromListings(t *testing.T) {
	lab, run := filled(t, 2500)
	run(0, copyAll)
	lab.Counts()
	r := run(0, verify)
	if counts := lab.Counts(); counts[s3lab.OpGet]+counts[s3lab.OpHead] > 0 || !strings.Contains(r.Stderr, "2,500 by checksum, 0 by content") {
		t.Errorf("requests %v\n%s", counts, r)
	}
	run(0, verify+" --sample 10%")
	if gets := lab.Counts()[s3lab.OpGet]; gets < 2*150 || gets > 2*350 {
		t.Errorf("a tenth of 2,500 objects took %d reads", gets)
	}
}

func TestWhatChecksumsCannotDecideIsRead(t *testing.T) {
	lab, run := filled(t, 0)
	for key, tail := range map[string]string{"same": "cd", "other": "cX"} {
		lab.Put("src", key, []byte("abcd"), nil)
		lab.PutParts("dst", key, [][]byte{[]byte("ab"), []byte(tail)}, nil)
	}
	wantDiffs(t, run(1, verify), diffs{"other": stream.Content})
	if r := run(1, verify+" | cpobj s3://l@dst"); !strings.Contains(r.Stdout, `"class":"conflict"`) {
		t.Errorf("the repair did not respect another tool's object:\n%s", r)
	}
	run(0, verify+" | cpobj --overwrite s3://l@dst")
	run(0, verify)
}

func TestErrorsAreFailuresNotDifferences(t *testing.T) {
	lab, run := filled(t, 3)
	run(0, copyAll)
	for _, bucket := range []string{"src", "dst"} {
		lab.SetHook(func(c *s3lab.Call) bool {
			if c.Bucket != bucket || c.Op != s3lab.OpGet {
				return false
			}
			c.Fail(http.StatusForbidden, "AccessDenied")
			return true
		})
		r := run(1, verify+" --content | cpobj s3://l@dst")
		if wantDiffs(t, r, diffs{}); strings.Count(r.Stdout, `"class":"denied"`) != 3 {
			t.Errorf("%s refuses reads:\n%s", bucket, r)
		}
	}
	lab.SetHook(func(c *s3lab.Call) bool {
		if c.Bucket == "dst" && c.Op == s3lab.OpList {
			c.Fault = weather.Cut
		}
		return false
	})
	wantDiffs(t, run(3, verify+" --attempts 2"), diffs{})
}

func TestDamageInTransitIsNoDifference(t *testing.T) {
	lab, run := filled(t, 1000)
	run(0, copyAll)
	lab.SetWeather(weather.Conditions{FaultRate: 0.05, Seed: 1})
	run(0, verify+" --content --headers")
}

func TestAWriteInFlightIsNoAlarm(t *testing.T) {
	lab, run := filled(t, 5)
	run(0, copyAll)
	lab.Put("src", "late", []byte("x"), nil)
	gate := lab.Hold(func(c *s3lab.Call) bool { return c.Key == "late" })
	p := testenv.Start(t, lab.Env("l"), verify)
	p.WaitHeld(gate) // the listings have shown it missing
	lab.Put("dst", "late", []byte("x"), nil)
	gate.Release()
	p.Wait().Want(t, 0)
}

func TestMoreExtraKeysThanABatchHolds(t *testing.T) {
	const extras = 2*stream.MaxBatch + 500
	lab, run := filled(t, 0)
	if err := lab.Fill(s3lab.Fill{Bucket: "dst", N: extras, Size: 1}); err != nil {
		t.Fatal(err)
	}
	r := run(1, verify+" >diffs; s=$?; cat diffs; exit $s")
	if n := strings.Count(r.Stdout, `"diff":"extra"`); n != extras {
		t.Errorf("%d extra keys, want %d", n, extras)
	}
	if r := run(0, "cpobj s3://l@dst <diffs"); !strings.Contains(r.Stdout, `"kept":20500`) || strings.Contains(r.Stdout, "short") {
		t.Errorf("the next stage lost track of the batch:\n%s", r)
	}
}

func TestALedgerNeverMixesDepths(t *testing.T) {
	lab, run := filled(t, 5)
	lab.Put("dst", "extra", nil, nil)
	run(1, "lsobj --state m.db s3://l@src | cmpobj --settle 0s s3://l@dst | errsink m.db")
	for _, stage := range []string{"cmpobj --content", "cpobj"} {
		if r := run(2, "lsobj --state m.db s3://l@src | "+stage+" s3://l@dst"); !strings.Contains(r.Stderr, "--job NAME") {
			t.Errorf("%s: %s", stage, r)
		}
	}
}
