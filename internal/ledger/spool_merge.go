package ledger

// Merging a key into the events table dirties a page of its own, and writing
// those pages is most of a commit's cost. So a burst is only appended to the
// inbox, and merged in bulk: by the follower as it needs keys, or in the next lull.

import (
	"context"
	"encoding/hex"
	"time"
)

const (
	// burst is the least number of calls in a group that goes to the inbox.
	burst     = 4
	lullAfter = 100 * time.Millisecond
	// mergeStep is about how many keys one transaction takes from the inbox.
	mergeStep = 2048
	// mergePause leaves the lock to others between two steps.
	mergePause = 5 * time.Millisecond
)

// An arrival is the keys of one source that one commit accepted.
type arrival struct {
	source, at, n int64
	keys          string // from hexList
}

// hexList spells keys as a JSON array, so that one statement can take them all.
func hexList(keys []string) string {
	list := []byte{'['}
	for i, key := range keys {
		if i > 0 {
			list = append(list, ',')
		}
		list = append(hex.AppendEncode(append(list, '"'), []byte(key)), '"')
	}
	return string(append(list, ']'))
}

// merge makes the keys wait, and returns how many were not pending before.
// States are numbers in SQL, as the partial index demands; schema.sql names them.
func (t *tx) merge(a arrival) (added int64) {
	added = t.exec(`INSERT OR IGNORE INTO events (source, key, state, turn, since) SELECT ?1, unhex(value), 0, ?2, ?2 FROM json_each(?3)`, a.source, a.at, a.keys)
	if added == a.n {
		return added
	}
	// The unary plus keeps SQLite from scanning the state instead of looking up the keys.
	const named = ` AND source = ?1 AND key IN (SELECT unhex(value) FROM json_each(?3))`
	t.exec(`UPDATE events SET again = iif(state = 1, ?2, 0), turn = iif(state = 1, turn, since), state = iif(state = 1, 1, 0)
		WHERE +state IN (1, 2) AND again = 0`+named, a.source, a.at, a.keys)
	return added + t.exec(`UPDATE events SET state = 0, turn = ?2, since = ?2, tries = 0 WHERE +state = 3`+named, a.source, a.at, a.keys)
}

// mergeInbox merges the oldest of a source's arrivals, and reports whether there were any.
func (t *tx) mergeInbox(source int64) bool {
	var taken, added, id int64
	a := arrival{source: source}
	for range t.query(`SELECT id, at, n, keys FROM inbox WHERE source = ? ORDER BY id`, source).each(&id, &a.at, &a.n, &a.keys) {
		added += t.merge(a)
		if taken += a.n; taken >= mergeStep {
			break
		}
	}
	if taken > 0 {
		t.exec(`DELETE FROM inbox WHERE source = ? AND id <= ?`, source, id)
		t.addPending(source, added-taken)
	}
	return taken > 0
}

// mergeInLull does one step. After an error, such as a closed ledger, the rest is left to the followers.
func (s *Spool) mergeInLull() {
	var merged bool
	err := s.l.update(context.Background(), func(t *tx) {
		var source int64
		merged = t.query(`SELECT source FROM inbox ORDER BY id`).into(&source) && t.mergeInbox(source)
	})
	if err == nil && merged {
		s.lull.Reset(mergePause)
	}
}
