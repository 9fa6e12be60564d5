package queue

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"objpipe/internal/cli"
	"objpipe/internal/stream"
)

// A run is one sender's use of the queue. Its ID is in the subject of all that
// it sends and gets back, so no run can see another's batches or results.
type run struct {
	ID    string        `json:"id"`
	Host  string        `json:"host"`
	Phase phase         `json:"phase"`
	Lease time.Duration `json:"lease_ns"`
	// Stage, if set, is the only kind of stage that may pin the route.
	Stage string `json:"stage,omitempty"`
	// Start is the line that opens each child's input.
	Start json.RawMessage `json:"start"`

	revision uint64
}

type phase string

const (
	phaseOpen     phase = "open"
	phaseDraining phase = "draining" // finish what is in hand, and take no more
	phaseClosed   phase = "closed"
)

// aliveTimeout is how long a sender has to say that it still owns its queue. One
// that was killed has no subscription, which the server reports at once.
const aliveTimeout = 5 * time.Second

// currentRun returns the latest run, or the zero run if there has been none.
func (q *Queue) currentRun(ctx context.Context) (r run, err error) {
	msg, err := q.last(ctx, q.subject(stateStream, "run"))
	if msg == nil || err != nil {
		return r, err
	}
	r.revision = msg.Sequence
	if err := json.Unmarshal(msg.Data, &r); err != nil {
		return r, fmt.Errorf("the queue's run record is damaged: %w", err)
	}
	return r, nil
}

// swap stores a state subject's value unless the subject has moved on from
// revision, where 0 stands for no value. The caller reads it back to see who
// won, as a retry can lose to its own first attempt.
func (q *Queue) swap(ctx context.Context, subject string, revision uint64, value []byte) error {
	err := q.publish(ctx, subject, nil, value, jetstream.WithExpectLastSequencePerSubject(revision))
	if api, ok := errors.AsType[*jetstream.APIError](err); ok &&
		(api.ErrorCode == jetstream.JSErrCodeStreamWrongLastSequence || api.ErrorCode == jetstream.JSErrCodeStreamWrongLastSequenceConstant) {
		return nil
	}
	return err
}

// putRun replaces the record at r's revision, and returns the one that then stands.
func (q *Queue) putRun(ctx context.Context, r run) (run, error) {
	value, err := json.Marshal(r)
	if err != nil {
		return r, err
	}
	if err := q.swap(ctx, q.subject(stateStream, "run"), r.revision, value); err != nil {
		return r, err
	}
	return q.currentRun(ctx)
}

// claim makes r the current run, unless another sender is alive. One that was
// only cut off stops when it sees the new record.
func (q *Queue) claim(ctx context.Context, r run) (run, error) {
	current, err := q.currentRun(ctx)
	for err == nil && current.ID != r.ID {
		if current.ID != "" && current.Phase != phaseClosed && q.alive(ctx, current) {
			return r, cli.Usagef("queue %s is in use by a sender on %s; wait for it, or give this job a queue of its own", q.name, current.Host)
		}
		r.revision = current.revision
		current, err = q.putRun(ctx, r)
	}
	return current, err
}

// alive reports whether the run's sender answers.
func (q *Queue) alive(ctx context.Context, r run) bool {
	ctx, cancel := context.WithTimeout(ctx, aliveTimeout)
	defer cancel()
	_, err := q.conn.RequestWithContext(ctx, q.subject("alive", r.ID), nil)
	return err == nil
}

// wake tells whoever waits that the state has changed.
func (q *Queue) wake() {
	_ = q.conn.Publish(q.subject("wake"), nil) // they also poll
}

// poll calls look at once, on every wake and every pollEvery, until it is done.
func (q *Queue) poll(ctx context.Context, look func() (done bool, err error)) error {
	woken := make(chan struct{}, 1)
	sub, err := q.conn.Subscribe(q.subject("wake"), func(*nats.Msg) { nudge(woken) })
	if err != nil {
		return q.closedError()
	}
	defer func() { _ = sub.Unsubscribe() }()
	for {
		if done, err := look(); done || err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-woken:
		case <-time.After(pollEvery):
		}
	}
}

// nudge leaves a signal in a channel of capacity 1.
func nudge(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// pinned returns the start of the first child that joined the run, or nil.
func (q *Queue) pinned(ctx context.Context, runID string) (*stream.Start, error) {
	msg, err := q.last(ctx, q.subject(stateStream, "pin", runID))
	if msg == nil || err != nil {
		return nil, err
	}
	return decodeStart(msg.Data)
}

// pin offers a child's start as the run's. It fails with a Config error if the
// ledger, the sender or an earlier worker has settled on something else.
func (q *Queue) pin(ctx context.Context, r run, offer stream.Start) error {
	input, err := decodeStart(r.Start)
	if err != nil {
		return err
	}
	if _, err := input.Through(offer.Route); err != nil {
		return err
	}
	if r.Stage != "" && offer.Route.Verifies() != (r.Stage == stream.StageVerify) {
		return cli.Usagef("the sender asks for a %s stage, and this worker would %s", r.Stage, offer.Route)
	}
	if err := q.swap(ctx, q.subject(stateStream, "pin", r.ID), 0, encodeStart(offer)); err != nil {
		return err
	}
	q.wake()
	pin, err := q.pinned(ctx, r.ID)
	switch {
	case err != nil:
		return err
	case pin == nil:
		return errors.New("the queue was deleted")
	case pin.Route != offer.Route || pin.Src != offer.Src || pin.DryRun != offer.DryRun:
		return cli.Usagef("this run is pinned to %q, and this worker would do %q; give every worker the same command", describe(*pin), describe(offer))
	}
	return nil
}

func describe(s stream.Start) string {
	text := s.Route.String()
	if s.Src != "" {
		text += ", from " + s.Src
	}
	if s.DryRun {
		text += ", as a dry run"
	}
	return text
}

func encodeStart(s stream.Start) []byte {
	var text bytes.Buffer
	_ = stream.NewWriter(&text).Start(s) // a start always encodes
	return text.Bytes()
}

func decodeStart(line []byte) (*stream.Start, error) {
	start, err := stream.NewReader(bytes.NewReader(line)).Start()
	if err == nil && start == nil {
		err = errors.New("the queue holds a damaged start line")
	}
	return start, err
}
