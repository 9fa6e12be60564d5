package ledger

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"objpipe/internal/store"
	"objpipe/internal/stream"
)

const (
	// A sink shows that it is alive this often.
	beatEvery = 5 * time.Second
	// Throughput is kept for sampleSlots periods of SampleEvery.
	SampleEvery = 5 * time.Second
	sampleSlots = 360
)

// A sink enters one stream in the ledger.
type sink struct {
	l     *Ledger
	opts  RecordOptions
	start stream.Start
	kind  Kind
	host  string
	// job is 0 if the stream is only read: a dry run, or one that has been superseded.
	job, pass, run, began int64

	// unframed input has no marks to wait for.
	unframed bool
	open     batch // the lines since the last mark
	queue    []*batch
	queued   int // marks and lines in queue
	// untilCoarsen is how many more unfinished ranges may be added before the job's rows are bounded again.
	untilCoarsen int
	result       Result
}

// newSink notes the start of a run.
func (l *Ledger) newSink(start stream.Start, opts RecordOptions) (*sink, error) {
	s := &sink{l: l, opts: opts, start: start, unframed: start.V == 0, untilCoarsen: maxUnfinished}
	s.host, _ = os.Hostname() // without it, liveness rests on the heartbeat alone
	s.result.DryRun = start.DryRun
	if err := start.CheckRoute(); err != nil {
		return nil, err
	}
	s.classify()
	return s, l.update(context.Background(), func(t *tx) {
		t.exec(`INSERT INTO names (name, starts) VALUES (?, 1) ON CONFLICT DO UPDATE SET starts = starts + 1`, start.Job)
		var identity string
		s.run, identity = l.history(t, start.Job)
		if l.issued(start) && start.Ledger != identity {
			s.supersede(t, "was reset")
		} else if !start.DryRun {
			s.begin(t)
		}
	})
}

// classify decides which job the stream belongs to.
func (s *sink) classify() {
	start := &s.start
	bare := start.Route.Stage == ""
	switch {
	case start.Events && s.l.issued(*start) && !bare:
		s.kind = Events
	case start.Events || start.Job == "":
		if start.Events && start.Ledger != "" {
			s.opts.Note("no event will be acknowledged: that takes a cpobj in the pipe, and the same ledger for evtail --state and errsink")
		}
		s.kind = Loose
		*start = stream.Start{Job: "keys: " + cmp.Or(start.Src, "no source") + ", " + start.Route.String(), Src: start.Src, Route: start.Route, DryRun: start.DryRun}
	case bare:
		// Under the job's own name, a later copy would take these ranges for done.
		s.kind = Listed
		start.Job, start.Ledger, start.Pass = "listing: "+start.Job, "", 0
	default:
		s.kind = Listed
	}
	s.result.Job, s.result.Kind = start.Job, s.kind
}

func (s *sink) begin(t *tx) {
	j := t.jobFor(s.start, s.kind)
	if s.checkRoute(t, j); s.kind == Events {
		t.checkSoleFollower(s.start)
	}
	if j.id == 0 {
		t.insertJob(j)
	}
	if t.err != nil || s.kind == Listed && !s.joinPass(t, j) {
		return
	}
	s.job, s.pass, s.began = j.id, j.pass, t.now
	j.route, j.failure, j.runBegan = s.start.Route, stream.End{}, t.now
	s.showAlive(t, j)
	t.saveJob(j)
}

func (s *sink) checkRoute(t *tx, j *job) {
	start := s.start
	start.Recorded = j.recorded()
	t.fail(start.CheckRoute())
}

// joinPass moves the job to the stream's pass, and reports false if that is over.
func (s *sink) joinPass(t *tx, j *job) bool {
	start := s.start
	current := j.pass
	if start.Pass != 0 && !s.l.issued(start) {
		s.opts.Note(fmt.Sprintf("this run was planned from another ledger, and %s adopts it; unless you are rebuilding a ledger, give --state and errsink the same file", s.l.path))
		// Two ledgers' pass numbers do not compare.
		if current = 0; j.adoptedFrom == start.Ledger {
			current = j.adoptedPass
		}
	}
	switch {
	case start.Pass == 0:
		t.beginPass(j, j.pass+1)
	case start.Pass < current:
		s.supersede(t, "has a newer pass")
		return false
	case start.Pass > current:
		t.beginPass(j, max(start.Pass, j.pass+1))
		if !s.l.issued(start) {
			j.adoptedFrom, j.adoptedPass = start.Ledger, start.Pass
		}
	}
	return true
}

// supersede stops recording. A listing may as well run to its end, but a
// follower would wait for acknowledgements for ever.
func (s *sink) supersede(t *tx, why string) {
	s.job = 0
	s.result.superseded = fmt.Errorf("job %q %s since this run began, so its marks are ignored; run the pipeline again", s.start.Job, why)
	if s.kind == Listed {
		s.opts.Note(s.result.superseded.Error())
	} else {
		t.fail(s.result.superseded)
	}
}

func (s *sink) showAlive(t *tx, j *job) {
	j.host, j.pid, j.updated = s.host, os.Getpid(), t.now
}

