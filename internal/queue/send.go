package queue

import (
	"context"
	"errors"
	"io"
	"os"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"objpipe/internal/cli"
	"objpipe/internal/store"
	"objpipe/internal/stream"
)

// Defaults for SendOptions.
const (
	DefaultDepth = 2048
	DefaultLease = 30 * time.Second
)

const (
	maxQueuedBytes = 256 << 20
	maxPublishing  = 16
	// The backlog is a second's work, as a listing that waits longer is made anew
	// by the worker, but at least this many batches.
	minBacklog = 64
	// A signal reaches evtail and the sender together; this lets evtail end first.
	eventsGrace = 3 * time.Second
	// lostAfter is how many checks in a row must find that the queue has lost
	// something. A server that is starting can be wrong for a moment.
	lostAfter = 5
)

// SendOptions are the settings of a run.
type SendOptions struct {
	// Depth is the most batches that are without a result.
	Depth int
	// Lease is how long a silent worker keeps its batches.
	Lease time.Duration
	// Stage is stream.StageCopy or stream.StageVerify to refuse the other kind.
	Stage string
	// Replicas and History, if 0, leave an existing queue as it is.
	Replicas int
	History  int64
	// Ready is called once workers can join.
	Ready func()
}

// A sender is the state of Send. Only its own goroutine touches the plain fields.
type sender struct {
	SendOptions
	q     *Queue
	run   run
	out   io.Writer
	start stream.Start
	fail  context.CancelCauseFunc

	started     bool          // the start line is printed
	open        map[int64]int // the size of each batch that has no result
	queuedBytes int
	allowed     int // the most open batches, for now
	answered    int // results since the last check
	publishing  chan struct{}
	results     *collector
	cursor      uint64 // the last result read
	untrimmed   int64  // bytes read since the last trim
	history     int64
	suspicion   int

	progress progress
}

// Send queues the batches of in and prints their results to out as one stream.
// When ctx ends it sends no more, and waits a while for the batches in work.
func Send(ctx context.Context, addr Address, in *stream.Reader, out io.Writer, o SendOptions) error {
	s := &sender{
		SendOptions: o, out: out, open: map[int64]int{},
		publishing: make(chan struct{}, maxPublishing), results: newCollector(out),
		allowed: min(o.Depth, 2*minBacklog),
	}
	defer s.results.close()
	began := time.Now()
	err := s.send(ctx, addr, in)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		err = errLost
	}
	w := stream.NewWriter(out)
	if !s.started {
		// No worker has given the route. With the recorded one, the ledger files the
		// error under the job; a refused run must not touch the job at all.
		if store.ClassOf(err) != store.Config && s.start.Recorded != (stream.Route{}) {
			s.start.Route = s.start.Recorded
		}
		_ = w.Start(s.start) // End reports a broken pipe
	}
	end := stream.EndWith(err)
	if upstream, ok := errors.AsType[*stream.UpstreamError](err); ok {
		end = upstream.End
	}
	if endErr := w.End(end); err == nil {
		err = endErr
	}
	if s.started {
		cli.Logf("%s", s.progress.describe(time.Since(began)))
	}
	if err == nil && !s.progress.tally.Clean() {
		return cli.ErrFailures
	}
	return err
}

func (s *sender) send(ctx context.Context, addr Address, in *stream.Reader) error {
	start, err := awaitStart(ctx, in)
	if err != nil {
		return err
	}
	if start != nil {
		s.start = *start
	}
	marked := start != nil
	if route := s.start.Route; route.Stage != "" && (!route.Verifies() || s.Stage == stream.StageVerify) {
		// Another stage's reports are only keys to look at; they stand for no range.
		s.start, marked = stream.Start{Src: s.start.Src, Progress: s.start.Progress}, false
	}
	if s.q, err = Dial(ctx, addr); err != nil {
		return err
	}
	defer s.q.Close()
	if err := s.claim(ctx); err != nil {
		return err
	}
	defer s.leave()
	if err := s.prepare(ctx); err != nil {
		return err
	}
	s.Ready()
	if !s.start.Progress {
		defer cli.ShowProgress(s.progress.describe)()
	}

	// A signal starts the drain, and ends the work only a lease later.
	if s.start.Events {
		ctx = delayed(ctx, eventsGrace)
	}
	work, fail := context.WithCancelCause(delayed(ctx, s.Lease))
	defer fail(nil)
	s.fail = fail
	return s.exchange(ctx, work, readInput(work, in, marked))
}

// delayed returns a context that ends d after ctx does.
func delayed(ctx context.Context, d time.Duration) context.Context {
	late, cancel := context.WithCancelCause(context.WithoutCancel(ctx))
	context.AfterFunc(ctx, func() { time.AfterFunc(d, func() { cancel(context.Cause(ctx)) }) })
	return late
}

