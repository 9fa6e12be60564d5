package ledger

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"objpipe/internal/store"
	"objpipe/internal/stream"
	"objpipe/internal/testenv"
)

var followJob = FollowJob(photos.Src)

func send(t checker, l *Ledger, keys ...string) {
	t.Helper()
	var events []Event
	for _, key := range keys {
		events = append(events, Event{photos.Src, key})
	}
	check(t, l.NewSpool(0).Append(background, events...))
}

func follow(t checker, l *Ledger, opts FollowOptions) *Follower {
	t.Helper()
	f, err := l.Follow(background, stream.Start{Src: photos.Src}, opts)
	check(t, err)
	f.Plan.Start.Route = copyRoute
	return f
}

func take(t checker, f *Follower) stream.Batch {
	t.Helper()
	ctx, cancel := context.WithTimeout(background, time.Minute)
	defer cancel()
	b, err := f.Take(ctx)
	check(t, err)
	return b
}

// due counts the keys that could be taken after the given time.
func due(t checker, f *Follower, after time.Duration) (n int) {
	t.Helper()
	check(t, f.l.view(background, func(t *tx) {
		t.query(`SELECT count(*) FROM events WHERE source = ? AND (state = 0 OR state = 2 AND turn <= ?)`, f.source, t.now+after.Microseconds()).into(&n)
	}))
	return n
}

// applied is a stage's answer to a batch.
func applied(b stream.Batch, failures ...stream.Line) stream.Batch {
	answer := marked("", "", len(b.Lines), failures...)
	answer.Mark.Range, answer.Mark.Seq = nil, b.Mark.Seq
	return answer
}

func spoolCounts(t checker, l *Ledger) [4]int64 {
	t.Helper()
	s := state(t, l, followJob).Spool
	return [...]int64{s.Waiting, s.HandedOut, s.BackingOff, s.Parked}
}

func TestEventsMergeUntilHandedOut(t *testing.T) {
	l := fresh(t)
	send(t, l, "b", "a\x00\xff", "b")
	send(t, l, "b")
	check(t, l.NewSpool(0).Append(background, Event{"s3://videos", "b"}))
	equal(t, "before any follower", spoolCounts(t, l), [4]int64{2, 0, 0, 0})
	oldest := state(t, l, followJob).Spool.Oldest

	f := follow(t, l, FollowOptions{})
	first := take(t, f)
	equal(t, "keys", keysOf(first.Lines), []string{"a\x00\xff", "b"})
	send(t, l, "b")
	equal(t, "a key is in one batch at a time", due(t, f, time.Hour), 0)
	equal(t, "oldest", state(t, l, followJob).Spool.Oldest, oldest)
	record(t, l, f.Plan.Start, applied(first))
	equal(t, "oldest moves on", state(t, l, followJob).Spool.Oldest.After(oldest), true)

	second := take(t, f)
	equal(t, "looked at again", keysOf(second.Lines), []string{"b"})
	equal(t, "sequence", *second.Mark.Seq, stream.Seq{After: 2, Upto: 3})
	record(t, l, f.Plan.Start, applied(first))
	equal(t, "after a repeated mark", spoolCounts(t, l), [4]int64{1, 1, 0, 0})
	record(t, l, f.Plan.Start, applied(second))
	equal(t, "drained", spoolCounts(t, l), [4]int64{})
	equal(t, "copied", state(t, l, followJob).Tally.Copied, 3)
	equal(t, "the other source", state(t, l, FollowJob("s3://videos")).Spool.Waiting, 1)
}

func TestRestartHandsOutAgain(t *testing.T) {
	l := fresh(t)
	send(t, l, "a")
	old := follow(t, l, FollowOptions{})
	lost := take(t, old)
	again := take(t, follow(t, openAt(t, l.path), FollowOptions{}))
	equal(t, "again", fmt.Sprint(keysOf(again.Lines), *again.Mark.Seq), "[a] {1 2}")
	if _, err := old.Take(background); err == nil || !strings.Contains(err.Error(), "taken over") {
		t.Fatalf("the old follower got %v", err)
	}
	record(t, l, old.Plan.Start, applied(lost))
	equal(t, "after the old mark", spoolCounts(t, l), [4]int64{1, 1, 0, 0})
}

