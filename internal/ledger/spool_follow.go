package ledger

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"objpipe/internal/store"
	"objpipe/internal/stream"
)

const (
	defaultBatch  = 256
	defaultWindow = 8192
	// pollEvery is how soon a follower notices what another process has done.
	pollEvery = 20 * time.Millisecond
	// gather is the least time between two batches that are not full. Each costs
	// two commits, which would otherwise crowd out the listener's.
	gather = 10 * time.Millisecond
)

// FollowOptions tunes a Follower. Zero values mean the defaults.
type FollowOptions struct {
	// Batch is the most keys in a batch, up to stream.MaxBatch.
	Batch int
	// Window is the most keys that are handed out and not yet settled.
	Window int
}

// A Follower hands out one source's events. It is for one goroutine.
type Follower struct {
	// Plan has the start line to print, and is what Heard takes.
	Plan Plan

	l              *Ledger
	opts           FollowOptions
	source, number int64
	notBefore      time.Time
}

// FollowJob returns the default name of the job that follows src.
func FollowJob(src string) string { return "follow: " + src }

// Follow begins to drain the events of start.Src, under the job start.Job or
// else FollowJob. Everything that is neither acknowledged nor parked becomes due
// again. A source has one follow job, and one follower: an earlier one's Take fails
// from now on. A job that does not match the ledger's is a Config error.
func (l *Ledger) Follow(ctx context.Context, start stream.Start, opts FollowOptions) (*Follower, error) {
	start.Job, start.Events = cmp.Or(start.Job, FollowJob(start.Src)), true
	opts.Batch, opts.Window = min(cmp.Or(opts.Batch, defaultBatch), stream.MaxBatch), cmp.Or(opts.Window, defaultWindow)
	f := &Follower{l: l, opts: opts}
	err := l.update(ctx, func(t *tx) {
		f.Plan = l.planFor(t, start, t.jobFor(start, Events))
		t.checkSoleFollower(start)
		s := t.source(start.Src)
		f.source, f.number = s.id, s.follower+1
		t.exec(`UPDATE sources SET follower = ? WHERE id = ?`, f.number, s.id)
		t.exec(`UPDATE events SET state = 0, turn = since, again = 0 WHERE source = ? AND state IN (1, 2)`, s.id)
	})
	if err != nil {
		return nil, err
	}
	return f, nil
}

// checkSoleFollower refuses a second job for a source, as each would get only some of the events.
func (t *tx) checkSoleFollower(start stream.Start) {
	if other := t.job(`kind = ? AND src = ? AND name != ?`, string(Events), start.Src, start.Job); other != nil {
		t.fail(store.Errorf(store.Config, "the events of %s go to job %q, and a ledger has one such job for a source; use that name, drop the job with errsink reset --job, or use another ledger",
			start.Src, other.name))
	}
}

// Take waits until keys are due and the window has room. It returns them in key
// order, with a mark over sequence numbers that are never used again. When ctx
// ends, the error is its cause.
func (f *Follower) Take(ctx context.Context) (stream.Batch, error) {
	time.Sleep(time.Until(f.notBefore))
	for ctx.Err() == nil {
		appended := f.l.appended.next()
		var b stream.Batch
		var ready bool
		// Looking first keeps an idle follower away from the write lock.
		err := f.l.view(ctx, func(t *tx) { ready = f.room(t) > 0 })
		if ready && err == nil {
			err = f.l.update(ctx, func(t *tx) { b = f.handOut(t) })
		}
		if err != nil {
			return stream.Batch{}, err
		}
		if b.Mark != nil {
			if len(b.Lines) < f.opts.Batch {
				f.notBefore = time.Now().Add(gather)
			}
			return b, nil
		}
		time.Sleep(gather) // however often other sources' events raise the signal
		select {
		case <-appended:
		case <-time.After(pollEvery - gather):
		case <-ctx.Done():
		}
	}
	return stream.Batch{}, context.Cause(ctx)
}

// room returns how many keys may be handed out now; 0 if none is due.
func (f *Follower) room(t *tx) int {
	var follower int64
	var due bool
	t.query(`SELECT follower, EXISTS (SELECT 1 FROM events WHERE source = ?1 AND state = 0)
		OR EXISTS (SELECT 1 FROM events WHERE source = ?1 AND state = 2 AND turn <= ?2)
		OR EXISTS (SELECT 1 FROM inbox WHERE source = ?1) FROM sources WHERE id = ?1`, f.source, t.now).into(&follower, &due)
	if follower != f.number {
		t.fail(fmt.Errorf("another evtail has taken over the events of %s; run one for each source", f.Plan.Start.Src))
	}
	if !due {
		return 0
	}
	var out int
	t.query(`SELECT count(*) FROM events WHERE source = ? AND state = 1`, f.source).into(&out)
	return max(0, min(f.opts.Batch, f.opts.Window-out))
}

// handOut gives the keys that have been due for longest one sequence number each.
func (f *Follower) handOut(t *tx) (b stream.Batch) {
	t.mergeInbox(f.source)
	var keys []string
	var key string
	var turn int64
	for range t.query(`SELECT key, turn FROM events WHERE source = ?1 AND state = 0
		UNION ALL SELECT key, turn FROM events WHERE source = ?1 AND state = 2 AND turn <= ?2 ORDER BY turn LIMIT ?3`, f.source, t.now, f.room(t)).each(&key, &turn) {
		keys = append(keys, key)
	}
	if len(keys) == 0 {
		return b
	}
	slices.Sort(keys)
	last := t.source(f.Plan.Start.Src).lastSeq
	seq := stream.Seq{After: last, Upto: last + int64(len(keys))}
	t.exec(`UPDATE sources SET last_seq = ? WHERE id = ?`, seq.Upto, f.source)
	for i, key := range keys {
		t.exec(`UPDATE events SET state = 1, turn = ? WHERE source = ? AND key = ?`, last+int64(i)+1, f.source, []byte(key))
		b.Lines = append(b.Lines, stream.Line{Object: store.Object{Key: key}})
	}
	b.Mark = &stream.Mark{Seq: &seq, N: len(keys)}
	return b
}
