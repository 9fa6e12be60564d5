package main

import (
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/nats-io/nats-server/v2/server"

	"objpipe/internal/stream"
	"objpipe/internal/testenv"
)

var copyRoute = stream.Route{Stage: stream.StageCopy, Dst: "s3://new"}

func TestOneWorkerServesSuccessiveRuns(t *testing.T) {
	r := newRig(t)
	w := r.worker("") // before the queue exists
	r.listing("bulk", job, append(pages("k", 20, 100), nil, []string{"ok", "fail-1"}, []string{"fail-2"})...)
	o := r.wantDone(r.sh("mqobj send $Q <bulk"), 1, 23, stream.Tally{Copied: 2001, Failed: 2})
	if o.start.Route != copyRoute || o.start.Job != job.Job || !o.start.Progress || len(o.lines) != 2 {
		t.Fatalf("start %+v, %d lines", o.start, len(o.lines))
	}

	r.listing("events", stream.Start{Src: "s3://old", Job: "follow", Events: true}, pages("k", 200, 1)...)
	o = r.wantDone(r.sh("mqobj send $Q <events"), 0, 200, stream.Tally{Copied: 200})
	if !o.start.Events || o.marks[0].Seq == nil {
		t.Fatalf("start %+v, mark %+v", o.start, o.marks[0])
	}

	for _, script := range []string{
		"seq 2500 | mqobj send --keys $Q",
		`seq 2500 | sed 's/.*/{"key":"&"}/' | OBJPIPE_QUEUE=$Q mqobj send`,
		// A copy's reports stand for no range.
		`(echo '{"type":"start","v":1,"job":"j","route":{"stage":"copy","dst":"x"}}'; seq 2500 | sed 's/.*/{"key":"&"}/'
		  echo '{"type":"mark","after":"","n":2500}'; echo '{"type":"end"}') | mqobj send $Q`,
	} {
		o = r.parse(r.sh(script).Want(t, 0))
		if o.Copied != 2500 || o.start.Job != "" || slices.ContainsFunc(o.marks, func(m stream.Mark) bool { return m.Range != nil || m.Seq != nil }) {
			t.Fatalf("%s: %+v", script, o)
		}
	}
	w.Signal(syscall.SIGTERM)
	w.Wait().Want(t, 0)
}

func TestBatchesAndResultsOfAnySize(t *testing.T) {
	r := newRig(t)
	r.worker("")
	var long []string
	for i := range 1000 {
		long = append(long, fmt.Sprintf("fail%01020d", i))
	}
	// The first result is more than twice the whole results stream.
	r.listing("in", job, []string{"extra-25000"}, long, pages("k", 1, 25_000)[0], []string{"extra-3000"})
	o := r.wantDone(r.sh("mqobj send --history 2MiB $Q <in"), 1, 4, stream.Tally{Copied: 25_002, Failed: 1000, Differ: 28_000})
	keys := map[string]bool{}
	for _, line := range o.lines {
		keys[line.Key] = true
	}
	if len(keys) != 29_000 || len(o.lines) != 29_000 || !keys[long[999]] {
		t.Fatalf("%d lines with %d keys", len(o.lines), len(keys))
	}
	js := r.jetStream()
	if results, state := r.state(js, "result"), r.state(js, "state"); results.Bytes > 2<<20 || state.Msgs != 2 {
		t.Fatalf("left %d bytes of results and %d state records", results.Bytes, state.Msgs)
	}
}

func TestSmallMaxPayload(t *testing.T) {
	r := newRig(t, func(o *server.Options) { o.MaxPayload = 8 << 10 })
	r.worker("")
	r.listing("in", job, append(pages("k", 3, 1000), []string{"extra-500"})...)
	r.wantDone(r.sh("mqobj send $Q <in"), 1, 4, stream.Tally{Copied: 3001, Differ: 500})
}

func TestTheListerWaits(t *testing.T) {
	r := newRig(t)
	r.listing("in", job, pages("hold", 40, 1000)...)
	send := r.start("(cat in; touch listed) | mqobj send --depth 5 $Q")
	send.WaitOutput("waiting for a worker")
	r.worker("-name a")
	r.worker("-name b")
	// Each takes what keeps its child busy, and leaves the rest to others.
	r.awaitSeen("a", 2)
	r.awaitSeen("b", 2)
	if queued := r.state(r.jetStream(), "work").Msgs; queued != 5 || len(r.seen("a"))+len(r.seen("b")) != 4 {
		t.Fatalf("%d batches are queued; the workers took %v and %v", queued, r.seen("a"), r.seen("b"))
	}
	r.sh("test ! -e listed && touch go").Want(t, 0)
	r.wantDone(send.Wait(), 0, 40, stream.Tally{Copied: 40_000})
}

