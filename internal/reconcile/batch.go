package reconcile

import (
	"cmp"
	"context"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"objpipe/internal/store"
	"objpipe/internal/stream"
)

// A Batch is input lines to settle, and where their outcomes go.
type Batch struct {
	// Lines are reordered and then dropped by the work.
	Lines []stream.Line
	// Range is set if Lines are the whole listing of it, in order.
	Range *store.Range
	// Fresh means that the listing was made just now, so its values can be believed.
	Fresh bool
	// Events means that the keys have just changed, perhaps only in their metadata.
	Events bool
	// Typed means that a person may have written the keys.
	Typed  bool
	Filter *stream.Filter

	// Verbose asks for a report on every key, not only failures and differences.
	Verbose bool
	// Report takes the lines to print. It is called on the batch's own goroutine.
	Report func(stream.Line)
	// Dispatched is called, perhaps often, once the batch has no more work to
	// hand out, so that a slow object does not keep the next batch waiting.
	Dispatched func()

	Tally stream.Tally
	// Unfinished is set if the run stopped before every line was settled.
	Unfinished bool
}

// An Outcome is what became of one key.
type Outcome struct {
	Key    string
	Result stream.Result
	// Bytes is the size of what was copied.
	Bytes int64
	// Absent means that neither side has the key, or that it is tombstoned.
	Absent bool
	Err    error

	rounds     int
	difference *stream.Report
	// How a comparison was decided.
	byChecksum, byContent, byHeaders bool
}

var hostname = sync.OnceValue(func() string {
	name, _ := os.Hostname() // a report is still of use without it
	return name
})

// Line is the report on the outcome.
func (o Outcome) Line() stream.Line {
	line := stream.Line{Object: store.Object{Key: o.Key}, Report: &stream.Report{Result: o.Result}}
	switch {
	case o.Err != nil:
		line.Report = &stream.Report{
			Class: store.ClassOf(o.Err), Error: o.Err.Error(),
			Attempts: store.AttemptsOf(o.Err) + max(o.rounds-1, 0), Host: hostname(),
		}
	case o.difference != nil:
		line.Report = o.difference
	case o.Absent && o.Result == stream.Skipped:
		line.Report.Result = stream.Absent
	}
	return line
}

// A task is one key on its way to an Outcome.
type task struct {
	Outcome
	// done is false for a task that the run stopped short of.
	done bool

	// What the batch's listings showed; nil where they lack the key or tell nothing.
	src, dst             *store.Info
	srcAbsent, dstAbsent bool
	// extra means that the key came from the destination's listing, not the input.
	extra bool
	// input is the report that the input line carried, if any.
	input *stream.Report

	// slow marks a large object.
	slow bool
	// acted is set from a write or delete until the source has been looked at
	// again. basis is the source's state behind it, nil for "gone", as of readAt.
	acted  bool
	basis  *store.Info
	readAt time.Time
	// created means that the key would be absent had this task not written it.
	created bool
	// refusedETag is the destination's ETag on which a conditional write failed.
	refusedETag string
}

func (t *task) found() stream.Diff {
	if t.input == nil {
		return ""
	}
	return t.input.Diff
}

// nested runs work on loose keys whose outcomes belong to b.
func (b *Batch) nested(crew *Crew, keys []stream.Line, work func(*Batch) error) error {
	inner := &Batch{Lines: keys, Filter: b.Filter, Verbose: b.Verbose, Report: b.Report, Dispatched: func() {}}
	err := work(inner)
	b.Tally.Add(inner.Tally)
	b.Unfinished = b.Unfinished || inner.Unfinished
	return cmp.Or(err, context.Cause(crew.stopped))
}

// recordSettled gives the lines that listings settled the same outcome.
func (b *Batch) recordSettled(crew *Crew, lines []int, outcome Outcome) {
	crew.succeed(len(lines))
	t := task{Outcome: outcome, done: true}
	for _, i := range lines {
		t.Key = b.Lines[i].Key
		b.record(&t)
	}
}

func (b *Batch) recordAll(tasks []*task) {
	for _, t := range tasks {
		b.record(t)
	}
}

// record counts and reports a task.
func (b *Batch) record(t *task) {
	if class := store.ClassOf(t.Err); !t.done || class.JobLevel() || class == store.Canceled {
		b.Unfinished = true
		return
	}
	if t.extra && t.Err == nil && t.difference == nil && (t.Result == stream.Skipped || t.Result == stream.Equal) {
		return // nobody asked about this key, and there is nothing to say
	}
	b.count(&t.Outcome)
	fromLedger := t.input != nil && t.input.Job != ""
	if t.Err != nil || t.difference != nil || b.Verbose || fromLedger {
		line := t.Line()
		if fromLedger {
			line.Report.Job = t.input.Job
		}
		b.Report(line)
	}
}

func (b *Batch) count(o *Outcome) {
	tally := &b.Tally
	switch {
	case o.Err != nil:
		tally.Failed++
		return
	case o.difference != nil:
		tally.Differ++
	case o.Result == stream.Equal:
		tally.Equal++
	case o.Result == stream.Copied:
		tally.Copied++
		tally.CopiedBytes += o.Bytes
	case o.Result == stream.Deleted:
		tally.Deleted++
	case o.Result == stream.Kept:
		tally.Kept++
	default:
		tally.Skipped++
	}
	if o.byChecksum {
		tally.ByChecksum++
	}
	if o.byContent {
		tally.ByContent++
	}
	if o.byHeaders {
		tally.ByHeaders++
	}
}

// A Meter counts work as it happens, ahead of the tallies. A nil Meter counts nothing.
type Meter struct {
	Objects, Bytes, Failed atomic.Int64
	// Unknown counts typed keys that neither side has.
	Unknown atomic.Int64
}

func (m *Meter) addBytes(n int64) {
	if m != nil {
		m.Bytes.Add(n)
	}
}
