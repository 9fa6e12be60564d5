package ledger

import (
	"encoding/json"
	"fmt"
	"strings"

	"objpipe/internal/store"
	"objpipe/internal/stream"
)

// A Kind is where a job's keys come from.
type Kind string

// The kinds of job.
const (
	Listed Kind = "listed" // a listing, whose marks cover key ranges
	Events Kind = "events" // the spool
	Loose  Kind = "loose"  // anything else; such a job is never complete
)

// job is a row of the jobs table.
type job struct {
	id     int64
	name   string
	kind   Kind
	src    string
	filter string
	scope  store.Range
	// route is that of the latest run until a mark pins it.
	route  stream.Route
	pinned bool

	pass int64
	// adoptedFrom and adoptedPass say which pass of which other ledger this pass is.
	adoptedFrom string
	adoptedPass int64
	// counts is the sum over the job's ranges, if it has any.
	counts counts
	// share estimates the part of the scope that has been tried; 1 means all of it.
	share float64
	// lastTotal is the number of objects in the latest earlier pass that saw them all.
	lastTotal int64

	failure stream.End
	host    string
	pid     int

	passBegan, runBegan, updated, completed int64
}

// jobs returns the jobs that match an SQL condition.
func (t *tx) jobs(where string, args ...any) (found []*job) {
	var j job
	for range t.query(`SELECT id, name, kind, src, filter, after, upto, stage, dst, strip, pinned, pass, adopted_from, adopted_pass,
		counts, share, last_total, error, error_class, host, pid, pass_began, run_began, updated, completed
		FROM jobs WHERE `+where+` ORDER BY name`, args...).each(
		&j.id, &j.name, &j.kind, &j.src, &j.filter, &j.scope.After, &j.scope.Upto, &j.route.Stage, &j.route.Dst, &j.route.Strip,
		&j.pinned, &j.pass, &j.adoptedFrom, &j.adoptedPass, jsonOf(&j.counts), &j.share, &j.lastTotal,
		&j.failure.Error, &j.failure.Class, &j.host, &j.pid, &j.passBegan, &j.runBegan, &j.updated, &j.completed) {
		found = append(found, new(j))
	}
	return found
}

// job returns the first job that matches, or nil.
func (t *tx) job(where string, args ...any) *job {
	if found := t.jobs(where, args...); len(found) > 0 {
		return found[0]
	}
	return nil
}

func (t *tx) saveJob(j *job) {
	t.exec(`UPDATE jobs SET stage = ?, dst = ?, strip = ?, pinned = ?, pass = ?, adopted_from = ?, adopted_pass = ?, counts = ?, share = ?,
		last_total = ?, error = ?, error_class = ?, host = ?, pid = ?, pass_began = ?, run_began = ?, updated = ?, completed = ? WHERE id = ?`,
		j.route.Stage, j.route.Dst, j.route.Strip, j.pinned, j.pass, j.adoptedFrom, j.adoptedPass, jsonOf(&j.counts), j.share,
		j.lastTotal, j.failure.Error, string(j.failure.Class), j.host, j.pid, j.passBegan, j.runBegan, j.updated, j.completed, j.id)
}

// jobFor returns the job that start names, with id 0 if the ledger has none yet.
// It fails if the name belongs to another job.
func (t *tx) jobFor(start stream.Start, kind Kind) *job {
	start.Filter.Since, start.Filter.Before = start.Filter.Since.UTC(), start.Filter.Before.UTC()
	filter, err := json.Marshal(start.Filter)
	t.fail(err)
	want := &job{name: start.Job, kind: kind, src: start.Src, filter: string(filter), scope: start.Scope}
	have := t.job(`name = ?`, start.Job)
	if have == nil {
		return want
	}
	differs := func(what string, have, want any) {
		if have != want {
			t.fail(store.Errorf(store.Config, "the ledger has job %q with the %s %v, not %v; to start a separate job, pass --job NAME to the first stage",
				start.Job, what, have, want))
		}
	}
	differs("source", have.src, want.src)
	differs("kind", have.kind, want.kind)
	differs("filter", have.filter, want.filter)
	differs("range", spellRange(have.scope), spellRange(want.scope))
	return have
}

func (t *tx) insertJob(j *job) {
	t.query(`INSERT INTO jobs (name, kind, src, filter, after, upto) VALUES (?, ?, ?, ?, ?, ?) RETURNING id`,
		j.name, string(j.kind), j.src, j.filter, []byte(j.scope.After), []byte(j.scope.Upto)).into(&j.id)
}

func spellRange(r store.Range) string {
	if r.Upto == "" {
		return fmt.Sprintf("(%q, end]", r.After)
	}
	return fmt.Sprintf("(%q, %q]", r.After, r.Upto)
}

// recorded returns the route that every run of the job must take, if there is one yet.
func (j *job) recorded() stream.Route {
	if j.pinned {
		return j.route
	}
	return stream.Route{}
}

// beginPass forgets the job's ranges. Its stored failures stay until their keys are listed again.
func (t *tx) beginPass(j *job, pass int64) {
	if j.share == 1 {
		j.lastTotal = j.counts.Listed
	}
	t.exec(`DELETE FROM ranges WHERE job = ?`, j.id)
	j.pass, j.passBegan, j.completed, j.counts, j.share = pass, t.now, 0, counts{}, 0
	j.adoptedFrom, j.adoptedPass = "", 0
}

// history returns how often errsink has seen a start of the job, and the text
// for Start.Ledger. That changes with each reset, which sets old runs apart.
func (l *Ledger) history(t *tx, name string) (starts int64, identity string) {
	var resets int64
	t.query(`SELECT starts, resets FROM names WHERE name = ?`, name).into(&starts, &resets)
	return starts, fmt.Sprintf("%s.%d", l.id, resets)
}

// issued reports whether start was planned from this ledger.
func (l *Ledger) issued(start stream.Start) bool { return strings.HasPrefix(start.Ledger, l.id+".") }
