package main

import (
	"cmp"
	"context"
	"errors"
	"net"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/coreos/go-systemd/v22/daemon"
	"github.com/dustin/go-humanize"
	"github.com/prometheus/client_golang/prometheus"
	urfave "github.com/urfave/cli/v2"
	"golang.org/x/sys/unix"

	"objpipe/internal/cli"
	"objpipe/internal/events"
	"objpipe/internal/ledger"
	"objpipe/internal/metrics"
	"objpipe/internal/store"
	"objpipe/internal/stream"
)

// A follow is one run of the main command. The parts that its role lacks are nil.
type follow struct {
	*options
	role
	sources []store.Location
	out     *stream.Writer
	start   stream.Start

	ledger   *ledger.Ledger
	listener *events.Listener
	socket   net.Listener
	direct   *events.Direct
	tail     *events.Tail
}

func (o *options) run(c *urfave.Context) error {
	f := &follow{options: o, out: stream.NewWriter(os.Stdout), start: stream.Start{Events: true}}
	defer f.close()
	var err error
	if f.role, err = o.chooseRole(c); err == nil {
		f.sources, err = locations(c.Args().Slice(), o.sourcesFile)
	}
	if err == nil {
		err = f.open(c.Context)
	}
	if err == nil {
		var stop func()
		if stop, err = metrics.Serve(o.metrics, f.collectors()...); err == nil {
			defer stop()
		}
	}
	// Following takes the source from an earlier follower, so it comes last.
	if err == nil && f.tail != nil {
		if f.tail.Follower, err = f.ledger.Follow(c.Context, f.start, ledger.FollowOptions{}); err == nil {
			f.start = f.tail.Follower.Plan.Start
		}
	}
	// Even a refused run tells the later stages why it has nothing for them.
	f.out.NoControl = !f.prints || err != nil && !cli.IsPipe(os.Stdout)
	if err = cmp.Or(err, f.out.Start(f.start)); err == nil {
		err = f.work(c.Context)
	}
	if err = cmp.Or(err, f.out.End(stream.EndWith(err))); err == nil && o.drain {
		return f.reportParked(c.Context)
	}
	return err
}

func (f *follow) open(ctx context.Context) (err error) {
	if f.drain && !cli.IsPipe(os.Stdout) {
		return cli.Usagef("--drain waits for acknowledgements, so pipe it: | cpobj --delete DST | errsink %s", f.state)
	}
	if f.prints {
		f.start.Src, f.start.Job = f.sources[0].String(), f.job
	}
	if f.listens {
		config := events.Config{
			Sources: withSignatures(f.sources), Token: events.NewToken(os.Getenv(events.TokenVariable)), Topics: f.topics.Value(), Logf: cli.Logf,
		}
		if f.listener, err = events.NewListener(config); err != nil {
			return err
		}
		if f.socket, err = f.listener.Listen(cmp.Or(f.listen, defaultAddr), f.tlsCert, f.tlsKey); err != nil {
			return err
		}
	}
	if f.state == "" {
		f.direct = events.NewDirect(f.out, cli.Logf)
		f.listener.Sink = f.direct
		return nil
	}
	open := ledger.Open
	if f.drain {
		open = ledger.OpenExisting
	}
	if f.ledger, err = open(f.state); err != nil {
		return err
	}
	if f.prints {
		f.tail = &events.Tail{Ledger: f.ledger, Out: f.out, Drain: f.drain, Logf: cli.Logf}
	}
	if !f.listens {
		return f.checkSpooled(ctx)
	}
	spool := f.ledger.NewSpool(int64(f.spoolLimit))
	f.listener.Sink = spool
	var spelled []string
	for _, loc := range f.sources {
		spelled = append(spelled, loc.String())
	}
	return spool.Enrol(ctx, spelled...)
}

