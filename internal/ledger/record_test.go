package ledger

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"time"

	"objpipe/internal/store"
	"objpipe/internal/stream"
	"objpipe/internal/testenv"
)

func TestResumeAndPasses(t *testing.T) {
	l := fresh(t)
	p := plan(t, l, PassAuto)
	heard := func() bool {
		heard, err := l.Heard(background, p)
		check(t, err)
		return heard
	}
	equal(t, "heard early", heard(), false)
	cut(t, l, p.Start, marked("m\xff", "t", 3), marked("", "c", 2, failure("b", store.Denied)), marked("c", "f", 4))
	equal(t, "heard", heard(), true)

	p = plan(t, l, PassAuto)
	equal(t, "heard an earlier run", heard(), false)
	equal(t, "todo", p.Todo, []store.Range{{After: "f", Upto: "m\xff"}, {After: "t"}, {Upto: "c"}})
	result := record(t, l, p.Start, marked("t", "", 1), marked("f", "m\xff", 1), marked("", "c", 2))
	equal(t, "complete", result.Complete, true)
	equal(t, "tally", state(t, l, "photos").Tally, stream.Tally{Copied: 11})
	equal(t, "rows", rows(t, l, "ranges")+rows(t, l, "failures"), 1)

	p = plan(t, l, PassFinish)
	equal(t, "todo when complete", len(p.Todo), 0)
	record(t, l, p.Start)

	next := plan(t, l, PassAuto)
	equal(t, "next", fmt.Sprint(next.NewPass, next.Start.Pass, next.Todo), "true 2 [{ }]")
	equal(t, "a plan alone changes nothing", state(t, l, "photos").Objects, 11)
	cut(t, l, next.Start, marked("", "a", 1))
	if _, err := try(t, l, p.Start, marked("a", "", 9)); err == nil || !strings.Contains(err.Error(), "newer pass") {
		t.Fatalf("an older pass got %v", err)
	}
	equal(t, "todo in pass 2", plan(t, l, PassAuto).Todo, []store.Range{{After: "a"}})
	equal(t, "last total", state(t, l, "photos").LastTotal, 11)
	equal(t, "pass new", plan(t, l, PassNew).Todo, []store.Range{{}})
}

func TestANameStandsForOneJob(t *testing.T) {
	l := fresh(t)
	cut(t, l, plan(t, l, PassAuto).Start)
	for _, change := range []func(*stream.Start){
		func(s *stream.Start) { s.Src = "s3://videos" },
		func(s *stream.Start) { s.Filter.MinSize = 1 },
		func(s *stream.Start) { s.Scope.Upto = "m" },
	} {
		start := photos
		change(&start)
		_, err := l.Plan(background, start, PassAuto)
		equal(t, "plan", store.ClassOf(err), store.Config)
		start.Route = copyRoute
		_, err = try(t, l, start)
		equal(t, "record", store.ClassOf(err), store.Config)
	}
}

func TestTheFirstMarkPinsTheRoute(t *testing.T) {
	l := fresh(t)
	typo := plan(t, l, PassAuto).Start
	typo.Route.Dst = "s3://nwe"
	end := stream.End{Error: "no such bucket", Class: store.NoBucket}
	if _, err := l.Record(background, encode(t, typo, &end), RecordOptions{}); !errors.Is(err, stream.ErrCutShort) {
		t.Fatalf("got %v", err)
	}
	equal(t, "error", state(t, l, "photos").End, end)

	p := plan(t, l, PassAuto)
	equal(t, "recorded", p.Start.Recorded, stream.Route{})
	record(t, l, p.Start, marked("", "", 1))
	equal(t, "error after a good run", state(t, l, "photos").End, stream.End{})

	typo.Pass++ // neither its stale Recorded nor its new pass gets it in
	_, err := try(t, l, typo, marked("", "", 7))
	equal(t, "class", store.ClassOf(err), store.Config)
	equal(t, "objects", state(t, l, "photos").Objects, 1)
}