func TestOnlyARealMarkAcknowledges(t *testing.T) {
	for name, spoil := range map[string]func(*stream.Start, *stream.Batch){
		"short":            func(_ *stream.Start, b *stream.Batch) { b.Mark.Short = true },
		"dry run":          func(s *stream.Start, _ *stream.Batch) { s.DryRun = true },
		"another ledger":   func(s *stream.Start, _ *stream.Batch) { s.Ledger = "other.0" },
		"no stage":         func(s *stream.Start, _ *stream.Batch) { s.Route = stream.Route{} },
		"unnamed failure":  func(_ *stream.Start, b *stream.Batch) { b.Mark.Failed = 1 },
		"misnamed failure": func(_ *stream.Start, b *stream.Batch) { b.Lines = []stream.Line{failure("z", store.Denied)} },
	} {
		l := fresh(t)
		send(t, l, "a")
		f := follow(t, l, FollowOptions{})
		start, b := f.Plan.Start, applied(take(t, f))
		spoil(&start, &b)
		record(t, l, start, b)
		equal(t, name, spoolCounts(t, l)[0], 1)
		equal(t, name, keysOf(take(t, follow(t, l, FollowOptions{})).Lines), []string{"a"})
	}
}

func TestFailuresBackOffOrPark(t *testing.T) {
	l := fresh(t)
	send(t, l, "fine", "flaky", "p1", "p2", "p3", "rewritten")
	f := follow(t, l, FollowOptions{})
	b := take(t, f)
	send(t, l, "rewritten")
	failedAt := time.Now()
	_, err := l.Record(background, encode(t, f.Plan.Start, &stream.End{}, applied(b, failure("flaky", store.Unavailable),
		failure("p1", store.Conflict), failure("p2", store.Conflict), failure("p3", store.Unsupported), failure("rewritten", store.Conflict))), RecordOptions{Cap: 1})
	check(t, err)
	equal(t, "counts", spoolCounts(t, l), [4]int64{2, 0, 1, 3})
	equal(t, "parked, whatever the cap", keysOf(stored(t, l, Selection{Job: followJob})), []string{"p1", "p2", "p3"})
	equal(t, "classes", state(t, l, followJob).Classes, map[string]int64{"unavailable": 1, "conflict": 2, "unsupported": 1})
	for spoolCounts(t, l)[0] > 0 {
		record(t, l, f.Plan.Start, applied(take(t, f)))
	}
	if waited := time.Since(failedAt); waited < firstBackoff {
		t.Fatalf("tried again after %v", waited)
	}

	_, errClear := l.Clear(background, "")
	record(t, l, stream.Start{Src: photos.Src, Route: copyRoute}, retried(followJob, success("p1", stream.Copied)))
	_, errReset := l.Reset(background, "")
	check(t, errors.Join(errClear, errReset))
	equal(t, "after a retry, clear and reset", spoolCounts(t, l), [4]int64{0, 0, 0, 2})
	send(t, l, "p2")
	revived, err := l.Revive(background, Selection{Class: "unsupported"})
	check(t, err)
	equal(t, "revived", revived, 1)
	equal(t, "counts", spoolCounts(t, l), [4]int64{2, 0, 0, 0})
	if _, err := try(t, l, f.Plan.Start); err == nil {
		t.Fatal("a follower from before the reset goes on")
	}
}

func TestWindowAndLimit(t *testing.T) {
	l := fresh(t)
	spool := l.NewSpool(3)
	for _, key := range []string{"c", "b", "a"} {
		check(t, spool.Append(background, Event{photos.Src, key}))
	}
	if err := spool.Append(background, Event{"s3://videos", "v"}, Event{photos.Src, "d"}); !errors.Is(err, ErrSpoolFull) {
		t.Fatalf("got %v", err)
	}
	equal(t, "all or none", rows(t, l, "events"), 3)
	check(t, spool.Append(background, Event{"s3://videos", "v"}))
	if spool.Append(background, Event{"s3://videos", ""}) == nil {
		t.Fatal("an empty key was spooled")
	}

	f := follow(t, l, FollowOptions{Window: 2})
	b := take(t, f)
	equal(t, "oldest first", keysOf(b.Lines), []string{"b", "c"})
	ctx, cancel := context.WithTimeout(background, 5*pollEvery)
	defer cancel()
	if _, err := f.Take(ctx); !errors.Is(err, context.DeadlineExceeded) {
		t.Fatalf("past the window: %v", err)
	}
	record(t, l, f.Plan.Start, applied(b))
	equal(t, "rest", keysOf(take(t, f).Lines), []string{"a"})
	check(t, spool.Append(background, Event{photos.Src, "d"}))
}