// checkSpooled notices a source or ledger that is not the listener's, whose
// spool would look drained for ever.
func (f *follow) checkSpooled(ctx context.Context) error {
	known, err := f.ledger.SpooledSources(ctx)
	if err != nil || slices.Contains(known, f.start.Src) {
		return err
	}
	err = cli.Usagef("no listener has spooled %s in %s, which has %s; give --listen, or spell SRC as the listener does",
		f.start.Src, f.state, cmp.Or(strings.Join(known, ", "), "no source yet"))
	if f.drain {
		return err
	}
	cli.Logf("%v", err) // the listener may be about to start
	return nil
}

func (f *follow) close() {
	if f.ledger != nil {
		f.ledger.Close()
	}
}

// work runs until a signal, a failure or the end of a drain.
func (f *follow) work(signalled context.Context) error {
	ctx, stop := context.WithCancelCause(signalled)
	defer stop(nil)
	if f.prints {
		go watchOutput(stop)
	}
	switch {
	case !f.prints:
		cli.Logf("listening on %s, and only spooling; each source needs its own evtail --state %s SRC | cpobj --delete DST | errsink %[2]s", f.socket.Addr(), f.state)
	case f.listens:
		cli.Logf("listening on %s", f.socket.Addr())
	}
	_, _ = daemon.SdNotify(false, daemon.SdNotifyReady) // if it fails, systemd says so
	if !f.prints && cli.IsTerminal(os.Stderr) {
		defer cli.ShowProgress(func(time.Duration) string { return f.summary() })()
	}

	// Printing outlasts the listener, whose last requests may be waiting for it.
	printing, stopPrinting := context.WithCancel(context.WithoutCancel(ctx))
	printed := make(chan error, 1)
	go func() {
		err := f.print(printing)
		stop(err)
		printed <- err
	}()
	var err error
	if f.listener != nil {
		err = f.listener.Serve(ctx, f.socket)
	} else {
		<-ctx.Done()
	}
	stopPrinting()
	if printErr := <-printed; !errors.Is(printErr, context.Canceled) {
		err = cmp.Or(err, printErr)
	} else if cause := context.Cause(ctx); f.drain || !errors.Is(cause, cli.ErrInterrupted) {
		// A signal is how following ends, but it cuts a drain short.
		err = cmp.Or(err, cause)
	}
	cli.Logf("%s", f.summary())
	return err
}

// print returns ctx's error when ctx ends, and nil at the end of a drain.
func (f *follow) print(ctx context.Context) error {
	switch {
	case f.direct != nil:
		return f.direct.Run(ctx)
	case f.tail != nil:
		return f.tail.Run(ctx)
	}
	<-ctx.Done()
	return ctx.Err()
}

// watchOutput notices that the next stage is gone. A write would too, but the
// next event may be hours away, and a supervisor restarts only what has ended.
func watchOutput(stop context.CancelCauseFunc) {
	fds := []unix.PollFd{{Fd: int32(unix.Stdout)}} // errors and hang-ups are always reported
	for {
		if n, err := unix.Poll(fds, -1); n > 0 && fds[0].Revents&(unix.POLLERR|unix.POLLHUP) != 0 {
			stop(errors.New("the next stage has ended"))
			return
		} else if !errors.Is(err, unix.EINTR) {
			return
		}
	}
}

func (f *follow) reportParked(ctx context.Context) error {
	_, parked, err := f.tail.Follower.Unapplied(ctx)
	if err != nil || parked == 0 {
		return err
	}
	cli.Logf("parked keys: %s; see errsink errors %s", humanize.Comma(parked), f.state)
	return cli.ErrFailures
}

func (f *follow) summary() string {
	var parts []string
	if f.tail != nil {
		parts = append(parts, humanize.Comma(f.tail.Printed.Load())+" keys printed")
	}
	if f.listener != nil {
		parts = append(parts, f.listener.Counts.String())
	}
	return strings.Join(parts, "; ")
}

func (f *follow) collectors() (all []prometheus.Collector) {
	if f.tail != nil {
		all = append(all, f.tail.Collector())
	}
	if f.listener != nil {
		all = append(all, f.listener.Counts.Collectors()...)
	}
	return all
}