func awaitStart(ctx context.Context, in *stream.Reader) (*stream.Start, error) {
	var start *stream.Start
	done := make(chan error, 1)
	go func() {
		var err error
		start, err = in.Start()
		done <- err
	}()
	select {
	case err := <-done:
		return start, err
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

// exchange sends batches and prints results until none is owed.
func (s *sender) exchange(signal, ctx context.Context, in *input) error {
	pins, results := make(chan stream.Start, 1), make(chan stored)
	go s.awaitPin(ctx, s.run.ID, pins)
	go s.followResults(ctx, s.cursor, results)
	checks := time.NewTicker(pollEvery)
	defer checks.Stop()

	batches, interrupted := in.batches, signal.Done()
	// Input that fails at once is reported without waiting for a worker.
	for batches != nil || len(s.open) > 0 || !s.started && in.err == nil {
		next, answers := batches, results
		if len(s.open) >= s.allowed || s.queuedBytes >= maxQueuedBytes || s.run.Phase != phaseOpen {
			next = nil
		}
		if !s.started {
			answers = nil
		}
		var err error
		select {
		case b, ok := <-next:
			if !ok {
				batches = nil
				continue
			}
			s.put(ctx, b)
		case pin := <-pins:
			err = s.printStart(pin)
		case msg := <-answers:
			err = s.receive(ctx, msg)
		case <-checks.C:
			err = s.check(ctx, signal)
		case <-interrupted:
			if interrupted = nil; !s.started || len(s.open) == 0 {
				return context.Cause(signal)
			}
			err = s.enter(ctx, phaseDraining)
		case <-ctx.Done():
			err = context.Cause(ctx)
		}
		if err != nil {
			return err
		}
	}
	return in.err
}

func (s *sender) awaitPin(ctx context.Context, runID string, pins chan<- stream.Start) {
	notice := time.AfterFunc(2*pollEvery, func() { cli.Logf("waiting for a worker on queue %s", s.q.name) })
	defer notice.Stop()
	err := s.q.poll(ctx, func() (bool, error) {
		pin, err := s.q.pinned(ctx, runID)
		if pin != nil {
			pins <- *pin
		}
		return pin != nil, err
	})
	if err != nil {
		s.fail(err)
	}
}

func (s *sender) followResults(ctx context.Context, after uint64, results chan<- stored) {
	for msg, err := range s.q.read(ctx, reading{kind: resultStream, subject: s.q.subject(resultStream, ">"), after: after, follow: true}) {
		if err != nil {
			s.fail(err)
			return
		}
		select {
		case results <- msg:
		case <-ctx.Done():
			return
		}
	}
}

// printStart prints the start that the workers' children print.
func (s *sender) printStart(pin stream.Start) error {
	if _, err := s.start.Through(pin.Route); err != nil {
		return err
	}
	if s.start.Recorded == (stream.Route{}) {
		cli.Logf("the first worker pinned this run to %q", describe(pin))
	}
	s.started = true
	return stream.NewWriter(s.out).Start(pin)
}

func (s *sender) put(ctx context.Context, b batch) {
	s.open[b.number] = len(b.text)
	s.queuedBytes += len(b.text)
	s.progress.queued.Add(1)
	s.publishing <- struct{}{} // every publisher returns once ctx ends
	go func(runID string) {
		defer func() { <-s.publishing }()
		if err := s.q.putBatch(ctx, runID, b); err != nil {
			s.fail(err)
		}
	}(s.run.ID)
}

func (s *sender) receive(ctx context.Context, msg stored) error {
	s.cursor = msg.seq
	if s.untrimmed += int64(len(msg.Data())); s.history > 0 && s.untrimmed > s.history/8 {
		if err := s.trim(ctx); err != nil {
			return err
		}
	}
	if msg.Subject() != s.q.subject(resultStream, s.run.ID) {
		return nil
	}
	r, err := s.results.add(msg.Headers(), msg.Data())
	if r == nil {
		return err
	}
	s.answered++
	s.queuedBytes -= s.open[r.batch]
	delete(s.open, r.batch)
	s.progress.add(r.tally, len(s.open))
	if r.aside {
		return s.q.purge(ctx, stateStream, jetstream.WithPurgeSubject(s.q.aside(s.run.ID, r.batch, "*")))
	}
	return nil
}

func (s *sender) trim(ctx context.Context) (err error) {
	s.untrimmed = 0
	s.history, err = s.q.trimResults(ctx, s.cursor)
	return err
}

func hostname() string {
	name, _ := os.Hostname() // it only labels messages
	return name
}
