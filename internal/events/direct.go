package events

import (
	"context"
	"errors"
	"slices"

	"objpipe/internal/ledger"
	"objpipe/internal/store"
	"objpipe/internal/stream"
)

// maxBatch is the most keys under one mark. A mark waits for its slowest key.
const maxBatch = 1000

// Direct is the Sink of a run without a spool: an event is safe once its line is
// written. Requests that arrive during a write share the next batch.
type Direct struct {
	out      *stream.Writer
	logf     func(format string, args ...any)
	requests chan directRequest
	stopped  chan struct{}
}

type directRequest struct {
	events  []ledger.Event
	written chan error
}

// NewDirect returns a sink that prints to out while its Run lasts.
func NewDirect(out *stream.Writer, logf func(format string, args ...any)) *Direct {
	return &Direct{out: out, logf: logf, requests: make(chan directRequest), stopped: make(chan struct{})}
}

// Append returns when the events' lines are written.
func (d *Direct) Append(ctx context.Context, events ...ledger.Event) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout/3)
	defer cancel()
	request := directRequest{events, make(chan error, 1)}
	select {
	case d.requests <- request:
	case <-d.stopped:
		return errors.New("the output is closed")
	case <-ctx.Done():
		return errStalled
	}
	select {
	case err := <-request.written:
		return err
	case <-ctx.Done():
		return errStalled
	}
}

var errStalled = errors.New("the next stage is not reading; with --state, events wait on disk instead")

// KeepUnreadable logs the beginning of the body, as there is nowhere else to put it.
func (d *Direct) KeepUnreadable(_ context.Context, reason string, body []byte) error {
	d.logf("not understood (%s): %.2000s", reason, body)
	return nil
}

// Run prints batches until a write fails or ctx ends; then the error is ctx's cause.
func (d *Direct) Run(ctx context.Context) error {
	defer close(d.stopped)
	for seq := int64(0); ; {
		var first directRequest
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case first = <-d.requests:
		}
		requests, lines := d.gather(first)
		var err error
		for batch := range slices.Chunk(lines, maxBatch) {
			mark := stream.Mark{Seq: &stream.Seq{After: seq, Upto: seq + int64(len(batch))}}
			if err = d.out.Batch(batch, &mark); err != nil {
				break
			}
			seq = mark.Seq.Upto
		}
		for _, request := range requests {
			request.written <- err
		}
		if err != nil {
			return err
		}
	}
}

// gather adds to a request those that are already waiting, and merges repeats.
func (d *Direct) gather(request directRequest) (requests []directRequest, lines []stream.Line) {
	seen := map[string]bool{}
	for {
		requests = append(requests, request)
		for _, e := range request.events {
			if !seen[e.Key] {
				seen[e.Key] = true
				lines = append(lines, keyLine(e.Key))
			}
		}
		if len(lines) >= maxBatch {
			return requests, lines
		}
		select {
		case request = <-d.requests:
		default:
			return requests, lines
		}
	}
}

func keyLine(key string) stream.Line { return stream.Line{Object: store.Object{Key: key}} }
