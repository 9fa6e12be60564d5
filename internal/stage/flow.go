package stage

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"objpipe/internal/cli"
	"objpipe/internal/reconcile"
	"objpipe/internal/store"
	"objpipe/internal/stream"
)

const (
	// lookahead bounds the batches that are being surveyed or wait for workers.
	lookahead = 32
	// A listing older than this has waited in a queue or a file, and is made anew.
	freshFor = 3 * time.Second
)

// A Work settles one batch.
type Work func(context.Context, *reconcile.Crew, *reconcile.Batch) error

// A flow is the running part of a stage, between its start line and its end.
type flow struct {
	start stream.Start
	// framed is false for input without control lines.
	framed bool
	// repairing means that the input is cmpobj's output.
	repairing bool
	// reports means that the input is any other stage's output.
	reports bool
	// firstStage means that no stage has tallied the input.
	firstStage bool
	// replayed means that the input is a file, whatever its times say.
	replayed bool
	verbose  bool

	work Work
	crew *reconcile.Crew
	out  *stream.Writer
	// printing keeps a batch that is printed in pieces together.
	printing sync.Mutex

	mu       sync.Mutex
	total    stream.Tally
	filtered int // batches that arrived short
	left     bool
}

// run works until the input ends or the crew stops, and returns why the stream
// is not whole, if it is not.
func (f *flow) run(ctx context.Context, in *stream.Reader) error {
	type read struct {
		batch stream.Batch
		err   error
	}
	// A read cannot be interrupted, so it has a goroutine that may be left behind.
	reads := make(chan read)
	go func() {
		for {
			batch, err := in.Next()
			if reads <- (read{batch, err}); err != nil {
				return
			}
		}
	}()

	var (
		groups sync.WaitGroup
		open   chan stream.Batch // feeds the batch whose mark is still to come
		slots  = make(chan struct{}, lookahead)
		stop   = f.crew.Stopped()
		err    error
	)
	for err == nil {
		select {
		case <-stop.Done():
			err = context.Cause(stop)
		case r := <-reads:
			if err = r.err; err != nil {
				break
			}
			if open == nil {
				slots <- struct{}{}
				parts := make(chan stream.Batch)
				groups.Go(func() { f.settle(ctx, parts, sync.OnceFunc(func() { <-slots })) })
				open = parts
			}
			if open <- r.batch; r.batch.Mark != nil || !f.framed {
				close(open)
				open = nil
			}
		}
	}
	if open != nil {
		close(open)
	}
	groups.Wait()
	if !errors.Is(err, io.EOF) {
		return err
	}
	if cause := context.Cause(stop); f.left || cause != nil && !errors.Is(cause, cli.ErrInterrupted) {
		return cmp.Or(cause, errors.New("some lines were left unsettled"))
	}
	return nil
}

// settle works through the parts of one batch and prints its reports and mark.
// Only a batch of very many lines has more than one part.
func (f *flow) settle(ctx context.Context, parts <-chan stream.Batch, dispatched func()) {
	defer dispatched()
	out := &output{flow: f}
	var (
		mark       stream.Mark
		tally      stream.Tally
		lines      int
		unfinished bool
	)
	for part := range parts {
		b := &reconcile.Batch{
			Events: f.start.Events, Typed: !f.framed, Filter: &f.start.Filter,
			Verbose: f.verbose, Report: out.add, Dispatched: dispatched,
		}
		if part.Mark != nil && !f.reports {
			mark = *part.Mark
			f.believe(b, &mark, part.Lines)
		}
		lines += len(part.Lines)
		b.Lines = f.passFailures(part.Lines, b)
		part.Lines = nil
		if err := f.work(ctx, f.crew, b); err != nil {
			f.crew.Stop(err)
			b.Unfinished = true
		}
		tally.Add(b.Tally)
		unfinished = unfinished || b.Unfinished
	}

	f.mu.Lock()
	f.total.Add(tally)
	f.left = f.left || unfinished
	if mark.Short {
		f.filtered++
	}
	f.mu.Unlock()

	if f.firstStage || mark.Range == nil && mark.Seq == nil {
		mark.Listed = max(mark.N, lines)
	}
	if f.repairing { // what cmpobj found equal stays so; the rest is this stage's to say
		mark.Differ, mark.Failed = 0, 0
		tally.Add(mark.Tally)
	}
	mark.Tally, mark.Short, mark.At = tally, mark.Short || unfinished, time.Time{}
	out.close(&mark)
}

// believe lets b rely on its lines being the listing of the mark's range, if they are.
func (f *flow) believe(b *reconcile.Batch, mark *stream.Mark, lines []stream.Line) {
	if mark.Range == nil || mark.Short || !f.firstStage || mark.N != len(lines) {
		return
	}
	last, listed := mark.Range.After, true
	for i := range lines {
		if key := lines[i].Key; key <= last || mark.Range.EndsBefore(key) {
			mark.Short = true // something in the pipe has renamed or reordered keys
			return
		}
		last, listed = lines[i].Key, listed && lines[i].Listed
	}
	b.Range = mark.Range
	b.Fresh = listed && !f.replayed && time.Since(mark.At).Abs() < freshFor
}

// passFailures passes on what cmpobj could not compare. A copy might skip such
// an object, and the pipe would then claim a verification that never happened.
func (f *flow) passFailures(lines []stream.Line, b *reconcile.Batch) []stream.Line {
	if !f.repairing {
		return lines
	}
	kept := lines[:0]
	for _, line := range lines {
		switch {
		case line.Failed():
			b.Tally.Failed++
			b.Report(line)
		case line.Differs() || line.Report == nil:
			kept = append(kept, line)
		}
	}
	return kept
}

// An output holds a batch's reports until its mark. Should they be too many to
// hold, as with millions of extra keys, it takes the stream for itself.
type output struct {
	flow    *flow
	lines   []stream.Line
	printed int
}

func (o *output) add(line stream.Line) {
	if o.lines = append(o.lines, line); len(o.lines) == stream.MaxBatch {
		o.print(nil)
	}
}

func (o *output) close(mark *stream.Mark) {
	o.print(mark)
	o.flow.printing.Unlock()
}

func (o *output) print(mark *stream.Mark) {
	if o.printed == 0 {
		o.flow.printing.Lock()
	}
	if err := o.flow.out.Rest(o.printed, o.lines, mark); err != nil {
		o.flow.crew.Stop(err)
	}
	o.printed, o.lines = o.printed+len(o.lines), o.lines[:0]
}

// checkSources wraps work so that it refuses failures that another source's job stored.
func checkSources(src store.Location, work Work) Work {
	name := src.String()
	return func(ctx context.Context, crew *reconcile.Crew, b *reconcile.Batch) error {
		for i := range b.Lines {
			if r := b.Lines[i].Report; r != nil && r.Source != "" && r.Source != name {
				return fmt.Errorf("key %q belongs to %s, not %s; choose one job with errsink errors --job NAME", b.Lines[i].Key, r.Source, name)
			}
		}
		return work(ctx, crew, b)
	}
}
