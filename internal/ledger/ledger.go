// Package ledger owns the SQLite file in which pipelines keep their progress:
// jobs, their finished ranges and failures, and the spool of events. Any number
// of processes on one host may share a file. docs/formats/ledger.md describes it.
package ledger

import (
	"context"
	"crypto/rand"
	"database/sql"
	_ "embed"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"

	"github.com/mattn/go-sqlite3"

	"objpipe/internal/store"
)

const (
	// Version is the file format that this package reads and writes.
	Version       = 1
	applicationID = 0x6f626a70 // "objp"
)

//go:embed schema.sql
var schema string

// A Ledger is an open ledger file. It is safe for concurrent use.
type Ledger struct {
	path, id string
	db       *sql.DB
	// Readers have their own connection, so that they never wait for a commit.
	writer, reader *conn
	appended       signal
}

// Open opens the ledger at path, and creates it if there is none. A file that
// is something else, or has a newer format, is refused with a Config error.
func Open(path string) (*Ledger, error) { return open(path, true) }

// OpenExisting is Open for a ledger that must be there already.
func OpenExisting(path string) (*Ledger, error) {
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		return nil, store.Errorf(store.Config, "there is no ledger at %s; give the file that the pipeline's errsink writes", path)
	}
	return open(path, false)
}

func open(path string, create bool) (*Ledger, error) {
	absolute, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	mode := "rw"
	if create {
		mode = "rwc"
	}
	uri := url.URL{Scheme: "file", Path: absolute, RawQuery: "_busy_timeout=60000&_synchronous=FULL&mode=" + mode}
	db, err := sql.Open("sqlite3", uri.String())
	if err != nil {
		return nil, err
	}
	l := &Ledger{path: path, db: db}
	if err := l.connect(create); err != nil {
		l.Close()
		switch codeOf(err) {
		case sqlite3.ErrNotADB:
			return nil, l.foreign()
		case sqlite3.ErrCantOpen, sqlite3.ErrReadonly:
			return nil, store.Errorf(store.Config, "cannot open the ledger %s; it must be a file in a directory that exists and that you may write to", path)
		}
		return nil, l.explain(err)
	}
	return l, nil
}

func (l *Ledger) connect(create bool) (err error) {
	if l.writer, err = newConn(l.db); err != nil {
		return err
	}
	var blank bool
	err = l.writer.transact(context.Background(), "BEGIN", func(t *tx) { blank = l.identify(t) })
	switch {
	case err != nil:
		return err
	case blank && !create:
		return store.Errorf(store.Config, "%s holds no ledger yet; give the file that the pipeline's errsink writes", l.path)
	case blank:
		if err := l.create(); err != nil {
			return err
		}
	}
	if l.reader, err = newConn(l.db); err != nil {
		return err
	}
	// A writer waits for the lock in whileBusy, not in SQLite.
	return errors.Join(
		l.writer.run("PRAGMA journal_size_limit = 4194304; PRAGMA cache_size = -16384; PRAGMA temp_store = MEMORY; PRAGMA busy_timeout = 0"),
		l.reader.run("PRAGMA query_only = ON"))
}

// identify reads the ledger's id, or reports that the file is still blank.
func (l *Ledger) identify(t *tx) (blank bool) {
	var application, version, objects int
	t.query(`SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema) FROM pragma_application_id, pragma_user_version`).
		into(&application, &version, &objects)
	switch {
	case application == 0 && version == 0 && objects == 0:
		return true
	case application != applicationID:
		t.fail(l.foreign())
	case version != Version:
		t.fail(store.Errorf(store.Config, "the ledger %s has format version %d and this program reads %d; use the release that wrote it", l.path, version, Version))
	}
	t.query(`SELECT id FROM ledger`).into(&l.id)
	return false
}

func (l *Ledger) create() error {
	ctx := context.Background()
	err := whileBusy(ctx, func() error { return l.writer.run("PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = WAL") })
	if err != nil {
		return err
	}
	return l.writer.transact(ctx, "BEGIN IMMEDIATE", func(t *tx) {
		if !l.identify(t) { // another process was quicker
			return
		}
		l.id = rand.Text()[:16]
		t.fail(l.writer.run(fmt.Sprintf("%s PRAGMA application_id = %d; PRAGMA user_version = %d", schema, applicationID, Version)))
		t.exec(`INSERT INTO ledger (id) VALUES (?)`, l.id)
	})
}

// Close closes the file. Everything that was reported as done is on disk already.
func (l *Ledger) Close() error {
	return errors.Join(l.reader.close(), l.writer.close(), l.db.Close())
}

// update runs do in a transaction that is on disk when update returns.
func (l *Ledger) update(ctx context.Context, do func(*tx)) error {
	return l.explain(l.writer.transact(ctx, "BEGIN IMMEDIATE", do))
}

// view runs do on one consistent state of the ledger.
func (l *Ledger) view(ctx context.Context, do func(*tx)) error {
	return l.explain(l.reader.transact(ctx, "BEGIN", do))
}

func (l *Ledger) foreign() error {
	return store.Errorf(store.Config, "%s is not an objpipe ledger, and was left alone; give another path", l.path)
}

// explain names the file and the way out in an error from SQLite.
func (l *Ledger) explain(err error) error {
	switch codeOf(err) {
	case 0:
		return err
	case sqlite3.ErrFull, sqlite3.ErrIoErr:
		return fmt.Errorf("the ledger %s: %w; free space on its disk and run the same command again; what it had recorded is safe", l.path, err)
	case sqlite3.ErrBusy:
		return fmt.Errorf("the ledger %s: %w; end the program that holds a transaction open on it", l.path, err)
	}
	return fmt.Errorf("the ledger %s: %w", l.path, err)
}

func codeOf(err error) sqlite3.ErrNo {
	e, _ := errors.AsType[sqlite3.Error](err)
	return e.Code
}
