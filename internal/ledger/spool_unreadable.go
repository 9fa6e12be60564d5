package ledger

import (
	"context"
	"time"
)

// The latest keptBodies are kept, each up to keptBytes.
const (
	keptBodies = 200
	keptBytes  = 16 << 10
)

// An Unreadable is a request body that the listener could not understand.
type Unreadable struct {
	At     time.Time
	Reason string
	// Size is the length of the whole body, of which Body is the beginning.
	Size int
	Body []byte
}

// KeepUnreadable counts a body that could not be understood, and keeps it for
// "errsink unreadable". It is on disk when the call returns nil.
func (s *Spool) KeepUnreadable(ctx context.Context, reason string, body []byte) error {
	return s.l.update(ctx, func(t *tx) {
		var id int64
		t.query(`UPDATE ledger SET unreadable = unreadable + 1 RETURNING unreadable`).into(&id)
		t.exec(`INSERT INTO unreadable VALUES (?, ?, ?, ?, coalesce(?, x''))`, id, t.now, clip(reason), len(body), body[:min(len(body), keptBytes)])
		t.exec(`DELETE FROM unreadable WHERE id <= ?`, id-keptBodies)
	})
}

// Unreadables returns the kept bodies, oldest first.
func (l *Ledger) Unreadables(ctx context.Context) (found []Unreadable, err error) {
	err = l.view(ctx, func(t *tx) {
		var u Unreadable
		var at int64
		for range t.query(`SELECT at, reason, size, body FROM unreadable ORDER BY id`).each(&at, &u.Reason, &u.Size, &u.Body) {
			u.At = timeOf(at)
			found = append(found, u)
		}
	})
	return found, err
}
