package ledger

import (
	"context"
	"iter"

	"objpipe/internal/store"
	"objpipe/internal/stream"
)

// A Selection narrows a command to one job or class. Empty fields select all.
type Selection struct {
	Job, Class string
}

// selectJobs returns the named job, or all for "". An unknown name is a Config error.
func (t *tx) selectJobs(name string) []*job {
	if name == "" {
		return append(t.jobs(`true`), t.unfollowed()...)
	}
	found := t.jobs(`name = ?`, name)
	for _, j := range t.unfollowed() {
		if j.name == name {
			found = append(found, j)
		}
	}
	if len(found) == 0 {
		t.fail(store.Errorf(store.Config, "the ledger has no job %q; errsink status lists the names", name))
	}
	return found
}

// unfollowed returns stand-ins, with id 0, for the missing jobs of sources that have events.
func (t *tx) unfollowed() (found []*job) {
	var src string
	for range t.query(`SELECT src FROM sources WHERE (pending > 0 OR EXISTS (SELECT 1 FROM events WHERE source = sources.id))
		AND src NOT IN (SELECT src FROM jobs WHERE kind = ?) ORDER BY src`, string(Events)).each(&src) {
		found = append(found, &job{name: FollowJob(src), kind: Events, src: src})
	}
	return found
}

// Failures yields pages of the stored failures, differences and parked events,
// by job and key. It holds no transaction open between pages.
func (l *Ledger) Failures(ctx context.Context, sel Selection) iter.Seq2[[]stream.Line, error] {
	return func(yield func([]stream.Line, error) bool) {
		var jobs []*job
		err := l.view(ctx, func(t *tx) { jobs = t.selectJobs(sel.Job) })
		for after := ""; err == nil && len(jobs) > 0; {
			var page []stream.Line
			err = l.view(ctx, func(t *tx) { page = t.failurePage(jobs[0], sel.Class, after, store.PageSize) })
			if err != nil || len(page) == 0 {
				jobs, after = jobs[1:], ""
				continue
			}
			if after = page[len(page)-1].Key; !yield(page, nil) {
				return
			}
			err = context.Cause(ctx)
		}
		if err != nil {
			yield(nil, err)
		}
	}
}

func (t *tx) failurePage(j *job, class, after string, limit int) (page []stream.Line) {
	from, owner := `SELECT key, first, last, report FROM failures WHERE job = ?1`, any(j.id)
	if j.kind == Events {
		from, owner = `SELECT key, since, turn, report FROM events WHERE source = (SELECT id FROM sources WHERE src = ?1) AND +state = 3`, j.src
	}
	var key string
	var first, last int64
	var r stream.Report
	for range t.query(from+` AND ?2 IN ('', class) AND key > ?3 ORDER BY key LIMIT ?4`, owner, class, []byte(after), limit).each(&key, &first, &last, jsonOf(&r)) {
		r.Job, r.Source, r.First, r.Last = j.name, j.src, timeOf(first), timeOf(last)
		page = append(page, stream.Line{Object: store.Object{Key: key}, Report: new(r)})
	}
	return page
}

// Clear drops the stored failures and the job-level error of the named job, or
// of all for "", and returns how many failures that was. A range that had
// failures stays unfinished and goes on counting them.
func (l *Ledger) Clear(ctx context.Context, name string) (dropped int64, err error) {
	err = l.update(ctx, func(t *tx) {
		for _, j := range t.selectJobs(name) {
			if j.kind == Loose {
				j.counts.Unstored = nil
			}
			for _, s := range t.spans(j, noLimit) {
				var class string
				var n int64
				where, args := failuresIn(j.id, s.Range)
				for range t.query(`SELECT class, count(*) FROM failures WHERE `+where+` GROUP BY class`, args...).each(&class, &n) {
					s.counts.addUnstored(class, n)
					j.counts.addUnstored(class, n)
				}
				if n > 0 {
					t.saveSpan(j, s)
				}
			}
			dropped += t.exec(`DELETE FROM failures WHERE job = ?`, j.id)
			j.failure = stream.End{}
			t.saveJob(j)
		}
		t.shrink()
	})
	return dropped, err
}

// Reset forgets the named job, or all for "", and returns how many jobs that
// was. The marks of runs that were planned before it are ignored.
func (l *Ledger) Reset(ctx context.Context, name string) (forgotten int64, err error) {
	err = l.update(ctx, func(t *tx) {
		for _, j := range t.selectJobs(name) {
			if j.id == 0 {
				continue
			}
			for _, table := range []string{"ranges", "failures", "stored", "samples"} {
				t.exec(`DELETE FROM `+table+` WHERE job = ?`, j.id)
			}
			forgotten += t.exec(`DELETE FROM jobs WHERE id = ?`, j.id)
			t.exec(`INSERT INTO names (name, resets) VALUES (?, 1) ON CONFLICT DO UPDATE SET resets = resets + 1`, j.name)
		}
		t.shrink()
	})
	return forgotten, err
}
