package queue

import (
	"context"
	"errors"
	"fmt"
	"time"

	"objpipe/internal/cli"
	"objpipe/internal/store"
)

// maxCrashes is how often in a row a child may die before the host, and not some
// batch, is taken for the cause.
const maxCrashes = 8

// WorkOptions are the settings of a worker.
type WorkOptions struct {
	// Command runs the stage, once for each run.
	Command []string
	// MaxBatches is the most batches in hand, however fast the child is.
	MaxBatches int
	// Once ends the worker after the first run that it joins.
	Once bool
}

type worker struct {
	WorkOptions
	q *Queue
	// runs has the queue's run each time that it changes; latest is the last read.
	runs     chan run
	latest   run
	crashes  int
	progress progress
}

// Work serves the queue's runs, one after another. When ctx ends it finishes the
// batches in hand and returns nil.
func (q *Queue) Work(ctx context.Context, o WorkOptions) error {
	w := &worker{WorkOptions: o, q: q, runs: make(chan run)}
	work, fail := context.WithCancelCause(context.WithoutCancel(ctx))
	defer fail(nil)
	go func() { fail(w.watchRuns(work)) }()
	defer func(began time.Time) { cli.Logf("%s", w.progress.describe(time.Since(began))) }(time.Now())

	for joined := false; ctx.Err() == nil; {
		// A killed sender's run must not refuse a worker that has come for the next.
		if w.latest.Phase == phaseOpen && q.alive(ctx, w.latest) {
			joined = true
			if err := w.serve(ctx, work); err != nil {
				return err
			}
			continue
		}
		if joined && o.Once && w.latest.Phase != phaseOpen {
			break
		}
		select {
		case w.latest = <-w.runs:
		case <-time.After(pollEvery):
		case <-ctx.Done():
		case <-work.Done():
			return context.Cause(work)
		}
	}
	return nil
}

func (w *worker) watchRuns(ctx context.Context) error {
	var seen run
	return w.q.poll(ctx, func() (bool, error) {
		r, err := w.q.currentRun(ctx)
		if err != nil || r.ID == seen.ID && r.Phase == seen.Phase {
			return false, err
		}
		seen = r
		select {
		case w.runs <- r:
		case <-ctx.Done():
		}
		return false, nil
	})
}

// serve runs one child on the latest run. It returns nil if the worker can go on.
func (w *worker) serve(signal, work context.Context) error {
	ctx, end := context.WithCancelCause(work)
	s := &shift{worker: w, run: w.latest, end: end, winding: make(chan struct{})}
	watched := make(chan run)
	go func() { watched <- s.watch(ctx, signal) }()
	err := s.work(ctx)
	end(nil)
	w.latest = <-watched
	switch {
	case errors.Is(err, errRunOver):
		return nil
	case signal.Err() != nil && store.ClassOf(err) == store.Canceled: // the child had the signal too
		return nil
	case errors.Is(err, errCrashed):
		if w.crashes++; w.crashes == maxCrashes {
			return fmt.Errorf("%w, %d times in a row", err, maxCrashes)
		}
		cli.Logf("%v; its batches go back to the queue", err)
		return nil
	}
	return err
}
