package queue

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"objpipe/internal/cli"
	"objpipe/internal/store"
	"objpipe/internal/stream"
)

const (
	// A request for batches that a dead worker leaves behind expires this soon.
	fetchWait = time.Second
	maxFetch  = 32
	// eventLines is a guess at the size of a batch of events.
	eventLines = 64
	lookEvery  = 250 * time.Millisecond
)

var errRunOver = errors.New("the run is over")

// A shift is one child's work on one run.
type shift struct {
	*worker
	run     run
	end     context.CancelCauseFunc
	winding chan struct{} // closed when no more batches are to be taken

	child    *child
	consumer jetstream.Consumer
	appetite *appetite
	leases   leases
	fetched  <-chan jetstream.Msg // nil unless a request is open

	// A task waits, is fed to the child, may be doubted, and is published.
	waiting    []*task
	fed        map[string]*task // by tag
	doubted    []*task
	probedAt   time.Time // zero unless a probe is with the child
	printing   *result   // what the child is printing
	publishing sync.WaitGroup
	published  chan struct{}
}

// A task is a batch that this worker holds.
type task struct {
	batch
	msg jetstream.Msg
	// alone means that the batch shares the child with no other; see suspect.go.
	alone   bool
	strikes int
	result  *result
	doneAt  time.Time
}

// watch winds the shift down or ends it as the run moves on, and returns the
// latest run once ctx has ended.
func (s *shift) watch(ctx, signal context.Context) run {
	wind, latest, interrupted := sync.OnceFunc(func() { close(s.winding) }), s.run, signal.Done()
	for {
		select {
		case latest = <-s.runs:
			if latest.ID != s.run.ID || latest.Phase == phaseClosed {
				s.end(errRunOver)
			} else {
				wind()
			}
		case <-interrupted:
			interrupted = nil
			wind()
		case <-ctx.Done():
			return latest
		}
	}
}

func (s *shift) work(ctx context.Context) (err error) {
	if s.child, err = startChild(s.Command, s.MaxBatches+2); err != nil {
		return err
	}
	s.appetite, s.fed, s.published = newAppetite(), map[string]*task{}, make(chan struct{}, 1)
	s.printing = newResult()
	defer func() { s.child.stop(len(s.fed) > 0 || s.consumer == nil) }()
	if err := s.join(ctx); err != nil {
		return err
	}
	go s.leases.renew(ctx, s.run.Lease/4)
	err = s.exchange(ctx)
	s.release(ctx, errors.Is(err, errCrashed))
	s.publishing.Wait()
	if err == nil {
		err = context.Cause(ctx)
	}
	return err
}

