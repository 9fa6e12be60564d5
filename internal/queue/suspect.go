package queue

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strconv"

	"objpipe/internal/cli"
	"objpipe/internal/store"
	"objpipe/internal/stream"
)

// A count of deliveries cannot show that a batch kills workers: it also grows for
// the batches beside it, and with every outage. So it only makes a suspect, which
// then runs alone in its child. A strike is stored before each such run, as a
// dead worker can report nothing, and is taken back if the worker lives to hand
// the batch back.
const (
	suspectFrom = 3 // deliveries
	maxStrikes  = 2
)

func (s *shift) busyAlone() bool {
	for _, t := range s.fed {
		return t.alone // then it is the only one
	}
	return false
}

// arraign stores a strike against a suspect that is about to run or, if it has
// had them all, makes its result one of failures.
func (s *shift) arraign(ctx context.Context, t *task) (condemned bool, err error) {
	msg, err := s.q.last(ctx, s.q.aside(s.run.ID, t.number, "strikes"))
	if err != nil {
		return false, err
	}
	if msg != nil {
		if t.strikes, err = strconv.Atoi(string(msg.Data)); err != nil {
			return false, fmt.Errorf("the queue holds a damaged record: %w", err)
		}
	}
	if t.strikes < maxStrikes {
		return false, s.putStrikes(ctx, t, t.strikes+1)
	}
	cli.Logf("a batch of %d keys keeps killing workers; reporting its keys as failures", t.lines)
	t.result, err = condemn(s.run, t.batch)
	return true, err
}

// acquit takes back the strike that arraign stored.
func (s *shift) acquit(ctx context.Context, t *task) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	_ = s.putStrikes(ctx, t, t.strikes) // at worst the batch fails, and the next run tries it again
}

func (s *shift) putStrikes(ctx context.Context, t *task, n int) error {
	return s.q.publish(ctx, s.q.aside(s.run.ID, t.number, "strikes"), nil, []byte(strconv.Itoa(n)))
}

// condemn returns a result in which every key of the batch has failed.
func condemn(r run, b batch) (*result, error) {
	in := stream.NewReader(bytes.NewReader(slices.Concat(r.Start, []byte("\n"), b.text)))
	if _, err := in.Start(); err != nil {
		return nil, err
	}
	failure := stream.Report{
		Class: store.Internal, Attempts: maxStrikes, Host: hostname(),
		Error: "workers keep dying on the batch that holds this key; look in their logs for a crash or a lack of memory",
	}
	var lines []stream.Line
	for {
		next, err := in.Next()
		if err != nil {
			return nil, err
		}
		for _, line := range next.Lines {
			report := failure
			if line.Report != nil {
				report.Job = line.Report.Job
			}
			lines = append(lines, stream.Line{Object: line.Object, Listed: line.Listed, Report: &report})
		}
		if mark := next.Mark; mark != nil {
			if mark.Listed == 0 && mark.Tally == (stream.Tally{}) { // no stage has seen it
				mark.Listed = len(lines)
			}
			mark.Failed += int64(max(len(lines), 1)) // an empty range is unfinished too
			failed := newResult()
			return failed, failed.finish(b.number, lines, *mark)
		}
	}
}
