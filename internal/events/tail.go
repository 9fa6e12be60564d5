package events

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"objpipe/internal/ledger"
	"objpipe/internal/stream"
)

const (
	// idleAfter is how long a Tail waits for keys before it takes stock.
	idleAfter = 100 * time.Millisecond
	// nudgeEvery is how often a Tail that waits for acknowledgements prints an empty batch.
	nudgeEvery = 5 * time.Second
	// hearingTime is how long the stages have to bring the start to errsink.
	hearingTime = 20 * time.Second
)

var errUnheard = errors.New("no errsink on this ledger has seen the stream, so nothing is acknowledged; end the pipeline with | cpobj DST | errsink LEDGER")

// A Tail prints one source's spooled keys.
type Tail struct {
	Ledger   *ledger.Ledger
	Follower *ledger.Follower
	Out      *stream.Writer
	// Drain ends the run once every key is acknowledged or parked.
	Drain bool
	Logf  func(format string, args ...any)

	// Printed counts the lines so far.
	Printed atomic.Int64

	seq       int64 // the last one printed
	lastWrite time.Time
}

// Run prints batches until the spool is drained, if that was asked for, or ctx
// ends; then the error is ctx's cause.
func (t *Tail) Run(ctx context.Context) error {
	if t.Drain {
		if err := t.unpark(ctx); err != nil {
			return err
		}
	}
	t.lastWrite = time.Now()
	hearing := time.After(hearingTime)
	for {
		wait, cancel := context.WithTimeout(ctx, idleAfter)
		batch, err := t.Follower.Take(wait)
		cancel()
		var done bool
		switch {
		case err == nil:
			err = t.print(batch.Lines, batch.Mark)
		case errors.Is(err, context.DeadlineExceeded):
			done, err = t.idle(ctx)
		}
		if done || err != nil {
			return err
		}
		select {
		case <-hearing:
			if err := t.checkHeard(ctx); err != nil {
				return err
			}
		default:
		}
	}
}

// unpark gives parked keys another try. The later stages know only what passes
// through them, and the last one's exit status must speak for these keys too.
func (t *Tail) unpark(ctx context.Context) error {
	_, parked, err := t.Follower.Unapplied(ctx)
	if parked > 0 {
		_, err = t.Ledger.Revive(ctx, ledger.Selection{Job: t.Follower.Plan.Start.Job})
	}
	return err
}

func (t *Tail) print(lines []stream.Line, mark *stream.Mark) error {
	if err := t.Out.Batch(lines, mark); err != nil {
		return err
	}
	t.Printed.Add(int64(len(lines)))
	t.seq, t.lastWrite = mark.Seq.Upto, time.Now()
	return nil
}

// idle reports whether the run is over.
func (t *Tail) idle(ctx context.Context) (bool, error) {
	nudge := time.Since(t.lastWrite) >= nudgeEvery
	if !t.Drain && !nudge {
		return false, nil
	}
	pending, _, err := t.Follower.Unapplied(ctx)
	switch {
	case err != nil:
		return false, err
	case pending == 0:
		t.lastWrite = time.Now()
		return t.Drain, nil
	case nudge:
		// A stage learns that the next has died only by writing to it. With
		// nothing to pass on it would wait for us, and we for the dead one.
		return false, t.print(nil, &stream.Mark{Seq: &stream.Seq{After: t.seq, Upto: t.seq}})
	}
	return false, nil
}

// checkHeard ends a drain that could never finish. Any other run may be a trial.
func (t *Tail) checkHeard(ctx context.Context) error {
	heard, err := t.Ledger.Heard(ctx, t.Follower.Plan)
	switch {
	case heard || err != nil:
		return err
	case t.Drain:
		return errUnheard
	}
	t.Logf("%v", errUnheard)
	return nil
}
