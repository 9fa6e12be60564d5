package main

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"objpipe/internal/fake/s3lab"
	"objpipe/internal/testenv"
)

// labWith returns a server whose bucket "src" holds the keys, and whose "dst" is empty.
func labWith(t *testing.T, keys ...string) (*testenv.Fake, []string) {
	lab := testenv.Lab(t, "src", "dst")
	for _, key := range keys {
		lab.Put("src", key, []byte("body of "+key), nil)
	}
	return lab, slices.Concat(lab.Env("lab"), tokenEnv)
}

const (
	spoolScript = `evtail --state m.db --listen $ADDR s3://lab@src s3://lab@other`
	applyScript = ` | cpobj --delete --attempts 1 s3://lab@dst | errsink m.db`
	drainScript = `evtail --state m.db --drain s3://lab@src` + applyScript
)

func TestAnsweredEventsOutliveEveryProcess(t *testing.T) {
	lab, env := labWith(t, "a", "b")
	l := listen(t, env, `evtail --state m.db --listen $ADDR s3://lab@src`)
	l.post(t, "/", keyLines("a", "b", "a"), 200)
	l.WaitOutput(`"seq":{"after":0,"upto":2}`) // printed, and never acknowledged
	l.Kill()

	testenv.Sh(t, env, drainScript).Want(t, 0)
	wantKeys(t, lab.Keys("dst"), "a", "b")
	wantText(t, testenv.Sh(t, env, drainScript).Want(t, 0).Stderr, "evtail: 0 keys printed")
}

func TestAnswersWhileStdoutIsStuck(t *testing.T) {
	l := listen(t, nil, `evtail --state m.db --spool-limit 500 --listen $ADDR s3://b | sleep 600`)
	for i := range 500 { // far more than a pipe holds
		l.post(t, "/", keyLines(fmt.Sprint(i, strings.Repeat("k", 1000))), 200)
	}
	l.post(t, "/", keyLines("one too many"), 503)
	if status, text := send(http.DefaultClient, request(http.MethodGet, l.url+"/healthz", "")); status != http.StatusServiceUnavailable {
		t.Errorf("/healthz: %d %s", status, text)
	}
}

func TestManyBucketsOnOnePort(t *testing.T) {
	lab, env := labWith(t, "a", "b")
	lab.MakeBucket("other", "dst2")
	lab.Put("other", "a", []byte("another"), nil)
	lab.Put("other", "b", []byte("another"), nil)
	writeFile(t, "sources", "\uFEFF# buckets\r\n\r\ns3://lab@src\r\n  s3://lab@other\r\ns3://lab@src")
	l := listen(t, env, `evtail --state m.db --listen $ADDR --sources sources`)
	follower := testenv.Start(t, env, `evtail --state m.db s3://lab@other | cpobj s3://lab@dst2 | errsink m.db`)
	l.post(t, "/to/src", keyLines("a"), 200)
	l.post(t, "/", `{"bucket":"other","key":"b"} {"bucket":"unknown","key":"a"}`, 200)
	l.post(t, "/", keyLines("b"), 400)
	l.post(t, "/to/src", `{"secret":"`+token+`"}`, 400)

	follower.WaitFor("the copy", func() bool { return lab.Get("dst2", "b") != nil })
	stop(t, follower)
	testenv.Sh(t, env, drainScript).Want(t, 0)
	wantKeys(t, lab.Keys("dst"), "a")
	wantKeys(t, lab.Keys("dst2"), "b")
	wantText(t, testenv.Sh(t, env, `errsink unreadable m.db`).Want(t, 0).Stdout, "[token]")
	if r := stop(t, l.Process); r.Stdout != "" || strings.Contains(r.Stderr, "t0ken") {
		t.Errorf("the listener left %s", r)
	}
	testenv.Sh(t, env, `grep -a t0ken m.db*`).Want(t, 1)
}

func TestDrainRetriesAndParks(t *testing.T) {
	lab, env := labWith(t, "flaky", "taken")
	lab.Put("dst", "taken", []byte("the application's own"), nil)
	l := listen(t, env, spoolScript)
	l.post(t, "/to/src", keyLines("flaky", "taken"), 200)
	var failed atomic.Bool
	lab.SetHook(func(c *s3lab.Call) bool {
		fail := c.Bucket == "dst" && c.Key == "flaky" && !failed.Swap(true)
		if fail {
			c.Fail(http.StatusInternalServerError, "InternalError")
		}
		return fail
	})
	for range 2 { // a key that was parked earlier fails the next drain too
		wantText(t, testenv.Sh(t, env, drainScript).Want(t, 1).Stderr, "parked keys: 1")
	}
	wantKeys(t, lab.Keys("dst"), "flaky", "taken")
	lab.Delete("dst", "taken")
	testenv.Sh(t, env, drainScript).Want(t, 0)
	wantKeys(t, lab.Keys("dst"), "flaky", "taken")
}

func TestDrainNeverEndsWellWithKeysLeft(t *testing.T) {
	_, env := labWith(t)
	l := listen(t, env, spoolScript)
	l.post(t, "/to/src", keyLines("k"), 200)
	wantText(t, testenv.Sh(t, env, `evtail --state m.db --drain s3://src`).Want(t, 2).Stderr, "which has s3://lab@other, s3://lab@src")

	drain := testenv.Start(t, env, `exec evtail --state m.db --drain s3://lab@src`)
	drain.WaitOutput(keyLines("k"))
	drain.Signal(syscall.SIGTERM)
	wantText(t, drain.Wait().Want(t, 3).Stdout, `"class":"canceled"`)
}

func TestSecondFollowerTakesOver(t *testing.T) {
	lab, env := labWith(t, "k")
	l := listen(t, env, spoolScript)
	l.post(t, "/to/src", keyLines("k"), 200)
	first := testenv.Start(t, env, `evtail --state m.db s3://lab@src`)
	first.WaitOutput(keyLines("k"))
	testenv.Sh(t, env, drainScript).Want(t, 0)
	wantText(t, first.Wait().Want(t, 3).Stderr, "taken over")
	wantKeys(t, lab.Keys("dst"), "k")
}

// With its marks written and nothing more to read, cpobj cannot see errsink die.
func TestEndsWhenTheLastStageIsGone(t *testing.T) {
	t.Parallel()
	_, env := labWith(t, "k")
	l := listen(t, env, `evtail --state m.db --listen $ADDR s3://lab@src | cpobj s3://lab@dst | grep -m1 '"mark"'`)
	l.post(t, "/", keyLines("k"), 200)
	wantText(t, l.Wait().Stderr, "evtail: 1 keys printed")
}