func TestOverlapsAndRepeatsDoNotCount(t *testing.T) {
	l := fresh(t)
	failed := marked("m", "p", 2, failure("n", store.Denied))
	result, err := try(t, l, plan(t, l, PassAuto).Start,
		marked("", "c", 3), marked("", "c", 3), marked("b", "f", 4), failed, failed, marked("p", "", 1))
	if err == nil || !strings.Contains(err.Error(), "do not cover") {
		t.Fatalf("got %v", err)
	}
	equal(t, "dropped", result.Dropped, 2)
	equal(t, "tally", state(t, l, "photos").Tally, stream.Tally{Copied: 5, Failed: 1})
	equal(t, "todo", plan(t, l, PassAuto).Todo, []store.Range{{After: "c", Upto: "m"}, {After: "m", Upto: "p"}})
}

func TestWhatNeverFinishesAnything(t *testing.T) {
	t.Run("short", func(t *testing.T) {
		l := fresh(t)
		record(t, l, plan(t, l, PassAuto).Start, marked("", "c", 3, failure("a", store.Denied)), short(marked("c", "", 3)))
		p := plan(t, l, PassAuto)
		equal(t, "todo", p.Todo, []store.Range{{}})
		record(t, l, p.Start, short(marked("", "", 6)))
		equal(t, "a filtered key's failure", keysOf(stored(t, l, Selection{})), []string{"a"})
		if _, err := try(t, l, p.Start); err == nil {
			t.Fatal("a run that brought no mark passed")
		}
	})
	t.Run("dry run", func(t *testing.T) {
		l := fresh(t)
		record(t, l, plan(t, l, PassAuto).Start, marked("", "", 3))
		before := state(t, l, "photos")
		start := plan(t, l, PassNew).Start
		start.DryRun = true
		equal(t, "read", record(t, l, start, marked("", "", 8)).Objects, 8)
		equal(t, "state", state(t, l, "photos"), before)
	})
	t.Run("bare listing", func(t *testing.T) {
		l := fresh(t)
		start := plan(t, l, PassAuto).Start
		start.Route = stream.Route{}
		record(t, l, start, marked("", "", 3))
		p := plan(t, l, PassFinish)
		equal(t, "todo", p.Todo, []store.Range{{}})
		equal(t, "recorded", p.Start.Recorded, stream.Route{})
		equal(t, "inventory", state(t, l, "listing: photos").Objects, 3)
	})
	t.Run("a failure that the tally forgot", func(t *testing.T) {
		l := fresh(t)
		b := marked("", "", 3)
		b.Lines = []stream.Line{failure("a", store.Denied)}
		equal(t, "complete", record(t, l, plan(t, l, PassAuto).Start, b).Complete, false)
	})
}

func TestStreamsThatThisLedgerDidNotPlan(t *testing.T) {
	l, other := fresh(t), fresh(t)
	stateless := photos
	stateless.Route = copyRoute
	record(t, l, stateless, marked("", "", 3))
	cut(t, l, stateless, marked("", "a", 1))
	equal(t, "pass", state(t, l, "photos").Pass, 2)

	foreign := plan(t, other, PassAuto).Start
	var notes []string
	_, err := l.Record(background, encode(t, foreign, nil, marked("a", "", 2)), RecordOptions{Note: func(s string) { notes = append(notes, s) }})
	if !errors.Is(err, stream.ErrCutShort) || len(notes) != 1 || !strings.Contains(notes[0], "another ledger") {
		t.Fatalf("got %v, %q", err, notes)
	}
	equal(t, "passes are not mixed", plan(t, l, PassAuto).Todo, []store.Range{{Upto: "a"}})
	equal(t, "the adopted pass goes on", record(t, l, foreign, marked("", "a", 1)).Complete, true)
	equal(t, "objects", state(t, l, "photos").Objects, 3)
}

