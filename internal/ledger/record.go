package ledger

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"objpipe/internal/stream"
)

const (
	// maxQueued bounds the marks and lines of a transaction, and so the time for which it holds the lock.
	maxQueued = 1000
	// Listings commit at most this often unless their queue is full, which leaves the lock to events.
	linger = 100 * time.Millisecond
)

// RecordOptions tunes Record.
type RecordOptions struct {
	// Cap is the most failures to store for the job.
	Cap int
	// Grace is how long the input is still read once the context is done.
	Grace time.Duration
	// Note, if set, is told what the user should know.
	Note func(string)
	// Progress, if set, is given the figures after each commit, unless an earlier stage shows progress.
	Progress func(Result)
}

// A Result is what one run brought to the ledger.
type Result struct {
	// Job is empty if the run never started.
	Job  string
	Kind Kind
	// Pass and Complete describe a Listed job as the run left it.
	Pass     int64
	Complete bool
	DryRun   bool

	Objects, Bytes int64
	stream.Tally
	// Short counts the batches that had lost lines, and Dropped the marks that
	// repeated or overlapped what was recorded.
	Short, Dropped int64

	troubled, covered bool
	superseded        error
}

// Troubled reports whether the run had failures or differences.
func (r *Result) Troubled() bool { return r.troubled }

func (r *Result) count(b *batch) {
	r.Objects += b.Listed
	r.Bytes += b.Bytes
	r.Add(b.Tally)
}

// shortfall fails if a stream that ended well has left work undone without a reason.
func (r *Result) shortfall() error {
	if r.superseded != nil || r.Kind != Listed || r.DryRun || r.Complete || r.covered && (r.troubled || r.Short > 0) {
		return r.superseded
	}
	return fmt.Errorf("the stream ended, but its marks do not cover job %q; let every line with a \"type\" through the pipe, and run it again with --state", r.Job)
}

// An item is one step of the input: first its start, then batches, last an error or io.EOF.
type item struct {
	start stream.Start
	batch stream.Batch
	err   error
}

func readItems(in *stream.Reader, quit <-chan struct{}) <-chan item {
	items := make(chan item, 16)
	go func() {
		start, err := in.Start()
		it := item{start: *cmp.Or(start, &stream.Start{}), err: err}
		for {
			select {
			case items <- it:
			case <-quit:
				return
			}
			if it.err != nil {
				return
			}
			it = item{}
			it.batch, it.err = in.Next()
		}
	}()
	return items
}

// Record enters a stream in the ledger. It fails if the run was cut short, here
// or upstream, or if a listing's marks leave part of its job unaccounted for;
// failed objects are in the Result. Once ctx is done it reads on for opts.Grace,
// so that the stages before it can drain.
func (l *Ledger) Record(ctx context.Context, in *stream.Reader, opts RecordOptions) (Result, error) {
	if opts.Note == nil {
		opts.Note = func(string) {}
	}
	reading, giveUp := context.WithCancel(context.WithoutCancel(ctx))
	defer giveUp()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(opts.Grace, giveUp) })()
	items := readItems(in, reading.Done())
	next := func() item {
		select {
		case it := <-items:
			return it
		case <-reading.Done():
			return item{err: context.Cause(ctx)}
		}
	}

	head := next()
	if head.err != nil {
		return Result{}, head.err
	}
	var first *item
	if head.start.Route.Stage == "" || head.start.CheckRoute() != nil {
		// A stage that refused to run has the better message, and its start describes no job.
		if first = new(next()); first.err != nil && !errors.Is(first.err, io.EOF) {
			return Result{}, first.err
		}
	}
	s, err := l.newSink(head.start, opts)
	if err != nil {
		return Result{}, err
	}
	if head.start.Progress {
		s.opts.Progress = nil
	}
	cause, err := s.consume(first, items, reading.Done())
	if err != nil {
		return s.result, err
	}
	if errors.Is(cause, io.EOF) {
		cause = nil
	}
	cause = cmp.Or(context.Cause(ctx), cause)
	if err := s.finish(cause); err != nil {
		return s.result, err
	}
	return s.result, cmp.Or(cause, s.result.shortfall())
}

// consume commits items until the input ends with cause, or the ledger fails with err.
func (s *sink) consume(first *item, items <-chan item, giveUp <-chan struct{}) (cause, err error) {
	if first != nil {
		if first.err != nil {
			return first.err, nil
		}
		s.add(first.batch)
	}
	beat := time.NewTicker(beatEvery)
	defer beat.Stop()
	var due <-chan time.Time
	for err == nil {
		if due == nil && s.queued > 0 {
			due = time.After(linger)
		}
		commit := s.flush
		select {
		case it := <-items:
			if it.err != nil {
				return it.err, nil
			}
			s.add(it.batch)
			if idle := len(items) == 0; s.queued < maxQueued && (s.kind != Events || !idle) {
				continue
			}
		case <-due:
		case <-beat.C:
			commit = s.beat
		case <-giveUp:
			return nil, nil
		}
		if due, err = nil, commit(); s.opts.Progress != nil {
			s.opts.Progress(s.result)
		}
	}
	return nil, err
}
