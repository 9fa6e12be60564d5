package queue

import (
	"context"
	"errors"
	"iter"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"objpipe/internal/cli"
)

// A kind is one of a queue's three JetStream streams.
type kind string

const (
	workStream   kind = "work"   // batches, until a worker acknowledges them
	resultStream kind = "result" // results, until the sender needs their room
	stateStream  kind = "state"  // the last value of each subject
)

const (
	// DefaultHistory and MinHistory are sizes of the results stream, in bytes.
	DefaultHistory = 128 << 20
	MinHistory     = 2 << 20
	// maxStateRecords only ever pushes out the pins of runs long past.
	maxStateRecords = 100_000
	readAheadBytes  = 8 << 20
	// A reader that hears nothing for this long starts afresh from its place.
	readerPatience = 10 * time.Second
)

func (q *Queue) streamName(k kind) string { return "objpipe_" + q.name + "_" + string(k) }

func (q *Queue) streamConfig(k kind, o SendOptions) jetstream.StreamConfig {
	config := jetstream.StreamConfig{
		Name: q.streamName(k), Subjects: []string{q.subject(k, ">")},
		Storage: jetstream.FileStorage, Replicas: max(o.Replicas, 1),
	}
	switch k {
	case workStream:
		config.Retention = jetstream.WorkQueuePolicy
	case resultStream:
		// When it is full, workers wait. Only the sender knows what may go.
		config.Discard, config.MaxBytes = jetstream.DiscardNew, DefaultHistory
		if o.History > 0 {
			config.MaxBytes = o.History
		}
	case stateStream:
		config.MaxMsgsPerSubject, config.MaxMsgs = 1, maxStateRecords
	}
	return config
}

// ensure creates a stream if it is missing and, with update, applies the options
// that were given to one that is there.
func (q *Queue) ensure(ctx context.Context, k kind, o SendOptions, update bool) error {
	want := q.streamConfig(k, o)
	err := q.retry(ctx, func(ctx context.Context) error {
		s, err := q.js.Stream(ctx, want.Name)
		if errors.Is(err, jetstream.ErrStreamNotFound) {
			_, err = q.js.CreateStream(ctx, want)
			return err
		}
		if err != nil {
			return err
		}
		have := s.CachedInfo().Config
		next := have
		if o.Replicas > 0 {
			next.Replicas = o.Replicas
		}
		if o.History > 0 && k == resultStream {
			next.MaxBytes = o.History
		}
		if update && (next.Replicas != have.Replicas || next.MaxBytes != have.MaxBytes) {
			if next.Replicas > 1 && q.conn.ConnectedClusterName() == "" {
				return cli.Usagef("--replicas %d needs a NATS cluster", next.Replicas) // an update would not say so
			}
			_, err = q.js.UpdateStream(ctx, next)
		}
		return err
	})
	if api, ok := errors.AsType[*jetstream.APIError](err); ok {
		return cli.Usagef("NATS refuses the stream %s: %s; check --replicas and --history against what the server allows", want.Name, api.Description)
	}
	return err
}

// on calls a stream, and retries as retry does.
func (q *Queue) on(ctx context.Context, k kind, call func(context.Context, jetstream.Stream) error) error {
	return q.retry(ctx, func(ctx context.Context) error {
		if s, ok := q.streams.Load(k); ok {
			return call(ctx, s.(jetstream.Stream))
		}
		s, err := q.js.Stream(ctx, q.streamName(k))
		if err != nil {
			return err
		}
		q.streams.Store(k, s)
		return call(ctx, s)
	})
}

func (q *Queue) info(ctx context.Context, k kind) (info *jetstream.StreamInfo, err error) {
	err = q.on(ctx, k, func(ctx context.Context, s jetstream.Stream) (err error) {
		info, err = s.Info(ctx)
		return err
	})
	return info, err
}

func (q *Queue) purge(ctx context.Context, k kind, options ...jetstream.StreamPurgeOpt) error {
	return q.on(ctx, k, func(ctx context.Context, s jetstream.Stream) error { return s.Purge(ctx, options...) })
}

