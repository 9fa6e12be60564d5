package main

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"syscall"
	"testing"

	"objpipe/internal/fake/s3lab"
	"objpipe/internal/store"
	"objpipe/internal/stream"
	"objpipe/internal/testenv"
)

// listed is a stream as the next stage reads it.
type listed struct {
	start stream.Start
	keys  []string
	// covered is the marks' ranges, joined where they meet.
	covered []store.Range
	err     error
}

func read(t *testing.T, text string) (l listed) {
	t.Helper()
	r := stream.NewReader(strings.NewReader(text))
	start, err := r.Start()
	if err != nil || start == nil {
		t.Fatalf("no start in %.200q: %v", text, err)
	}
	l.start = *start
	var ranges []store.Range
	for {
		b, err := r.Next()
		if err != nil {
			if !errors.Is(err, io.EOF) {
				l.err = err
			}
			break
		}
		var bytes int64
		for _, line := range b.Lines {
			l.keys, bytes = append(l.keys, line.Key), bytes+line.Size
		}
		if b.Mark.Short || b.Mark.Bytes != bytes || b.Mark.At.IsZero() {
			t.Errorf("the mark of %d bytes is %+v", bytes, b.Mark)
		}
		ranges = append(ranges, *b.Mark.Range)
	}
	slices.Sort(l.keys)
	slices.SortFunc(ranges, func(a, b store.Range) int { return strings.Compare(a.After, b.After) })
	for _, r := range ranges {
		if last := len(l.covered) - 1; last >= 0 && l.covered[last].Upto == r.After {
			l.covered[last].Upto = r.Upto
		} else {
			l.covered = append(l.covered, r)
		}
	}
	return l
}

// whole runs a listing that must succeed and tile its scope.
func whole(t *testing.T, env []string, script string) listed {
	t.Helper()
	l := read(t, testenv.Sh(t, env, script).Want(t, 0).Stdout)
	if l.err != nil || !slices.Equal(l.covered, []store.Range{l.start.Scope}) {
		t.Fatalf("%s: marks cover %q of %q: %v", script, l.covered, l.start.Scope, l.err)
	}
	return l
}

func filled(t *testing.T, n int) (*testenv.Fake, []string) {
	lab := testenv.Lab(t, "src")
	if err := lab.Fill(s3lab.Fill{Bucket: "src", N: n, Size: 3}); err != nil {
		t.Fatal(err)
	}
	return lab, lab.Env("lab")
}

func wantText(t *testing.T, got string, want ...string) {
	t.Helper()
	for _, text := range want {
		if !strings.Contains(got, text) {
			t.Errorf("%q is not in %.1000q", text, got)
		}
	}
}

func TestListsEveryKeyOnce(t *testing.T) {
	lab, env := filled(t, 20_000)
	keys := lab.Keys("src")
	if l := whole(t, env, "lsobj s3://lab@src"); !slices.Equal(l.keys, keys) || l.start.Job != "s3://lab@src" {
		t.Errorf("job %q has %d keys of %d", l.start.Job, len(l.keys), len(keys))
	}
	if l := whole(t, env, "lsobj s3://lab@src --start-after "+keys[99]); !slices.Equal(l.keys, keys[100:]) || l.start.Job == "s3://lab@src" {
		t.Errorf("job %q has %d keys after the 100th", l.start.Job, len(l.keys))
	}
	want := slices.DeleteFunc(slices.Clone(keys), func(key string) bool { return key[0] != 'a' })
	if l := whole(t, env, "OBJPIPE_SRC=s3://lab@src/a lsobj"); !slices.Equal(l.keys, want) || l.start.Scope != (store.Range{}) {
		t.Errorf("%d keys of %d under the prefix, in scope %q", len(l.keys), len(want), l.start.Scope)
	}
	if got := testenv.Sh(t, env, "lsobj -j 1 --format keys s3://lab@src").Want(t, 0).Lines(); !slices.Equal(got, keys) {
		t.Error("-j 1 does not list in order")
	}
	var sharded []string
	tokens := testenv.Sh(t, env, "lsobj --split 3 s3://lab@src").Want(t, 0).Lines()
	for _, token := range tokens {
		sharded = append(sharded, whole(t, env, "lsobj s3://lab@src --range "+token).keys...)
	}
	if len(tokens) != 3 || !slices.Equal(sharded, keys) {
		t.Errorf("%d shards hold %d keys", len(tokens), len(sharded))
	}
	if r := testenv.Sh(t, env, "lsobj s3://lab@src | head -n1; exit ${PIPESTATUS[0]}").Want(t, 3); r.Stderr != "" {
		t.Errorf("a closed pipe is not quiet: %s", r.Stderr)
	}
}

const someFiles = `mkdir -p d/a; printf 123 >d/a/x.jpg; : >d/a.txt; printf 12345 >'d/ b,c.jpg'; touch -d 2020-06-01 d/a.txt`

