package queue

import (
	"context"
	"crypto/rand"
	"errors"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"objpipe/internal/store"
)

var errLost = store.Errorf(store.Unavailable, "NATS has lost data of the queue; run the same command again, and consider --replicas")

// claim takes the queue for a new run.
func (s *sender) claim(ctx context.Context) (err error) {
	forChild := s.start
	forChild.Progress = true
	r := run{ID: rand.Text(), Host: hostname(), Phase: phaseOpen, Lease: s.Lease, Stage: s.Stage, Start: encodeStart(forChild)}
	if _, err := s.q.conn.Subscribe(s.q.subject("alive", r.ID), func(m *nats.Msg) { _ = m.Respond(nil) }); err != nil {
		return s.q.closedError()
	}
	if err := s.q.ensure(ctx, stateStream, s.SendOptions, false); err != nil {
		return err
	}
	s.run, err = s.q.claim(ctx, r)
	return err
}

// prepare clears away what earlier runs left unfinished, and opens this one's
// work to the fleet. Their results stay, for replay.
func (s *sender) prepare(ctx context.Context) error {
	q := s.q
	for _, k := range []kind{stateStream, resultStream, workStream} {
		if err := q.ensure(ctx, k, s.SendOptions, true); err != nil {
			return err
		}
	}
	if err := q.purge(ctx, stateStream, jetstream.WithPurgeSubject(q.subject(stateStream, "aside", ">"))); err != nil {
		return err
	}
	err := q.on(ctx, workStream, func(ctx context.Context, work jetstream.Stream) error {
		names := work.ConsumerNames(ctx)
		for name := range names.Name() {
			if err := work.DeleteConsumer(ctx, name); err != nil && !errors.Is(err, jetstream.ErrConsumerNotFound) {
				return err
			}
		}
		if err := errors.Join(names.Err(), work.Purge(ctx)); err != nil {
			return err
		}
		_, err := work.CreateOrUpdateConsumer(ctx, jetstream.ConsumerConfig{
			Durable: s.run.ID, FilterSubject: q.subject(workStream, s.run.ID),
			AckPolicy: jetstream.AckExplicitPolicy, AckWait: s.Lease, MaxAckPending: -1, MaxWaiting: 1 << 16,
		})
		return err
	})
	if err != nil {
		return err
	}
	q.wake()
	info, err := q.info(ctx, resultStream)
	if err != nil {
		return err
	}
	s.cursor = info.State.LastSeq
	return s.trim(ctx)
}

// leave closes the run. It may fail: the next sender clears up too.
func (s *sender) leave() {
	ctx, cancel := context.WithTimeout(context.Background(), 2*pollEvery)
	defer cancel()
	if s.enter(ctx, phaseClosed) != nil {
		return
	}
	_ = s.q.js.DeleteConsumer(ctx, s.q.streamName(workStream), s.run.ID)
	_ = s.q.purge(ctx, workStream, jetstream.WithPurgeSubject(s.q.subject(workStream, s.run.ID)))
}

func (s *sender) enter(ctx context.Context, p phase) error {
	s.run.Phase = p
	current, err := s.q.putRun(ctx, s.run)
	if current.ID == s.run.ID {
		s.run = current
	}
	s.q.wake()
	return err
}

// check ends a run that would otherwise wait for ever: one that has lost its
// queue or its batches, or has drained.
func (s *sender) check(ctx, signal context.Context) error {
	sent := len(s.publishing) == 0
	current, err := s.q.currentRun(ctx)
	if err != nil {
		return err
	}
	if current.ID != s.run.ID && current.ID != "" {
		return store.Errorf(store.Canceled, "a sender on %s took over queue %s while this one did not answer", current.Host, s.q.name)
	}
	// A result is stored before its batch is acknowledged, so look in this order.
	var work *jetstream.ConsumerInfo
	var results *jetstream.StreamInfo
	consumer, err := s.q.consumer(ctx, s.run.ID)
	if err == nil {
		work = consumer.CachedInfo()
		results, err = s.q.info(ctx, resultStream)
	}
	gone := errors.Is(err, jetstream.ErrConsumerNotFound) || errors.Is(err, jetstream.ErrStreamNotFound)
	if err != nil && !gone {
		return err
	}
	quiet := !gone && work.NumAckPending == 0 && results.State.LastSeq <= s.cursor
	if quiet && s.run.Phase == phaseDraining {
		return context.Cause(signal)
	}
	if gone || quiet && sent && work.NumPending == 0 && len(s.open) > 0 {
		if s.suspicion++; s.suspicion == lostAfter {
			return errLost
		}
		return nil
	}
	s.allowed = min(s.Depth, work.NumAckPending+max(s.answered, minBacklog))
	s.suspicion, s.answered = 0, 0
	return s.trim(ctx)
}