// publish stores a message, whose header it completes with the format version.
func (q *Queue) publish(ctx context.Context, subject string, header nats.Header, data []byte, options ...jetstream.PublishOpt) error {
	if header == nil {
		header = nats.Header{}
	}
	setNumber(header, headerVersion, Version)
	return q.retry(ctx, func(ctx context.Context) error {
		_, err := q.js.PublishMsg(ctx, &nats.Msg{Subject: subject, Header: header, Data: data}, options...)
		return err
	})
}

// last returns a state subject's value, or nil if it has none. The streams allow
// no direct gets, so the leader answers and the value is never stale.
func (q *Queue) last(ctx context.Context, subject string) (msg *jetstream.RawStreamMsg, err error) {
	err = q.on(ctx, stateStream, func(ctx context.Context, s jetstream.Stream) (err error) {
		msg, err = s.GetLastMsgForSubject(ctx, subject)
		return err
	})
	if errors.Is(err, jetstream.ErrMsgNotFound) || errors.Is(err, jetstream.ErrStreamNotFound) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	return msg, checkVersion(msg.Header)
}

// A stored message is one that was read in order from a stream.
type stored struct {
	jetstream.Msg
	seq uint64
}

// A reading is a place in a stream, and how far to go from there.
type reading struct {
	kind    kind
	subject string
	after   uint64
	follow  bool // wait for more at the end
}

// read yields each message once and in order, across outages.
func (q *Queue) read(ctx context.Context, r reading) iter.Seq2[stored, error] {
	return func(yield func(stored, error) bool) {
		for {
			var consumer jetstream.Consumer
			err := q.retry(ctx, func(ctx context.Context) (err error) {
				consumer, err = q.js.OrderedConsumer(ctx, q.streamName(r.kind), jetstream.OrderedConsumerConfig{
					FilterSubjects: []string{r.subject}, DeliverPolicy: jetstream.DeliverByStartSequencePolicy,
					OptStartSeq: r.after + 1, InactiveThreshold: readerPatience, MaxResetAttempts: 1,
				})
				return err
			})
			if err != nil {
				yield(stored{}, err)
				return
			}
			if info := consumer.CachedInfo(); !r.follow && info.NumPending == 0 {
				return
			}
			if !r.drain(ctx, consumer, yield) {
				return
			}
			if err := sleep(ctx, 10*time.Millisecond); err != nil {
				yield(stored{}, err)
				return
			}
		}
	}
}

// drain reads from one consumer, and reports whether another should take over.
func (r *reading) drain(ctx context.Context, consumer jetstream.Consumer, yield func(stored, error) bool) bool {
	messages, err := consumer.Messages(jetstream.PullMaxBytes(readAheadBytes))
	if err != nil {
		return true
	}
	defer messages.Stop()
	for {
		patience, cancel := context.WithTimeout(ctx, readerPatience)
		msg, err := messages.Next(jetstream.NextContext(patience))
		cancel()
		if err != nil {
			return true
		}
		meta, err := msg.Metadata()
		if err != nil {
			return true
		}
		r.after = meta.Sequence.Stream
		if !yield(stored{msg, r.after}, checkVersion(msg.Headers())) || !r.follow && meta.NumPending == 0 {
			return false
		}
	}
}

// trimResults drops the oldest results, none beyond seq read, until a quarter of
// the stream is free.
func (q *Queue) trimResults(ctx context.Context, read uint64) (limit int64, err error) {
	for {
		info, err := q.info(ctx, resultStream)
		if err != nil {
			return 0, err
		}
		state, limit := info.State, info.Config.MaxBytes
		if limit <= 0 || int64(state.Bytes) <= limit/4*3 || state.FirstSeq > read {
			return limit, nil
		}
		keepFrom := state.FirstSeq + (read-state.FirstSeq)/8 + 1
		if err := q.purge(ctx, resultStream, jetstream.WithPurgeSequence(keepFrom)); err != nil {
			return 0, err
		}
	}
}

func (q *Queue) consumer(ctx context.Context, runID string) (consumer jetstream.Consumer, err error) {
	err = q.retry(ctx, func(ctx context.Context) (err error) {
		consumer, err = q.js.Consumer(ctx, q.streamName(workStream), runID)
		return err
	})
	return consumer, err
}
