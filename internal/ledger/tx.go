package ledger

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"fmt"
	"iter"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/mattn/go-sqlite3"
	"github.com/segmentio/encoding/json"
)

const lockTimeout = time.Minute

// A conn is one SQLite connection with its prepared statements.
type conn struct {
	mu       sync.Mutex
	sql      *sql.Conn
	prepared map[string]*sql.Stmt
}

func newConn(db *sql.DB) (*conn, error) {
	c := &conn{prepared: map[string]*sql.Stmt{}}
	err := whileBusy(context.Background(), func() (err error) {
		c.sql, err = db.Conn(context.Background())
		return err
	})
	if err != nil {
		return nil, err
	}
	return c, nil
}

func (c *conn) close() error {
	if c == nil {
		return nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, stmt := range c.prepared {
		stmt.Close()
	}
	clear(c.prepared)
	return c.sql.Close()
}

func (c *conn) run(script string) error {
	_, err := c.sql.ExecContext(context.Background(), script)
	return err
}

// transact commits what do does, unless it fails. ctx only ends the wait for the lock.
func (c *conn) transact(ctx context.Context, begin string, do func(*tx)) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	t := &tx{conn: c}
	err := whileBusy(ctx, func() error {
		t.err = nil
		t.exec(begin)
		return t.err
	})
	if err != nil {
		return err
	}
	t.now = time.Now().UnixMicro()
	do(t)
	if t.exec("COMMIT"); t.err != nil {
		_ = c.run("ROLLBACK") // fails only where SQLite has rolled back already
	}
	return t.err
}

// whileBusy repeats try while another process holds the lock. SQLite's own
// handler soon sleeps 100 ms at a time, and so starves beside a busy listener.
func whileBusy(ctx context.Context, try func() error) error {
	began := time.Now()
	for {
		err := try()
		waited := time.Since(began)
		if codeOf(err) != sqlite3.ErrBusy || waited > lockTimeout {
			return err
		}
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		time.Sleep(rand.N(time.Millisecond + min(waited/100, 20*time.Millisecond)))
	}
}

// A tx is a transaction. Its first error sticks: later calls do nothing and
// find nothing, and the transaction is rolled back.
type tx struct {
	conn *conn
	now  int64 // Unix microseconds
	err  error
}

func (t *tx) fail(err error) {
	if t.err == nil {
		t.err = err
	}
}

func (t *tx) prepare(query string) *sql.Stmt {
	stmt := t.conn.prepared[query]
	if stmt == nil && t.err == nil {
		if stmt, t.err = t.conn.sql.PrepareContext(context.Background(), query); t.err == nil {
			t.conn.prepared[query] = stmt
		}
	}
	return stmt
}

// exec runs a statement and returns how many rows it changed.
func (t *tx) exec(query string, args ...any) (changed int64) {
	stmt := t.prepare(query)
	if t.err != nil {
		return 0
	}
	result, err := stmt.Exec(args...)
	if err == nil {
		changed, err = result.RowsAffected()
	}
	t.fail(err)
	return changed
}

// A query is a statement that yields rows, ready to run.
type query struct {
	t    *tx
	text string
	args []any
}

func (t *tx) query(text string, args ...any) query { return query{t, text, args} }

// into scans the first row, and reports whether there was one.
func (q query) into(dest ...any) bool {
	for range q.each(dest...) {
		return true
	}
	return false
}

// each scans one row after another into dest.
func (q query) each(dest ...any) iter.Seq[struct{}] {
	return func(yield func(struct{}) bool) {
		t := q.t
		stmt := t.prepare(q.text)
		if t.err != nil {
			return
		}
		rows, err := stmt.Query(q.args...)
		if err != nil {
			t.fail(err)
			return
		}
		for rows.Next() {
			if t.fail(rows.Scan(dest...)); t.err != nil || !yield(struct{}{}) {
				break
			}
		}
		t.fail(rows.Err())
		t.fail(rows.Close())
	}
}

// shrink gives the space of deleted rows back to the file system, a little at a
// time, so that it never holds the lock for long. It reports whether more is left.
func (t *tx) shrink() (more bool) {
	const slack, step = 256, 4096 // pages
	var free int
	if t.query(`PRAGMA freelist_count`).into(&free); free <= slack {
		return false
	}
	for range t.query(fmt.Sprintf(`PRAGMA incremental_vacuum(%d)`, step)).each() {
	}
	return free > step
}

// asJSON reads and writes a value as a JSON column.
type asJSON[T any] struct{ v *T }

func jsonOf[T any](v *T) asJSON[T] { return asJSON[T]{v} }

func (j asJSON[T]) Value() (driver.Value, error) {
	text, err := json.Marshal(j.v)
	return string(text), err
}

func (j asJSON[T]) Scan(column any) error {
	*j.v = *new(T)
	text, _ := column.(string)
	return json.Unmarshal([]byte(text), j.v)
}

// micros is the inverse of timeOf.
func micros(t time.Time) int64 {
	if t.IsZero() {
		return 0
	}
	return t.UnixMicro()
}

func timeOf(micros int64) time.Time {
	if micros == 0 {
		return time.Time{}
	}
	return time.UnixMicro(micros).UTC()
}
