package ledger

import (
	"context"
	"time"

	"objpipe/internal/stream"
)

// A key that failed waits firstBackoff, and twice as long after each further failure.
const (
	firstBackoff = time.Second
	maxBackoff   = 5 * time.Minute
)

// settle applies a Seq mark, and reports whether any key was still waiting for
// it. A key with a newer event is due again whatever became of it. A failed key
// backs off or is parked. The others are done, unless the batch may have lost
// lines or failures on the way: then they back off too.
func (t *tx) settle(src string, b *batch) bool {
	const handedOut = ` source = ?1 AND state = 1 AND turn > ?2 AND turn <= ?3`
	const backOff = `state = 2, turn = ?4 + min(?5 << min(tries, 20), ?6), tries = tries + 1`
	id := t.source(src).id
	args := func(more ...any) []any { return append([]any{id, b.mark.Seq.After, b.mark.Seq.Upto}, more...) }
	backoffArgs := func(more ...any) []any {
		return append(args(t.now, firstBackoff.Microseconds(), maxBackoff.Microseconds()), more...)
	}
	doubtful := b.mark.Short || len(b.Unstored) > 0

	var settled, left int64
	for _, line := range b.failures {
		var again int64
		key, class := []byte(line.Key), classOf(line.Report)
		switch {
		case !t.query(`SELECT again FROM events WHERE`+handedOut+` AND key = ?4`, args(key)...).into(&again):
			doubtful = true // it cannot be told which key failed
			continue
		case again != 0:
			t.exec(`UPDATE events SET state = 0, turn = again, again = 0 WHERE source = ? AND key = ?`, id, key)
		case line.Report.Class.Permanent():
			left += t.exec(`UPDATE events SET state = 3, turn = ?, class = ?, report = ? WHERE source = ? AND key = ?`, t.now, class, detail(line), id, key)
		default:
			t.exec(`UPDATE events SET `+backOff+`, class = ?7, report = ?8 WHERE source = ?1 AND key = ?9`, backoffArgs(class, detail(line), key)...)
		}
		settled++
	}
	settled += t.exec(`UPDATE events SET state = 0, turn = again, since = iif(?4, since, again), again = 0, tries = 0 WHERE again != 0 AND`+handedOut, args(doubtful)...)
	if doubtful {
		settled += t.exec(`UPDATE events SET `+backOff+`, class = ?7 WHERE`+handedOut, backoffArgs(unreportedFailure)...)
	} else {
		done := t.exec(`DELETE FROM events WHERE`+handedOut, args()...)
		settled, left = settled+done, left+done
	}
	t.addPending(id, -left)
	return settled > 0
}

// dropParked forgets a parked key that a run has applied, unless it was parked after the run began.
func (t *tx) dropParked(src, key string, began int64) {
	t.exec(`DELETE FROM events WHERE source = ? AND key = ? AND state = 3 AND turn <= ?`, t.source(src).id, []byte(key), began)
}

func (t *tx) updateParked(src string, line stream.Line) bool {
	return t.exec(`UPDATE events SET turn = ?, class = ?, report = ? WHERE source = ? AND key = ? AND state = 3`,
		t.now, classOf(line.Report), detail(line), t.source(src).id, []byte(line.Key)) > 0
}

// Revive makes the selected parked and backing-off events due at once, and returns their number.
func (l *Ledger) Revive(ctx context.Context, sel Selection) (revived int64, err error) {
	err = l.update(ctx, func(t *tx) {
		const revive = `UPDATE events SET state = 0, turn = since, tries = 0 WHERE source = ?1 AND state = ?2 AND ?3 IN ('', class)`
		for _, j := range t.selectJobs(sel.Job) {
			if j.kind == Events {
				id := t.source(j.src).id
				parked := t.exec(revive, id, 3, sel.Class)
				t.addPending(id, parked)
				revived += parked + t.exec(revive, id, 2, sel.Class)
			}
		}
	})
	return revived, err
}