func TestResetDisownsOldRuns(t *testing.T) {
	l := fresh(t)
	old := plan(t, l, PassAuto).Start
	pipe, feed := io.Pipe()
	done := make(chan error)
	go func() {
		_, err := l.Record(background, stream.NewReader(pipe), RecordOptions{})
		done <- err
	}()
	w := stream.NewWriter(feed)
	check(t, w.Start(old))
	check(t, w.Batch(nil, marked("", "a", 1).Mark))
	testenv.WaitFor(t, "an idle stream to be committed", func() bool { return rows(t, l, "ranges") == 1 })
	equal(t, "running", state(t, l, "photos").Running, true)

	_, err := l.Reset(background, "photos")
	check(t, err)
	cut(t, l, plan(t, l, PassAuto).Start, marked("", "a", 1))
	check(t, w.Batch(nil, marked("a", "", 1).Mark))
	check(t, errors.Join(w.End(stream.End{}), feed.Close()))
	_, late := try(t, l, old, marked("a", "", 1))
	for _, err := range []error{<-done, late} {
		if err == nil || !strings.Contains(err.Error(), "was reset") {
			t.Fatalf("got %v", err)
		}
	}
	equal(t, "todo", plan(t, l, PassAuto).Todo, []store.Range{{After: "a"}})
}

func TestClearKeepsTheCount(t *testing.T) {
	l := fresh(t)
	record(t, l, plan(t, l, PassAuto).Start, marked("", "c", 3, failure("a", store.Denied)), marked("c", "", 3, failure("d", store.Checksum)))
	dropped, err := l.Clear(background, "")
	check(t, err)
	equal(t, "dropped", dropped, 2)
	equal(t, "stored", len(stored(t, l, Selection{})), 0)
	equal(t, "classes", state(t, l, "photos").Classes, map[string]int64{"denied": 1, "checksum": 1})
	record(t, l, plan(t, l, PassAuto).Start, marked("", "", 6, failure("d", store.Checksum)))
	equal(t, "classes after a rerun", state(t, l, "photos").Classes, map[string]int64{"checksum": 1})
}

// retried is the batch in which a stage reports on lines from "errsink errors".
func retried(job string, lines ...stream.Line) stream.Batch {
	for _, line := range lines {
		line.Report.Job = job
	}
	return stream.Batch{Lines: lines, Mark: &stream.Mark{Listed: len(lines)}}
}

func success(key string, result stream.Result) stream.Line {
	return stream.Line{Object: store.Object{Key: key}, Report: &stream.Report{Result: result}}
}

func TestRetriesReachTheirJob(t *testing.T) {
	l := fresh(t)
	start := plan(t, l, PassAuto).Start
	start.Route.Stage = stream.StageVerify
	b := marked("", "", 3)
	b.Mark.Tally = stream.Tally{Differ: 3}
	for key, diff := range map[string]stream.Diff{"a": stream.Missing, "b": stream.Content, "c": stream.Extra} {
		b.Lines = append(b.Lines, stream.Line{Object: store.Object{Key: key}, Report: &stream.Report{Diff: diff}})
	}
	result := record(t, l, start, b)
	equal(t, "troubled", result.Troubled() && !result.Complete, true)
	equal(t, "differences", state(t, l, "photos").Tally, stream.Tally{Differ: 3})
	first := stored(t, l, Selection{Class: "content"})[0].Report.First

	elsewhere := stream.Start{Src: photos.Src, Route: stream.Route{Stage: stream.StageCopy, Dst: "/backup"}}
	record(t, l, elsewhere, retried("photos", success("a", stream.Copied)))
	equal(t, "after a copy to elsewhere", len(stored(t, l, Selection{})), 3)

	record(t, l, stream.Start{Src: photos.Src, Route: copyRoute},
		retried("photos", success("a", stream.Copied), failure("b", store.Denied), success("c", stream.Kept)))
	left := stored(t, l, Selection{})
	equal(t, "keys", keysOf(left), []string{"b", "c"})
	r := left[0].Report
	equal(t, "report", fmt.Sprint(r.Class, r.Diff, r.Job, r.Source, r.First.Equal(first), r.Last.After(first)), "deniedcontentphotoss3://photostrue true")
	equal(t, "classes", state(t, l, "photos").Classes, map[string]int64{"denied": 1, "extra": 1})
	equal(t, "todo", plan(t, l, PassAuto).Todo, []store.Range{{}})
}

