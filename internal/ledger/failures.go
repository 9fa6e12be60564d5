package ledger

import (
	"cmp"
	"strings"

	"objpipe/internal/store"
	"objpipe/internal/stream"
)

const (
	// DefaultCap is how many failures are stored for a job.
	DefaultCap = 1000
	maxMessage = 2048
)

// A failureStore is one job's stored failures within one transaction.
type failureStore struct {
	t           *tx
	job         int64
	stored, cap int64
}

func (t *tx) failuresOf(j *job, limit int) *failureStore {
	f := &failureStore{t: t, job: j.id, cap: int64(limit)}
	t.query(`SELECT coalesce(sum(n), 0) FROM stored WHERE job = ?`, j.id).into(&f.stored)
	return f
}

// failuresIn returns the SQL condition for a job's failures in r.
func failuresIn(job int64, r store.Range) (where string, args []any) {
	if r.Upto == "" {
		return `job = ? AND key > ?`, []any{job, []byte(r.After)}
	}
	return `job = ? AND key > ? AND key <= ?`, []any{job, []byte(r.After), []byte(r.Upto)}
}

// replace makes lines the only failures in r. It returns those that it could not store.
func (f *failureStore) replace(r store.Range, lines []stream.Line) (unstored counts) {
	firstSeen := map[string]int64{}
	if f.stored > 0 {
		where, args := failuresIn(f.job, r)
		var key string
		var first int64
		for range f.t.query(`DELETE FROM failures WHERE `+where+` RETURNING key, first`, args...).each(&key, &first) {
			firstSeen[key] = first
			f.stored--
		}
	}
	for _, line := range lines {
		// Outside r, another range's mark would take the row for its own.
		if !r.Contains(line.Key) || !f.insert(line, cmp.Or(firstSeen[line.Key], f.t.now)) {
			unstored.addUnstored(classOf(line.Report), 1)
		}
	}
	return unstored
}

// amend applies a batch's reports key by key. It returns the failures that it could not store.
func (f *failureStore) amend(b *batch) (unstored counts) {
	for _, line := range b.successes {
		f.drop(line)
	}
	for _, line := range b.failures {
		if !f.update(line) && !f.insert(line, f.t.now) {
			unstored.addUnstored(classOf(line.Report), 1)
		}
	}
	return unstored
}

func (f *failureStore) insert(line stream.Line, first int64) bool {
	if f.stored >= f.cap {
		return false
	}
	added := f.t.exec(`INSERT INTO failures VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING`,
		f.job, []byte(line.Key), classOf(line.Report), first, f.t.now, detail(line))
	f.stored += added
	return added > 0
}

// update renews a stored failure. A difference whose repair failed keeps its kind, which the next repair needs.
func (f *failureStore) update(line stream.Line) bool {
	return f.stored > 0 && f.t.exec(`UPDATE failures SET class = ?, last = ?,
		report = json_patch(json_object('diff', coalesce(report ->> 'diff', '')), ?) WHERE job = ? AND key = ?`,
		classOf(line.Report), f.t.now, detail(line), f.job, []byte(line.Key)) > 0
}

// drop forgets the failure of a key that has succeeded. An extra key that was kept is still extra.
func (f *failureStore) drop(line stream.Line) {
	if f.stored > 0 {
		f.stored -= f.t.exec(`DELETE FROM failures WHERE job = ? AND key = ? AND NOT (? AND class = ?)`,
			f.job, []byte(line.Key), line.Report.Result == stream.Kept, string(stream.Extra))
	}
}

// detail is the part of a report that is stored.
func detail(line stream.Line) asJSON[stream.Report] {
	r := *line.Report
	r.Job, r.Source, r.First, r.Last = "", "", timeOf(0), timeOf(0)
	r.Error = clip(r.Error)
	return jsonOf(&r)
}

func clip(message string) string {
	if len(message) <= maxMessage {
		return message
	}
	return strings.ToValidUTF8(message[:maxMessage], "") + "…"
}

// recordRetries passes the reports on keys that came from "errsink errors" to
// the jobs that they name, and takes from b the failures that those jobs hold.
// Work on another source or destination says nothing about a job.
func (t *tx) recordRetries(start stream.Start, began int64, b *batch) {
	type owner struct {
		*job
		failures *failureStore
	}
	owners := map[string]*owner{"": nil}
	ownerOf := func(line stream.Line) *owner {
		name := line.Report.Job
		if _, known := owners[name]; !known {
			owners[name] = nil
			if j := t.job(`name = ? AND src = ? AND dst = ? AND strip = ?`, name, cmp.Or(start.Src, line.Report.Source), start.Route.Dst, start.Route.Strip); j != nil {
				owners[name] = &owner{j, t.failuresOf(j, 0)}
			}
		}
		return owners[name]
	}
	for _, line := range b.successes {
		switch o := ownerOf(line); {
		case o == nil:
		case o.kind == Events:
			t.dropParked(o.src, line.Key, began)
		default:
			o.failures.drop(line)
		}
	}
	rest := b.failures[:0]
	for _, line := range b.failures {
		if o := ownerOf(line); o == nil || !o.failures.update(line) && (o.kind != Events || !t.updateParked(o.src, line)) {
			rest = append(rest, line)
		}
	}
	b.failures = rest
}