func TestFilters(t *testing.T) {
	testenv.Sh(t, nil, someFiles).Want(t, 0)
	jobs := map[string]bool{}
	for flags, want := range map[string][]string{
		"":                                  {" b,c.jpg", "a.txt", "a/x.jpg"},
		"--include '*.jpg' --exclude 'a/*'": {" b,c.jpg"},
		"--include ' b,*' --include a.txt":  {" b,c.jpg", "a.txt"},
		"--min-size 3 --max-size 4":         {"a/x.jpg"},
		"--max-size 0":                      {"a.txt"},
		"--before 2021-01-01":               {"a.txt"},
		"--since 2d":                        {" b,c.jpg", "a/x.jpg"},
	} {
		l := whole(t, nil, "lsobj d "+flags)
		if !slices.Equal(l.keys, want) || jobs[l.start.Job] {
			t.Errorf("%s: job %q has %q", flags, l.start.Job, l.keys)
		}
		jobs[l.start.Job] = true
	}
	if lines := testenv.Sh(t, nil, "lsobj --no-marks d").Want(t, 0).Lines(); len(lines) != 3 {
		t.Errorf("--no-marks printed %q", lines)
	}
}

func TestPlainKeysAreNeverMisread(t *testing.T) {
	r := testenv.Sh(t, nil, `mkdir d; touch d/a d/$'b\nc' d/$'d\r' d/$'e\xff'; lsobj --format keys d`).Want(t, 1)
	if r.Stdout != "a\ne\xff\n" {
		t.Errorf("printed %q", r.Stdout)
	}
	wantText(t, r.Stderr, `"b\nc"`, "2 keys are missing")
	if l := whole(t, nil, "lsobj d"); !slices.Equal(l.keys, []string{"a", "b\nc", "d\r", "e\xff"}) {
		t.Errorf("the stream holds %q", l.keys)
	}
}

func TestUsage(t *testing.T) {
	for args, hint := range map[string]string{
		"": "SRC is missing", ". .": "one SRC", ". -j 0": "-j", ". --format csv": "json or keys", ". --include '['": "bad glob",
		". --pass new": "needs --state", ". --state m.db --pass all": "auto, new or finish", ". --state m.db --no-marks": "need the marks",
		". --state m.db --since 1h": "use --since 20", ". --before soon": "2024-05-01", ". --range r1..YQ.0": "damaged",
		". --split 2 --include a": "takes no --include", ". --min-size 2 --max-size 1": "nothing can match",
	} {
		wantText(t, testenv.Sh(t, nil, "lsobj "+args).Want(t, 2).Stderr, hint)
	}
}

func TestFailuresEndTheStream(t *testing.T) {
	lab, env := filled(t, 10)
	lab.SetHook(func(c *s3lab.Call) bool {
		if c.Bucket == "src" {
			c.Fail(http.StatusGatewayTimeout, "Timeout")
		}
		return c.Bucket == "src"
	})
	for src, class := range map[string]store.Class{"absent": store.NoBucket, "s3://lab@absent": store.NoBucket, "s3://lab@src": store.Unavailable} {
		r := testenv.Sh(t, env, "lsobj --attempts 2 "+src).Want(t, 3)
		if l := read(t, r.Stdout); l.err == nil || l.covered != nil || l.start.Job == "" {
			t.Errorf("%s gave %+v", src, l)
		}
		wantText(t, r.Stdout, fmt.Sprintf(`"class":%q`, class))
	}
}

func TestSignalEndsTheStream(t *testing.T) {
	lab, env := filled(t, 3000)
	gate := lab.Hold(func(c *s3lab.Call) bool { return c.Query.Has("continuation-token") || c.Query.Has("start-after") })
	defer gate.Release()
	p := testenv.Start(t, env, "exec lsobj -j 1 s3://lab@src")
	p.WaitOutput(`"mark"`)
	p.Signal(syscall.SIGTERM)
	wantText(t, p.Wait().Want(t, 3).Stdout, "interrupted by a signal")
}

func TestResume(t *testing.T) {
	lab, env := filled(t, 2500)
	lab.MakeBucket("dst")
	runThrough := func(pipe, flags string, code int) (listed, string) {
		t.Helper()
		r := testenv.Sh(t, env, "lsobj -j 1 --state m.db s3://lab@src "+flags+" | "+pipe+
			" | tee seen | cpobj s3://lab@dst | errsink m.db >/dev/null; s=$?; cat seen; exit $s").Want(t, code)
		return read(t, r.Stdout), r.Stderr
	}
	run := func(flags string, code int) (listed, string) { return runThrough("cat", flags, code) }
	first, _ := runThrough("head -n 1002", "", 3)
	rest, _ := run("", 0)
	if len(first.keys) == 0 || !slices.Equal(append(first.keys, rest.keys...), lab.Keys("src")) {
		t.Errorf("listed %d keys, then %d", len(first.keys), len(rest.keys))
	}
	none, log := run("--pass finish", 0)
	if wantText(t, log, "nothing to list"); none.covered != nil || none.err != nil {
		t.Errorf("a complete job gave %+v", none)
	}
	again, log := run("", 0)
	if wantText(t, log, "new pass"); len(again.keys) != 2500 || again.start.Pass != first.start.Pass+1 {
		t.Errorf("pass %d has %d keys", again.start.Pass, len(again.keys))
	}
	wantText(t, testenv.Sh(t, env, "lsobj --state m.db s3://lab@src >out").Want(t, 0).Stderr, "nothing is being saved")
}