func TestLooseKeys(t *testing.T) {
	l := fresh(t)
	start := stream.Start{Src: photos.Src, Route: copyRoute}
	b := marked("", "", 3, failure("a", store.Denied))
	b.Mark.Range = nil
	record(t, l, start, b)
	name := record(t, l, start, b).Job
	j := state(t, l, name)
	equal(t, "name", name, "keys: s3://photos, copy to s3://new")
	equal(t, "tally", j.Tally, stream.Tally{Copied: 4, Failed: 1})
	equal(t, "never complete", j.Completed.IsZero(), true)
	record(t, l, start, retried(name, success("a", stream.Skipped)))
	equal(t, "failed", state(t, l, name).Tally.Failed, 0)
}

func TestAHugeBatchIsCountedWhole(t *testing.T) {
	l := fresh(t)
	var lines []stream.Line
	for i := range 2*stream.MaxBatch + 5 {
		lines = append(lines, failure(fmt.Sprint(i), store.Denied))
	}
	record(t, l, plan(t, l, PassAuto).Start, marked("", "", len(lines), lines...))
	j := state(t, l, "photos")
	equal(t, "classes", j.Classes, map[string]int64{"denied": int64(len(lines))})
	equal(t, "stored", j.Stored, DefaultCap)
}

func TestScatteredFailuresLeaveFewRows(t *testing.T) {
	l := fresh(t)
	const n = 5 * maxUnfinished
	var batches []stream.Batch
	for i := range n {
		b := marked(bound(i, n), bound(i+1, n), 10)
		if i%2 == 1 {
			b = marked(bound(i, n), bound(i+1, n), 10, failure(bound(i, n)+"x", store.Denied))
		}
		batches = append(batches, b)
	}
	record(t, l, plan(t, l, PassAuto).Start, append(batches, batches[1], batches[n-1])...)
	equal(t, "tally", state(t, l, "photos").Tally, stream.Tally{Copied: 10*n - n/2, Failed: n / 2})
	if got := rows(t, l, "ranges"); got > 2*maxUnfinished+1 {
		t.Fatalf("%d rows", got)
	}

	p := plan(t, l, PassAuto)
	batches = nil
	next := 0
	for _, todo := range p.Todo {
		for bound(next, n) != todo.After {
			next++
		}
		for more := true; more; next++ {
			batches = append(batches, marked(bound(next, n), bound(next+1, n), 10))
			more = bound(next+1, n) != todo.Upto
		}
	}
	equal(t, "complete", record(t, l, p.Start, batches...).Complete, true)
	equal(t, "tally", state(t, l, "photos").Tally, stream.Tally{Copied: 10 * n})
}

func TestAnInputThatNeverEndsIsGivenUp(t *testing.T) {
	l := fresh(t)
	ctx, interrupt := context.WithCancel(background)
	defer interrupt()
	pipe, feed := io.Pipe()
	defer feed.Close()
	start := plan(t, l, PassAuto).Start
	go func() {
		w := stream.NewWriter(feed)
		if err := errors.Join(w.Start(start), w.Batch(nil, marked("", "a", 1).Mark)); err != nil {
			t.Error(err)
		}
	}()
	_, err := l.Record(ctx, stream.NewReader(pipe), RecordOptions{Grace: time.Millisecond, Progress: func(r Result) {
		if r.Objects > 0 {
			interrupt()
		}
	}})
	j := state(t, l, "photos")
	equal(t, "outcome", []any{store.ClassOf(err), j.End.Class, j.Running, j.Objects}, []any{store.Canceled, store.Canceled, false, int64(1)})
}
