package ledger

import (
	"cmp"
	"context"

	"objpipe/internal/store"
	"objpipe/internal/stream"
)

// A PassMode says when a run starts over.
type PassMode int

// The modes of --pass.
const (
	PassAuto   PassMode = iota // finish the pass; if it is complete, start another
	PassNew                    // start another pass in any case
	PassFinish                 // never start another pass
)

// A Plan is what a producer has to do.
type Plan struct {
	// Start is the line to print, with Ledger, Pass and Recorded filled in.
	Start stream.Start
	// Todo is the ranges to list: those never tried, then those with failures.
	Todo []store.Range
	// NewPass means that a complete job is being run again.
	NewPass bool

	starts int64
}

// Plan says what is left of the job that start describes; an empty Job is named
// after its source. It fails with a Config error if the name belongs to another
// source, filter or scope. A new job or pass exists only once errsink has read
// the start, so a dry run or a refused pipeline costs no progress.
func (l *Ledger) Plan(ctx context.Context, start stream.Start, mode PassMode) (plan Plan, err error) {
	start.Job = cmp.Or(start.Job, start.Src)
	err = l.update(ctx, func(t *tx) {
		j := t.jobFor(start, Listed)
		plan = l.planFor(t, start, j)
		if j.id == 0 || mode == PassNew || mode == PassAuto && j.completed != 0 {
			plan.Start.Pass++
			plan.Todo, plan.NewPass = []store.Range{j.scope}, j.completed != 0
			return
		}
		t.coarsen(j, anyRun)
		spans := t.spans(j, noLimit)
		plan.Todo = append(gaps(j.scope, spans), unfinished(spans)...)
	})
	return plan, err
}

func (l *Ledger) planFor(t *tx, start stream.Start, j *job) Plan {
	plan := Plan{Start: start}
	plan.starts, plan.Start.Ledger = l.history(t, j.name)
	plan.Start.Pass, plan.Start.Recorded = j.pass, j.recorded()
	return plan
}

// Heard reports whether an errsink on this ledger has read a start of the job
// since the plan was made.
func (l *Ledger) Heard(ctx context.Context, plan Plan) (bool, error) {
	var starts int64
	err := l.view(ctx, func(t *tx) { starts, _ = l.history(t, plan.Start.Job) })
	return starts > plan.starts, err
}