// add queues a batch for the next commit.
func (s *sink) add(in stream.Batch) {
	for _, line := range in.Lines {
		s.open.take(line, max(s.opts.Cap, stream.MaxBatch))
	}
	if in.Mark != nil {
		s.open.close(in.Mark, s.start.Route)
	}
	if in.Mark != nil || s.unframed {
		s.enqueue()
	}
}

func (s *sink) enqueue() {
	b := new(s.open)
	s.open = batch{}
	s.result.troubled = s.result.troubled || !b.Clean()
	if b.mark != nil && b.mark.Short {
		s.result.Short++
	}
	s.queue = append(s.queue, b)
	s.queued += 1 + len(b.failures) + len(b.successes)
}

// commit enters the queued batches, and then calls also, in one transaction.
func (s *sink) commit(also func(*tx, *job)) error {
	queue := s.queue
	s.queue, s.queued = nil, 0
	var err error
	if s.job != 0 {
		err = s.l.update(context.Background(), func(t *tx) {
			j := t.job(`id = ?`, s.job)
			switch {
			case t.err != nil:
			case j == nil:
				s.supersede(t, "was reset")
			case j.pass != s.pass:
				s.supersede(t, "has a newer pass")
			default:
				s.checkRoute(t, j)
				s.enter(t, j, queue)
				s.showAlive(t, j)
				also(t, j)
				t.saveJob(j)
			}
		})
	}
	if s.job == 0 {
		for _, b := range queue {
			s.result.count(b)
		}
	}
	return err
}

func (s *sink) enter(t *tx, j *job, queue []*batch) {
	before := s.result
	failures := t.failuresOf(j, s.opts.Cap)
	for _, b := range queue {
		counted := true
		switch {
		case s.kind == Loose:
			t.recordRetries(s.start, s.began, b)
			j.counts.add(b.counts)
			j.counts.add(t.failuresOf(j, s.opts.Cap).amend(b))
		case s.kind == Events:
			if counted = b.mark != nil && b.mark.Seq != nil && t.settle(j.src, b); counted {
				j.counts.add(counts{Listed: b.Listed, Bytes: b.Bytes, Tally: b.Tally})
			}
		case b.mark == nil || b.mark.Range == nil:
			if j.completed == 0 {
				failures.amend(b)
			}
		default:
			if counted = t.recordRange(j, b, s.run, failures); counted && (!b.Clean() || b.mark.Short) {
				s.untilCoarsen--
			}
		}
		if counted {
			s.result.count(b)
		} else if b.mark != nil && !b.mark.Short && (b.mark.Seq == nil || b.mark.Seq.After != b.mark.Seq.Upto) {
			s.result.Dropped++
		}
		if counted && b.mark != nil {
			j.route, j.pinned = s.start.Route, true
		}
	}
	if s.untilCoarsen <= 0 {
		s.untilCoarsen = max(maxUnfinished, t.coarsen(j, s.run)/4)
	}
	if objects := s.result.Objects - before.Objects; objects > 0 {
		t.exec(`INSERT INTO samples VALUES (?, ?, ?, ?) ON CONFLICT DO UPDATE SET objects = objects + excluded.objects, bytes = bytes + excluded.bytes`,
			slotOf(t.now), j.id, objects, s.result.CopiedBytes-before.CopiedBytes)
	}
}

func slotOf(micros int64) int64 { return micros / SampleEvery.Microseconds() }

// flush commits the queued batches.
func (s *sink) flush() error { return s.commit(func(*tx, *job) {}) }

// beat commits, and does the upkeep that need not happen with every commit.
func (s *sink) beat() error {
	return s.commit(func(t *tx, j *job) {
		if s.kind == Listed {
			t.updateShare(j, 5*maxUnfinished)
		}
		t.exec(`DELETE FROM samples WHERE slot < ?`, slotOf(t.now)-sampleSlots)
		t.shrink()
	})
}

// finish commits the rest of a stream that ended with cause, which is nil for a whole one.
func (s *sink) finish(cause error) error {
	s.enqueue()
	var roomy bool
	err := s.commit(func(t *tx, j *job) {
		if s.kind == Listed {
			t.coarsen(j, s.run)
			t.updateShare(j, noLimit)
			s.result.Pass, s.result.Complete, s.result.covered = j.pass, j.completed != 0, j.share == 1
		}
		j.pid, j.failure = 0, endOf(cause)
		t.exec(`DELETE FROM samples WHERE slot < ?`, slotOf(t.now)-sampleSlots)
		roomy = t.shrink()
	})
	for err == nil && roomy {
		err = s.l.update(context.Background(), func(t *tx) { roomy = t.shrink() })
	}
	return err
}

// endOf returns the job-level error to record for a stream that ended with cause.
func endOf(cause error) stream.End {
	end := stream.EndWith(cause)
	if upstream, ok := errors.AsType[*stream.UpstreamError](cause); ok {
		end = stream.End{Error: upstream.End.Error, Class: cmp.Or(upstream.End.Class, store.Internal)}
	} else if errors.Is(cause, stream.ErrCutShort) {
		end.Class = store.Canceled
	}
	end.Error = clip(end.Error)
	return end
}
