// Package stage owns the life of a working stage, cpobj or cmpobj: it reads the
// stream, gives its batches to the reconciler, and passes on their marks.
package stage

import (
	"context"
	"errors"
	"os"
	"time"

	"github.com/dustin/go-humanize"

	"objpipe/internal/cli"
	"objpipe/internal/metrics"
	"objpipe/internal/reconcile"
	"objpipe/internal/store"
	"objpipe/internal/stream"
)

// A signal reaches evtail and its stage together; this lets evtail end first.
const eventsGrace = 3 * time.Second

// A Tool is what sets one working stage apart from the other.
type Tool struct {
	// Stage names the kind of work, as in stream.Route.
	Stage  string
	DryRun bool
	// Source and Destination add to the options that the common flags give.
	Source, Destination func(*store.Options)
	// Work makes the function that settles batches.
	Work func(*reconcile.Pair, *reconcile.Buffers, *reconcile.Meter) Work
}

// Run reads stdin to its end and prints the stage's stream. When ctx ends it
// finishes the objects in flight and stops.
func Run(ctx context.Context, args []string, flags *Flags, tool Tool) error {
	src, dst, err := parseArgs(args)
	if err != nil {
		return err
	}
	if err := flags.validate(); err != nil {
		return err
	}
	in := stream.NewReader(os.Stdin)
	if flags.keys {
		in = stream.NewKeyReader(os.Stdin)
	}
	f := &flow{out: stream.NewWriter(os.Stdout), verbose: flags.verbose}
	f.out.NoControl = cli.IsTerminal(os.Stdout)
	if src, err = f.begin(ctx, in, src, stream.Route{Stage: tool.Stage, Dst: dst.String(), Strip: flags.strip}); err != nil {
		return err
	}
	showProgress := !f.start.Progress
	f.start.Progress, f.start.DryRun = true, f.start.DryRun || tool.DryRun

	began, meter := time.Now(), &reconcile.Meter{}
	stopMetrics, err := metrics.Serve(flags.metrics, f.collectors(meter)...)
	if err != nil {
		return err
	}
	defer stopMetrics()
	pair, err := flags.open(ctx, src, dst, tool)
	if store.ClassOf(err) == store.Config {
		return err
	}
	if writeErr := f.out.Start(f.start); writeErr != nil {
		return writeErr
	}
	if err == nil {
		stopProgress := func() {}
		if showProgress {
			stopProgress = cli.ShowProgress(func(elapsed time.Duration) string { return describe(meter, elapsed) })
		}
		f.work = checkSources(src, tool.Work(pair, flags.buffers(), meter))
		f.crew = reconcile.NewCrew(f.drainContext(ctx), flags.workers, meter)
		quiet := context.AfterFunc(f.crew.Stopped(), func() {
			if ctx.Err() != nil {
				cli.Logf("finishing the objects in flight; a second signal quits at once")
			}
		})
		err = f.run(context.WithoutCancel(ctx), in)
		quiet()
		f.crew.Close()
		stopProgress()
		f.summarise(meter, time.Since(began))
	}
	return f.end(err)
}

// begin reads the start line and settles the source, which it returns. A stream
// that does not match is refused before anything is printed.
func (f *flow) begin(ctx context.Context, in *stream.Reader, src store.Location, route stream.Route) (store.Location, error) {
	var start *stream.Start
	read := make(chan error, 1)
	go func() {
		var err error
		start, err = in.Start()
		read <- err
	}()
	select {
	case <-ctx.Done():
		return src, context.Cause(ctx)
	case err := <-read:
		if err != nil {
			return src, err
		}
	}
	if f.framed = start != nil; f.framed {
		f.start = *start
	}
	src, err := chooseSource(src, f.start.Src)
	if err != nil {
		return src, err
	}
	info, err := os.Stdin.Stat()
	f.replayed = err == nil && info.Mode().IsRegular()
	f.firstStage = f.start.Route.Stage == ""
	f.repairing = f.start.Route.Verifies() && route.Stage == stream.StageCopy
	if !f.firstStage && !f.repairing {
		// Another stage's reports are only keys to look at; they stand for no range.
		f.start, f.reports = stream.Start{Progress: f.start.Progress && !f.replayed}, true
	}
	f.start.Src = src.String()
	f.start, err = f.start.Through(route)
	return src, err
}

func (f *flow) drainContext(ctx context.Context) context.Context {
	if !f.start.Events {
		return ctx
	}
	late, cancel := context.WithCancelCause(context.WithoutCancel(ctx))
	context.AfterFunc(ctx, func() { time.AfterFunc(eventsGrace, func() { cancel(context.Cause(ctx)) }) })
	return late
}

// end prints the end line and returns the run's result.
func (f *flow) end(err error) error {
	end := stream.EndWith(err)
	if upstream, ok := errors.AsType[*stream.UpstreamError](err); ok {
		end = upstream.End
	}
	writeErr := f.out.End(end)
	switch {
	case err != nil:
		return err
	case writeErr != nil:
		return writeErr
	case !f.total.Clean():
		return cli.ErrFailures
	}
	return nil
}

func describe(meter *reconcile.Meter, elapsed time.Duration) string {
	text := cli.Rates(meter.Objects.Load(), meter.Bytes.Load(), elapsed)
	if failed := meter.Failed.Load(); failed > 0 {
		text += ", " + humanize.Comma(failed) + " failed"
	}
	return text
}

func (f *flow) summarise(meter *reconcile.Meter, elapsed time.Duration) {
	t := f.total
	text := t.String()
	if f.start.Route.Verifies() {
		text += "; compared " + humanize.Comma(t.ByChecksum) + " by checksum, " + humanize.Comma(t.ByContent) +
			" by content, " + humanize.Comma(t.ByHeaders) + " with headers"
	}
	if f.start.DryRun {
		text = "dry run, nothing was changed: " + text
	}
	objects := t.Copied + t.Skipped + t.Deleted + t.Kept + t.Failed + t.Equal + t.Differ
	cli.Logf("%s; %s", text, cli.Rates(objects, meter.Bytes.Load(), elapsed))
	if n := meter.Unknown.Load(); n > 0 {
		cli.Logf("%s of the skipped keys are on neither side; -v names them", humanize.Comma(n))
	}
	if f.filtered > 0 {
		cli.Logf("%d batches lost or changed lines in the pipe: the lines that came were settled, but the ranges do not count as finished", f.filtered)
	}
}
