package queue

import (
	"bytes"
	"context"
	"errors"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"objpipe/internal/cli"
	"objpipe/internal/stream"
)

// A pastRun is a run that a worker has joined.
type pastRun struct {
	id    string
	start stream.Start
}

// Replay prints the stored results of a job's latest pass as one stream. With no
// job named, it takes the one that ran last.
func Replay(ctx context.Context, addr Address, job string, out io.Writer) error {
	q, err := Dial(ctx, addr)
	if err != nil {
		return err
	}
	defer q.Close()
	runs, err := q.lastPass(ctx, job)
	if err != nil {
		return err
	}
	start := runs[0].start
	start.Progress = false
	w := stream.NewWriter(out)
	if err := w.Start(start); err != nil {
		return err
	}
	var replayed progress
	began := time.Now()
	// Newest first. A ledger drops a range that overlaps a finished one, and what a
	// killed run never got to record was cut differently by the run after it.
	for _, r := range runs {
		if err = q.replayRun(ctx, r.id, out, &replayed); err != nil {
			break
		}
	}
	cli.Logf("replayed job %q: %s", start.Job, replayed.describe(time.Since(began)))
	return errors.Join(err, w.End(stream.EndWith(err)))
}

// lastPass returns the runs that make up a job's latest pass, newest first.
func (q *Queue) lastPass(ctx context.Context, job string) ([]pastRun, error) {
	var runs []pastRun
	var jobs []string
	for msg, err := range q.read(ctx, reading{kind: stateStream, subject: q.subject(stateStream, "pin", "*")}) {
		if errors.Is(err, jetstream.ErrStreamNotFound) {
			return nil, cli.Usagef("this NATS server has no queue %s", q.name)
		}
		if err != nil {
			return nil, err
		}
		start, err := decodeStart(msg.Data())
		if err != nil {
			return nil, err
		}
		// Sequence numbers would acknowledge other events in another ledger's spool.
		if start.Events || start.DryRun || start.Job == "" {
			continue
		}
		if !slices.Contains(jobs, start.Job) {
			jobs = append(jobs, start.Job)
		}
		if job == "" || job == start.Job {
			runs = append(runs, pastRun{msg.Subject()[strings.LastIndexByte(msg.Subject(), '.')+1:], *start})
		}
	}
	switch {
	case len(jobs) == 0:
		return nil, cli.Usagef("queue %s has nothing to replay; events, dry runs and lists of keys cannot rebuild a ledger", q.name)
	case len(runs) == 0:
		return nil, cli.Usagef("queue %s has no job %q, only %q", q.name, job, jobs)
	case job == "" && len(jobs) > 1:
		cli.Logf("queue %s has the jobs %q; --job chooses another than the last", q.name, jobs)
	}
	slices.Reverse(runs)
	latest := runs[0].start
	if latest.Ledger == "" {
		return runs[:1], nil // with no ledger to resume from, each run starts over
	}
	return slices.DeleteFunc(runs, func(r pastRun) bool { return !samePass(r.start, latest) }), nil
}

func samePass(a, b stream.Start) bool {
	a.Recorded, b.Recorded = stream.Route{}, stream.Route{} // a pass's first run has none
	return bytes.Equal(encodeStart(a), encodeStart(b))
}

func (q *Queue) replayRun(ctx context.Context, runID string, out io.Writer, replayed *progress) error {
	results := newCollector(out)
	defer results.close()
	for msg, err := range q.read(ctx, reading{kind: resultStream, subject: q.subject(resultStream, runID)}) {
		if err != nil {
			return err
		}
		r, err := results.add(msg.Headers(), msg.Data())
		if err != nil {
			return err
		}
		if r != nil {
			replayed.add(r.tally, 0)
		}
	}
	return nil
}