// join tries the child on an empty batch and then pins its route. A child that
// cannot reach its stores thus takes no batch and pins nothing.
func (s *shift) join(ctx context.Context) error {
	// While the child starts, a signal has nothing to drain.
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go func() {
		select {
		case <-s.winding:
			cancel(errRunOver)
		case <-ctx.Done():
		}
	}()
	s.child.feed(slices.Concat(s.run.Start, []byte("\n"), probe()))
	select {
	case out, ok := <-s.child.outputs:
		if !ok {
			return s.startFailure()
		}
		if out.Mark == nil || tagOf(out.Mark) != probeTag {
			return cli.Usagef("the worker's command does not pass this stream's marks on; to verify cmpobj's output again, pass --stage verify to the sender")
		}
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	if s.child.start.Route.Stage == "" {
		return cli.Usagef("the worker's command neither copies nor verifies; run cpobj or cmpobj")
	}
	if err := s.q.pin(ctx, s.run, s.child.start); err != nil {
		return err
	}
	// The sender makes the consumer just after it announces the run.
	err := s.q.poll(ctx, func() (bool, error) {
		consumer, err := s.q.consumer(ctx, s.run.ID)
		if errors.Is(err, jetstream.ErrConsumerNotFound) || errors.Is(err, jetstream.ErrStreamNotFound) {
			return false, nil
		}
		s.consumer = consumer
		return true, err
	})
	if err == nil {
		cli.Logf("joined the run of the sender on %s: %s", s.run.Host, describe(s.child.start))
	}
	return err
}

// startFailure explains a child that ended before its first batch. No batch is
// to blame, so it is not started again.
func (s *shift) startFailure() error {
	if !errors.Is(s.child.err, errCrashed) {
		return s.child.err
	}
	class, state := store.Internal, s.child.cmd.ProcessState
	if state.ExitCode() == cli.ExitUsage {
		class = store.Config
	}
	return store.Errorf(class, "the worker's command ended before it took any work (%s)", state)
}

// exchange moves batches to the child and results to the queue. It returns nil
// when the shift has wound down.
func (s *shift) exchange(ctx context.Context) error {
	ticker := time.NewTicker(lookEvery)
	defer ticker.Stop()
	for winding := s.winding; ; {
		if winding != nil {
			if err := s.feed(ctx); err != nil {
				return err
			}
			s.fetch()
		} else if len(s.fed) == 0 && len(s.doubted) == 0 {
			return nil
		}
		var err error
		select {
		case msg, ok := <-s.fetched:
			if ok {
				err = s.take(ctx, msg)
			} else {
				s.fetched = nil
			}
		case out, ok := <-s.child.outputs:
			if !ok {
				return s.child.err
			}
			err = s.settle(ctx, out)
		case <-s.child.written:
		case <-s.published:
		case <-ticker.C:
			s.probeDoubts()
		case <-winding:
			winding = nil
			cli.Logf("finishing the %d batches in hand", len(s.fed))
		case <-ctx.Done():
			err = context.Cause(ctx)
		}
		if err != nil {
			return err
		}
	}
}

// fetch asks for batches if the child has room for them.
func (s *shift) fetch() {
	if s.fetched != nil || len(s.waiting) > 0 || !s.child.hungry() || s.busyAlone() {
		return
	}
	lines := store.PageSize
	if s.child.start.Events {
		lines = eventLines
	}
	n := min(s.appetite.want(lines, time.Now()), s.MaxBatches-s.leases.count(), maxFetch)
	if n <= 0 {
		return
	}
	// During an outage this fails, and the next tick tries again.
	request, err := s.consumer.Fetch(n, jetstream.FetchMaxWait(fetchWait))
	if err != nil {
		return
	}
	fetched := make(chan jetstream.Msg, n)
	s.fetched = fetched
	go func() {
		defer close(fetched)
		for msg := range request.Messages() {
			fetched <- msg
		}
		if request.Error() != nil {
			time.Sleep(lookEvery)
		}
	}()
}

func (s *shift) take(ctx context.Context, msg jetstream.Msg) error {
	meta, err := msg.Metadata()
	if err != nil {
		return err
	}
	b, err := s.q.getBatch(ctx, s.run.ID, msg)
	if err != nil {
		return err
	}
	if b.text == nil {
		_ = msg.Ack() // or it comes round again
		return nil
	}
	// After an outage, a batch can be delivered to the worker that still has it.
	if t := (&task{batch: b, msg: msg, alone: meta.NumDelivered >= suspectFrom}); s.leases.add(t) {
		s.waiting = append(s.waiting, t)
	}
	return nil
}

// feed hands waiting batches to the child, in order, for as long as they may go.
func (s *shift) feed(ctx context.Context) error {
	for len(s.waiting) > 0 {
		t := s.waiting[0]
		if s.fed[t.tag] != nil || s.busyAlone() || t.alone && len(s.fed) > 0 {
			return nil
		}
		s.waiting = s.waiting[1:]
		if t.alone {
			condemned, err := s.arraign(ctx, t)
			if err != nil {
				return err
			}
			if condemned {
				s.publish(ctx, t)
				continue
			}
		}
		s.fed[t.tag] = t
		s.appetite.begin(t.number, t.lines, time.Now())
		s.child.feed(t.text)
		t.text = nil
	}
	return nil
}

// settle takes a piece of the child's output.
func (s *shift) settle(ctx context.Context, out stream.Batch) error {
	r := s.printing
	if out.Mark == nil {
		return s.q.putLines(ctx, s.run.ID, r, out.Lines)
	}
	s.printing = newResult()
	tag := tagOf(out.Mark)
	switch tag {
	case probeTag:
		s.clearDoubts(ctx)
		return nil
	case "":
		// Stored before any later result, so that the sender cannot finish without it.
		if err := r.finish(0, out.Lines, *out.Mark); err != nil {
			return err
		}
		s.progress.add(r.tally, 0)
		return s.q.putRest(ctx, s.run.ID, r)
	}
	t := s.fed[tag]
	if t == nil {
		return fmt.Errorf("the child printed a mark for a batch that it was not given (%s)", tag)
	}
	if err := r.finish(t.number, out.Lines, *out.Mark); err != nil {
		return err
	}
	delete(s.fed, tag)
	t.result, t.doneAt = r, time.Now()
	s.appetite.finish(t.number, t.doneAt)
	s.crashes = 0
	if doubtful(out) {
		s.doubted = append(s.doubted, t)
	} else {
		s.publish(ctx, t)
	}
	return nil
}

// publish stores a task's result, and only then acknowledges its batch.
func (s *shift) publish(ctx context.Context, t *task) {
	t.result.aside = t.alone || number(t.msg.Headers(), headerParts) > 1
	s.progress.add(t.result.tally, 0)
	s.publishing.Go(func() {
		if err := s.q.putRest(ctx, s.run.ID, t.result); err != nil {
			s.end(err)
			return
		}
		_ = t.msg.Ack() // if it is lost the batch is repeated, and the sender drops the repeat
		s.leases.remove(t)
		nudge(s.published)
	})
}

// release returns the unfinished batches to the queue. If that fails, their
// leases run out instead.
func (s *shift) release(ctx context.Context, crashed bool) {
	if ctx.Err() != nil {
		return
	}
	// The open request must end first, or it would take them straight back.
	var unwanted []jetstream.Msg
	if s.fetched != nil {
		for msg := range s.fetched {
			unwanted = append(unwanted, msg)
		}
	}
	for _, t := range s.fed {
		if t.alone && !crashed {
			s.acquit(ctx, t)
		}
		unwanted = append(unwanted, t.msg)
	}
	for _, t := range s.doubted {
		if t.alone {
			s.acquit(ctx, t)
		}
		unwanted = append(unwanted, t.msg)
	}
	for _, t := range s.waiting {
		unwanted = append(unwanted, t.msg)
	}
	for _, msg := range unwanted {
		_ = msg.Nak()
	}
}
