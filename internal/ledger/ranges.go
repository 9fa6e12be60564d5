package ledger

import (
	"cmp"
	"slices"

	"objpipe/internal/store"
)

const (
	// maxUnfinished is how many unfinished ranges coarsen leaves to a job.
	maxUnfinished = 4096
	anyRun        = 0
	noLimit       = -1
)

// A span is a row of the ranges table. A job's spans never overlap, and no two
// clean ones touch.
type span struct {
	store.Range
	clean bool
	// run and listedAt tell a repeated mark from one that lists the keys anew.
	run, listedAt int64
	counts        counts
}

func (s *span) overlaps(r store.Range) bool { return !s.Intersect(r).Empty() }

// precedes reports whether next begins where s ends.
func (s *span) precedes(next *span) bool { return s.Upto != "" && s.Upto == next.After }

// absorb extends s over the span that follows it.
func (s *span) absorb(next *span) {
	s.Upto, s.listedAt = next.Upto, max(s.listedAt, next.listedAt)
	s.counts.add(next.counts)
}

func (t *tx) selectSpans(where string, args ...any) (found []*span) {
	var s span
	for range t.query(`SELECT after, upto, clean, run, listed_at, counts FROM ranges WHERE job = ?1 `+where, args...).
		each(&s.After, &s.Upto, &s.clean, &s.run, &s.listedAt, jsonOf(&s.counts)) {
		found = append(found, new(s))
	}
	return found
}

// spans returns the job's first spans in key order.
func (t *tx) spans(j *job, limit int) []*span {
	return t.selectSpans(`ORDER BY after LIMIT ?2`, j.id, limit)
}

// spansAround returns the spans that begin in r or at its bounds, and the one before them.
func (t *tx) spansAround(j *job, r store.Range) []*span {
	const from = `AND after >= coalesce((SELECT max(after) FROM ranges WHERE job = ?1 AND after < ?2), ?2) `
	if r.Upto == "" {
		return t.selectSpans(from+`ORDER BY after`, j.id, []byte(r.After))
	}
	return t.selectSpans(from+`AND after <= ?3 ORDER BY after`, j.id, []byte(r.After), []byte(r.Upto))
}

func (t *tx) saveSpan(j *job, s *span) {
	t.exec(`REPLACE INTO ranges VALUES (?, ?, ?, ?, ?, ?, ?)`, j.id, []byte(s.After), []byte(s.Upto), s.clean, s.run, s.listedAt, jsonOf(&s.counts))
}

func (t *tx) deleteSpan(j *job, s *span) {
	t.exec(`DELETE FROM ranges WHERE job = ? AND after = ?`, j.id, []byte(s.After))
}

// yieldsTo reports whether a mark that overlaps s may take its place.
func (s *span) yieldsTo(mark *span) bool {
	return !s.clean && (s.run != mark.run || mark.listedAt > s.listedAt || mark.listedAt == s.listedAt && mark.Range == s.Range)
}

// recordRange enters a batch that a range mark closed, and reports whether it counted.
func (t *tx) recordRange(j *job, b *batch, run int64, failures *failureStore) bool {
	mark := &span{Range: *b.mark.Range, clean: b.Clean() && !b.mark.Short, run: run, listedAt: micros(b.mark.At)}
	if mark.Intersect(j.scope) != mark.Range {
		return false
	}
	around := t.spansAround(j, mark.Range)
	for _, s := range around {
		// A short batch left keys out, so it cannot replace what is known of them.
		if s.overlaps(mark.Range) && (b.mark.Short || !s.yieldsTo(mark)) {
			if b.mark.Short && !s.clean {
				failures.amend(b)
			}
			return false
		}
	}

	mark.counts.add(b.counts)
	if b.mark.Short {
		mark.counts.add(failures.amend(b))
	} else {
		mark.counts.add(failures.replace(mark.Range, b.failures))
	}
	j.counts.add(mark.counts)

	for _, s := range around {
		switch {
		case s.overlaps(*b.mark.Range):
			// Tallies cannot be split, so what the mark leaves of s counts as untried again.
			t.deleteSpan(j, s)
			j.counts.subtract(s.counts)
			j.share = min(j.share, almostAll)
		case s.clean && mark.clean && s.precedes(mark):
			s.absorb(mark)
			mark = s
		case s.clean && mark.clean && mark.precedes(s):
			t.deleteSpan(j, s)
			mark.absorb(s)
		}
	}
	t.saveSpan(j, mark)
	if mark.clean && mark.Range == j.scope {
		j.completed, j.share = t.now, 1
		failures.replace(store.Range{}, nil)
	}
	return true
}

// gaps returns the parts of scope that no span covers.
func gaps(scope store.Range, spans []*span) (found []store.Range) {
	for _, s := range spans {
		if s.After > scope.After {
			found = append(found, store.Range{After: scope.After, Upto: s.After})
		}
		if s.Upto == scope.Upto {
			return found
		}
		scope.After = s.Upto
	}
	return append(found, scope)
}

// unfinished returns the stretches that were tried and are not clean.
func unfinished(spans []*span) (found []store.Range) {
	for i, s := range spans {
		switch {
		case s.clean:
		case i > 0 && !spans[i-1].clean && spans[i-1].precedes(s):
			found[len(found)-1].Upto = s.Upto
		default:
			found = append(found, s.Range)
		}
	}
	return found
}

// coarsen bounds the job's rows by joining the unfinished spans that lie closest
// together, along with the clean span between them, which will be listed again.
// A run joins only its own spans: it may be about to replace the others, and would
// not list what lies between them. coarsen returns how many rows the job had.
func (t *tx) coarsen(j *job, run int64) (rows int) {
	spans := t.spans(j, noLimit)
	joinable := func(i int) bool {
		return i < len(spans) && !spans[i].clean && (run == anyRun || spans[i].run == run)
	}
	type bridge struct {
		from, to int
		cost     int64
	}
	var bridges []bridge
	excess := -maxUnfinished
	for i, s := range spans {
		if !joinable(i) {
			continue
		}
		excess++
		switch {
		case i+1 == len(spans) || !s.precedes(spans[i+1]):
		case joinable(i + 1):
			bridges = append(bridges, bridge{i, i + 1, 0})
		case spans[i+1].clean && joinable(i+2) && spans[i+1].precedes(spans[i+2]):
			bridges = append(bridges, bridge{i, i + 2, spans[i+1].counts.Listed})
		}
	}
	slices.SortStableFunc(bridges, func(a, b bridge) int { return cmp.Compare(a.cost, b.cost) })
	bridges = bridges[:min(max(excess, 0), len(bridges))]
	// From the last to the first, so that a chain of bridges ends up in its first span.
	slices.SortFunc(bridges, func(a, b bridge) int { return cmp.Compare(b.from, a.from) })
	for i, b := range bridges {
		for _, s := range spans[b.from+1 : b.to+1] {
			spans[b.from].absorb(s)
			t.deleteSpan(j, s)
		}
		if i+1 == len(bridges) || bridges[i+1].to != b.from {
			t.saveSpan(j, spans[b.from])
		}
	}
	return len(spans)
}