func TestAWorkerThatDiffersIsRefused(t *testing.T) {
	recorded := job
	recorded.Recorded = copyRoute
	for name, c := range map[string]struct {
		start                stream.Start
		sendFlags, stubFlags string
		rightFirst           bool
		want                 string
	}{
		"by the ledger":       {recorded, "", "-dst s3://typo", false, "the ledger has job"},
		"by --stage":          {job, "--stage copy", "-stage verify", false, "asks for a copy stage"},
		"by the first worker": {job, "", "-dst s3://typo", true, "this run is pinned to"},
		"as a dry run":        {recorded, "", "-dry-run", true, "as a dry run"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.listing("in", c.start, pages("hold", 6, 1000)...)
			send := r.start("mqobj send $Q " + c.sendFlags + " <in")
			if c.rightFirst {
				r.worker("")
				r.awaitSeen("a", 1)
			}
			r.wantError(r.worker("-name wrong "+c.stubFlags).Wait(), 2, c.want)
			r.write("go", "")
			r.worker("")
			o := r.wantDone(send.Wait(), 0, 6, stream.Tally{Copied: 6000})
			if o.start.Route != copyRoute || o.start.DryRun || len(r.seen("wrong")) > 0 {
				t.Fatalf("start %+v; the wrong worker saw %v", o.start, r.seen("wrong"))
			}
		})
	}
}

func TestASecondSenderIsRefused(t *testing.T) {
	r := newRig(t)
	r.worker("")
	r.listing("in", job, pages("hold", 3, 10)...)
	first := r.start("mqobj send $Q <in")
	r.awaitSeen("a", 3)
	r.wantError(r.sh("mqobj send $Q <in"), 2, "is in use by a sender")
	r.write("go", "")
	r.wantDone(first.Wait(), 0, 3, stream.Tally{Copied: 30})
}

func TestAKilledRunFoolsNobody(t *testing.T) {
	r := newRig(t)
	events := stream.Start{Src: "s3://old", Job: "follow", Events: true}
	r.listing("old", events, pages("hold", 5, 1000)...)
	r.listing("new", events, pages("fail", 5, 1)...)
	old := r.worker("-name old")
	send := r.start("exec mqobj send $Q <old")
	r.awaitSeen("old", 2)
	send.Kill()
	r.write("go", "")
	js := r.jetStream()
	testenv.WaitFor(t, "clean results for the same sequence numbers", func() bool { return r.state(js, "result").Msgs >= 2 })
	old.Kill()

	// The dead run's pin does not refuse the next job's worker.
	r.worker("-name new -stage verify")
	o := r.wantDone(r.sh("mqobj send $Q <new"), 1, 5, stream.Tally{Failed: 5})
	if !o.start.Route.Verifies() || len(r.seen("new")) != 5 {
		t.Fatalf("route %v; the worker saw %v", o.start.Route, r.seen("new"))
	}
}

func TestASilentSenderLosesItsQueue(t *testing.T) {
	r := newRig(t)
	r.worker("")
	r.listing("old", job, pages("hold", 2, 1)...)
	r.listing("new", job, pages("k", 2, 5)...)
	old := r.start("exec mqobj send $Q <old")
	r.awaitSeen("a", 2)
	old.Signal(syscall.SIGSTOP)
	r.wantDone(r.sh("mqobj send $Q <new"), 0, 2, stream.Tally{Copied: 10})
	old.Signal(syscall.SIGCONT)
	r.wantError(old.Wait(), 3, "took over")
	if strings.Contains(old.Stdout(), `"mark"`) {
		t.Fatalf("it printed another run's result: %s", old.Stdout())
	}
}

func TestInputThatIsCutShort(t *testing.T) {
	r := newRig(t)
	r.listing("in", job, pages("k", 2, 3)...)
	// These need no worker.
	r.wantError(r.sh("mqobj send $Q"), 3, "it is empty")
	result := r.sh(`(head -1 in; echo '{"type":"end","error":"bad key","class":"credentials"}') | mqobj send $Q`).Want(t, 3)
	if lines := result.Lines(); len(lines) != 2 || lines[1] != `{"type":"end","error":"bad key","class":"credentials"}` {
		t.Fatal(result)
	}
	r.worker("")
	result = r.sh("head -7 in | mqobj send $Q").Want(t, 3)
	if strings.Count(result.Stdout, `"copied"`) != 2 || strings.Count(result.Stdout, `"after"`) != 1 || !strings.Contains(result.Stdout, `"error"`) {
		t.Fatalf("want one range, a tally and an error: %s", result)
	}
}

func TestASignalDrainsTheSender(t *testing.T) {
	r := newRig(t)
	r.worker("")
	r.listing("in", job, pages("hold", 300, 1000)...)
	send := r.start("exec mqobj send $Q <in")
	r.awaitSeen("a", 2)
	send.Signal(syscall.SIGINT)
	r.write("go", "")
	result := send.Wait()
	r.wantError(result, 3, "interrupted")
	if marks := strings.Count(result.Stdout, `"mark"`); marks != len(r.seen("a")) {
		t.Fatalf("%d marks for %d batches: %s", marks, len(r.seen("a")), result.Stderr)
	}
}
