package main

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"syscall"
	"testing"

	"objpipe/internal/fake/s3lab"
	"objpipe/internal/stream"
	"objpipe/internal/testenv"
)

const (
	copyWorker = "mqobj work $Q -- cpobj --delete s3://lab@src s3://lab@dst"
	copyJob    = "lsobj --state m.db s3://lab@src | mqobj send $Q | errsink m.db"
)

// lab starts the S3 fake, with n objects in s3://lab@src.
func (r *rig) lab(n int) *testenv.Fake {
	lab := testenv.Lab(r, "dst")
	if err := lab.Fill(s3lab.Fill{Bucket: "src", N: n, Size: 100}); err != nil {
		r.Fatal(err)
	}
	r.env = append(r.env, lab.Env("lab")...)
	return lab
}

type jobStatus struct {
	Name          string
	Complete      bool
	Pass, Objects int64
	Stored        int64
	stream.Tally
}

// status returns the job that lists the source.
func (r *rig) status(ledger string) jobStatus {
	r.Helper()
	var status struct{ Jobs []jobStatus }
	result := r.sh("errsink status --json " + ledger)
	err := json.Unmarshal([]byte(result.Stdout), &status)
	at := slices.IndexFunc(status.Jobs, func(j jobStatus) bool { return j.Name == "s3://lab@src" })
	if err != nil || at < 0 {
		r.Fatalf("%v: %s", err, result)
	}
	return status.Jobs[at]
}

func TestCopyResumeAndReplay(t *testing.T) {
	const n = 6000
	r := newRig(t)
	lab := r.lab(n)
	r.start(copyWorker)
	key := lab.Keys("src")[n/2]
	gate := lab.Hold(func(c *s3lab.Call) bool { return c.Op == s3lab.OpPut && c.Key == key })
	killed := r.start(copyJob)
	<-gate.Held
	killed.WaitFor("the job", func() bool { return strings.Contains(r.sh("errsink status --json m.db").Stdout, `"pass"`) })
	killed.WaitFor("a recorded range", func() bool {
		return r.status("m.db").Objects > 0
	})
	killed.Kill()
	gate.Release()

	r.sh(copyJob).Want(t, 0)
	want := r.status("m.db")
	if diff := lab.Diff("src", "dst"); !diff.Clean() || !want.Complete || want.Objects != n || want.Copied+want.Skipped != n {
		t.Fatalf("%+v, %+v", diff, want)
	}
	r.sh("mqobj replay $Q | errsink new.db").Want(t, 0)
	if got := r.status("new.db"); got != want {
		t.Fatalf("rebuilt %+v, want %+v", got, want)
	}

	// The first pass's clean results must not hide the second's failure.
	lab.Delete("dst", key)
	lab.Refuse(func(_, k string) bool { return k == key })
	r.sh(copyJob).Want(t, 1)
	r.sh("mqobj replay $Q | errsink newer.db").Want(t, 1)
	if got := r.status("newer.db"); got != r.status("m.db") || got.Complete || got.Stored != 1 {
		t.Fatalf("rebuilt %+v, want %+v", got, r.status("m.db"))
	}
	lab.Refuse(nil)
	r.sh("errsink errors newer.db | mqobj send $Q | errsink newer.db").Want(t, 0)
	if got := r.status("newer.db"); got.Stored != 0 || !lab.Diff("src", "dst").Clean() {
		t.Fatalf("after the retry: %+v", got)
	}
}

func TestCopyThenVerifyThenRepair(t *testing.T) {
	r := newRig(t)
	lab := r.lab(2500)
	copier := r.start(copyWorker)
	r.sh(copyJob).Want(t, 0)
	keys := lab.Keys("src")
	lab.Delete("dst", keys[7])
	for i := range 20 {
		lab.Put("dst", fmt.Sprint(keys[9], "/", i), nil, nil)
	}

	verify := r.start("lsobj --state m.db --job verify s3://lab@src | mqobj send --stage verify $Q")
	r.wantError(copier.Wait(), 2, "asks for a verify stage")
	verifier := r.start("mqobj work $Q -- cmpobj s3://lab@dst")
	if o := r.parse(verify.Wait().Want(t, 1)); o.Equal != 2499 || o.Differ != 21 || len(o.lines) != 21 {
		t.Fatalf("%+v in %d lines", o.Tally, len(o.lines))
	}
	if o := r.parse(r.sh("mqobj replay --job s3://lab@src $Q").Want(t, 0)); o.Copied != 2500 {
		t.Fatalf("replayed %+v", o.Tally)
	}

	for i := range 20 {
		lab.Delete("dst", fmt.Sprint(keys[9], "/", i))
	}
	r.start("mqobj work $Q-repair -- cpobj s3://lab@dst")
	for _, pass := range []string{"1", "2"} { // the second has the route from the ledger
		lab.Delete("dst", keys[7])
		r.sh("lsobj --state r.db s3://lab@src | mqobj send $Q | mqobj send $Q-repair | errsink r.db").Want(t, 0)
		if got := r.status("r.db"); !got.Complete || fmt.Sprint(got.Pass) != pass || got.Copied != 1 || got.Equal != 2499 {
			t.Fatalf("%+v", got)
		}
	}
	verifier.Signal(syscall.SIGTERM)
	verifier.Wait().Want(t, 0)
}

func TestAHostWithAWrongSecret(t *testing.T) {
	r := newRig(t)
	lab := r.lab(1500)
	send := r.start(copyJob)
	r.wantError(r.sh("OBJPIPE_LAB_SECRET_KEY=wrong "+copyWorker), 3, "the child stopped")
	lab.MakeBucket("other")
	r.wantError(r.sh("mqobj work $Q -- cpobj s3://lab@src s3://lab@typo"), 3, "the child stopped") // and pins nothing
	r.wantError(r.sh("mqobj work $Q -- cpobj s3://lab@other s3://lab@dst"), 2, "before it took any work")
	r.start(copyWorker)
	send.Wait().Want(t, 0)
	if got := r.status("m.db"); got.Copied != 1500 || got.Failed != 0 {
		t.Fatalf("%+v", got)
	}
}

func TestEventsAreAcknowledged(t *testing.T) {
	r := newRig(t)
	lab := r.lab(0)
	r.start(copyWorker)
	addr := testenv.FreeAddr(t)
	follow := r.start("evtail --state m.db --listen " + addr + " s3://lab@src | mqobj send $Q | errsink m.db")
	follow.WaitListening(addr)
	for i := range 50 {
		key := fmt.Sprint("k", i)
		lab.Put("src", key, []byte(key), nil)
		reply, err := http.Post("http://"+addr, "application/json", strings.NewReader(`{"key":"`+key+`"}`))
		if err != nil || reply.Body.Close() != nil || reply.StatusCode/100 != 2 {
			t.Fatal(reply, err)
		}
	}
	follow.WaitFor("the copies", func() bool { return lab.Diff("src", "dst").Clean() })
	follow.Kill()
	r.sh("evtail --state m.db --drain s3://lab@src | mqobj send $Q | errsink m.db").Want(t, 0)
	if left := r.sh("evtail --state m.db --drain s3://lab@src").Want(t, 0); strings.Contains(left.Stdout, `"key"`) {
		t.Fatalf("events are left in the spool: %s", left)
	}
	r.wantError(r.sh("mqobj replay $Q"), 2, "nothing to replay")
}
