package ledger

import (
	"database/sql"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"objpipe/internal/store"
	"objpipe/internal/stream"
)

func runSQL(t *testing.T, path, script string) {
	t.Helper()
	db, err := sql.Open("sqlite3", path)
	check(t, err)
	defer db.Close()
	_, err = db.Exec(script)
	check(t, err)
}

func TestOtherFilesAreRefusedUntouched(t *testing.T) {
	for name, c := range map[string]struct {
		make func(path string)
		says string
	}{
		"text":    {func(path string) { check(t, os.WriteFile(path, []byte("some notes\n"), 0o600)) }, "not an objpipe ledger"},
		"foreign": {func(path string) { runSQL(t, path, "CREATE TABLE jobs (x)") }, "not an objpipe ledger"},
		"newer": {func(path string) {
			check(t, openAt(t, path).Close())
			runSQL(t, path, "PRAGMA user_version = 2")
		}, "format version 2"},
	} {
		dir := t.TempDir()
		path := filepath.Join(dir, "m.db")
		c.make(path)
		before, err := os.ReadFile(path)
		check(t, err)
		if _, err := Open(path); store.ClassOf(err) != store.Config || !strings.Contains(err.Error(), c.says) {
			t.Errorf("%s: got %v", name, err)
		}
		after, err := os.ReadFile(path)
		check(t, err)
		entries, err := os.ReadDir(dir)
		check(t, err)
		if string(after) != string(before) || len(entries) != 1 {
			t.Errorf("%s: the file changed, or has company: %v", name, entries)
		}
	}
}

func TestPathIsLiteral(t *testing.T) {
	path := filepath.Join(t.TempDir(), "a b?mode=memory#%41.db")
	openAt(t, path)
	_, err := os.Stat(path)
	check(t, err)
}

func TestManyCreateOneFile(t *testing.T) {
	for range 5 {
		path := filepath.Join(t.TempDir(), "m.db")
		ids := make([]string, 12)
		var group errgroup.Group
		for i := range ids {
			group.Go(func() error {
				l, err := Open(path)
				if err != nil {
					return err
				}
				ids[i] = l.id
				return l.Close()
			})
		}
		check(t, group.Wait())
		l := openAt(t, path)
		for _, id := range ids {
			equal(t, "id", id, l.id)
		}
		var journal string
		var vacuum int
		check(t, l.view(background, func(t *tx) {
			t.query(`SELECT * FROM pragma_journal_mode, pragma_auto_vacuum`).into(&journal, &vacuum)
		}))
		equal(t, "modes", fmt.Sprint(journal, vacuum), "wal2")
	}
}

func TestFullDiskLosesNothingClaimed(t *testing.T) {
	l := fresh(t)
	cut(t, l, plan(t, l, PassAuto).Start, marked("", "a", 5))
	check(t, l.writer.run("PRAGMA max_page_count = 1")) // no more than it has now
	var many []stream.Line
	var events []Event
	for i := range 500 {
		many = append(many, failure(fmt.Sprint("b", i), store.Denied))
		events = append(events, Event{photos.Src, fmt.Sprintf("%0100d", i)})
	}
	_, err := try(t, l, plan(t, l, PassAuto).Start, marked("a", "", 500, many...))
	if err == nil || !strings.Contains(err.Error(), "free space") {
		t.Fatalf("got %v", err)
	}
	if err := l.NewSpool(0).Append(background, events...); err == nil {
		t.Fatal("events were accepted that are not on disk")
	}
	equal(t, "events", rows(t, l, "events"), 0)

	check(t, l.writer.run("PRAGMA max_page_count = 100000"))
	p := plan(t, l, PassAuto)
	equal(t, "todo", p.Todo, []store.Range{{After: "a"}})
	record(t, l, p.Start, marked("a", "", 500))
	equal(t, "objects", state(t, l, "photos").Objects, 505)
}

func TestVersion1Opens(t *testing.T) {
	sample, err := os.ReadFile("testdata/v1.db")
	check(t, err)
	path := filepath.Join(t.TempDir(), "m.db")
	check(t, os.WriteFile(path, sample, 0o600))
	l := openAt(t, path)

	p := plan(t, l, PassAuto)
	equal(t, "todo", p.Todo, []store.Range{{After: "t"}, {After: "f", Upto: "m\xff"}})
	equal(t, "route", p.Start.Recorded, copyRoute)
	equal(t, "classes", state(t, l, "photos").Classes, map[string]int64{"denied": 1})
	equal(t, "failures", keysOf(stored(t, l, Selection{})), []string{"parked", "g.jpg"})
	b := take(t, follow(t, l, FollowOptions{}))
	equal(t, "events", keysOf(b.Lines), []string{"failing", "handed-out", "waiting"})
	equal(t, "sequence", *b.Mark.Seq, stream.Seq{After: 3, Upto: 6})
	bodies, err := l.Unreadables(background)
	check(t, err)
	equal(t, "body", string(bodies[0].Body), "<xml/>")
	record(t, l, p.Start, marked("t", "", 1), marked("f", "m\xff", 3))
	equal(t, "objects", state(t, l, "photos").Objects, 10)
}

func TestCountsAddEveryFieldOfATally(t *testing.T) {
	var one, sum counts
	fields := reflect.ValueOf(&one.Tally).Elem()
	for i := range fields.NumField() {
		fields.Field(i).SetInt(int64(i + 1))
	}
	sum.add(one)
	equal(t, "sum", sum, one)
}

func TestShareTried(t *testing.T) {
	for _, c := range []struct {
		untried   []store.Range
		low, high float64
	}{
		{nil, 1, 1},
		{[]store.Range{{}}, 0, 0},
		{[]store.Range{{After: "40a1c9e2"}}, 0.24, 0.27},
		{[]store.Range{{After: "img/2fff", Upto: "img/8000"}, {After: "img/a000"}}, 0.3, 0.33},
		{[]store.Range{{After: "\xff\xff"}}, 0, almostAll},
		{[]store.Range{{After: "a/"}}, 0, almostAll},
	} {
		if got := shareTried(store.Range{}, c.untried); !(got >= c.low && got <= c.high) {
			t.Errorf("%q: got %v", c.untried, got)
		}
	}
}