func TestFollowJobsArePinned(t *testing.T) {
	l := fresh(t)
	send(t, l, "a")
	f := follow(t, l, FollowOptions{})
	record(t, l, f.Plan.Start, applied(take(t, f)))
	equal(t, "recorded", follow(t, l, FollowOptions{}).Plan.Start.Recorded, copyRoute)
	_, err := l.Follow(background, stream.Start{Src: photos.Src, Job: "second"}, FollowOptions{})
	equal(t, "a second job", store.ClassOf(err), store.Config)
}

// Every event must be followed by a look that begins after it was sent.
func TestConcurrentSendersThroughAnotherConnection(t *testing.T) {
	l := fresh(t)
	spool := openAt(t, l.path).NewSpool(0)
	f := follow(t, l, FollowOptions{Batch: 7})
	const senders, each = 16, 50
	sent := make([]time.Time, senders)
	var group errgroup.Group
	for i := range senders {
		group.Go(func() (err error) {
			for n := 0; n < each && err == nil; n++ {
				sent[i] = time.Now()
				err = spool.Append(background, Event{photos.Src, fmt.Sprint(i)}, Event{photos.Src, fmt.Sprint(i, "-", n%3)})
			}
			return err
		})
	}
	done := make(chan error, 1)
	go func() { done <- group.Wait() }()
	looked := map[string]time.Time{}
	for len(done) == 0 || due(t, f, 0) > 0 {
		if due(t, f, 0) == 0 {
			time.Sleep(time.Millisecond)
			continue
		}
		b := take(t, f)
		for _, line := range b.Lines {
			looked[line.Key] = time.Now()
		}
		record(t, l, f.Plan.Start, applied(b))
	}
	check(t, <-done)
	equal(t, "keys", len(looked), 4*senders)
	equal(t, "drained", spoolCounts(t, l), [4]int64{})
	for i, at := range sent {
		equal(t, "looked after the last event", looked[fmt.Sprint(i)].After(at), true)
	}
}

func TestUnreadableBodiesAreBounded(t *testing.T) {
	l := fresh(t)
	spool := l.NewSpool(0)
	for range keptBodies + 1 {
		check(t, spool.KeepUnreadable(background, "empty", nil))
	}
	check(t, spool.KeepUnreadable(background, "huge", make([]byte, 2*keptBytes)))
	kept, err := l.Unreadables(background)
	check(t, err)
	snap, err := l.Snapshot(background, 0)
	check(t, err)
	last := kept[len(kept)-1]
	equal(t, "figures", []int{len(kept), int(snap.Unreadable), last.Size, len(last.Body)}, []int{keptBodies, keptBodies + 2, 2 * keptBytes, keptBytes})
}

// sendBurst commits one group of many calls, and leaves the spool's timer stopped.
func sendBurst(t checker, spool *Spool, keys ...string) (group []*appendCall) {
	t.Helper()
	for _, key := range keys {
		group = append(group, &appendCall{events: []Event{{photos.Src, key}}})
	}
	check(t, spool.l.update(background, func(t *tx) {
		spool.store(t, group)
		spool.lull.Stop()
	}))
	return group
}

func TestABurstIsMergedLater(t *testing.T) {
	l := fresh(t)
	spool := l.NewSpool(0)
	sendBurst(t, spool, "a", "b", "a", "a")
	equal(t, "inbox", rows(t, l, "inbox"), 1)
	equal(t, "counted at once", spoolCounts(t, l)[0], 4)
	oldest := state(t, l, followJob).Spool.Oldest

	f := follow(t, l, FollowOptions{})
	b := take(t, f)
	equal(t, "merged by the follower", keysOf(b.Lines), []string{"a", "b"})
	equal(t, "oldest", state(t, l, followJob).Spool.Oldest, oldest)
	sendBurst(t, spool, "a", "a", "a", "a")
	record(t, l, f.Plan.Start, applied(b))
	spool.lull.Reset(0)
	testenv.WaitFor(t, "the lull to merge", func() bool { return spoolCounts(t, l)[0] == 1 })
	equal(t, "not acknowledged by the earlier mark", keysOf(take(t, f).Lines), []string{"a"})

	small := l.NewSpool(6)
	for range 3 {
		for _, call := range sendBurst(t, small, "c", "c", "c", "c") {
			check(t, call.refusal)
		}
	}
}
