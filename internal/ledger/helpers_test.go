package ledger

import (
	"bytes"
	"context"
	"fmt"
	"path/filepath"
	"reflect"
	"testing"
	"time"

	"objpipe/internal/store"
	"objpipe/internal/stream"
)

var (
	background = context.Background()
	copyRoute  = stream.Route{Stage: stream.StageCopy, Dst: "s3://new"}
	photos     = stream.Start{Src: "s3://photos", Job: "photos"}
)

// checker is what *testing.T, *testing.B and *rapid.T share.
type checker interface {
	Helper()
	Fatalf(string, ...any)
}

func check(t checker, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

func equal[T any](t checker, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("%s: got %+v, want %+v", what, got, want)
	}
}

func openAt(t testing.TB, path string) *Ledger {
	t.Helper()
	l, err := Open(path)
	check(t, err)
	t.Cleanup(func() { l.Close() })
	return l
}

func fresh(t testing.TB) *Ledger { return openAt(t, filepath.Join(t.TempDir(), "m.db")) }

// plan plans the photos job and sends its start through a copy.
func plan(t checker, l *Ledger, mode PassMode) Plan {
	t.Helper()
	p, err := l.Plan(background, photos, mode)
	check(t, err)
	p.Start.Route = copyRoute
	return p
}

func failure(key string, class store.Class) stream.Line {
	return stream.Line{Object: store.Object{Key: key}, Report: &stream.Report{Class: class, Error: "no " + key, Attempts: 2, Host: "h"}}
}

// marked is a batch of n listed keys, of which those in failures failed and the rest were copied.
func marked(after, upto string, n int, failures ...stream.Line) stream.Batch {
	failed := int64(len(failures))
	return stream.Batch{Lines: failures, Mark: &stream.Mark{
		Range: &store.Range{After: after, Upto: upto}, Listed: n, Bytes: int64(10 * n), At: time.Now(),
		Tally: stream.Tally{Copied: int64(n) - failed, Failed: failed},
	}}
}

func short(b stream.Batch) stream.Batch {
	b.Mark.Short = true
	return b
}

func encode(t checker, start stream.Start, end *stream.End, batches ...stream.Batch) *stream.Reader {
	t.Helper()
	var text bytes.Buffer
	w := stream.NewWriter(&text)
	check(t, w.Start(start))
	for _, b := range batches {
		check(t, w.Batch(b.Lines, b.Mark))
	}
	if end != nil {
		check(t, w.End(*end))
	}
	return stream.NewReader(&text)
}

// try records a whole stream.
func try(t checker, l *Ledger, start stream.Start, batches ...stream.Batch) (Result, error) {
	t.Helper()
	return l.Record(background, encode(t, start, &stream.End{}, batches...), RecordOptions{Cap: DefaultCap})
}

func record(t checker, l *Ledger, start stream.Start, batches ...stream.Batch) Result {
	t.Helper()
	result, err := try(t, l, start, batches...)
	check(t, err)
	return result
}

// cut records a stream that has no end line.
func cut(t checker, l *Ledger, start stream.Start, batches ...stream.Batch) {
	t.Helper()
	if _, err := l.Record(background, encode(t, start, nil, batches...), RecordOptions{Cap: DefaultCap}); err == nil {
		t.Fatalf("a stream with no end was taken for whole")
	}
}

func state(t checker, l *Ledger, name string) JobState {
	t.Helper()
	snap, err := l.Snapshot(background, 0)
	check(t, err)
	for _, j := range snap.Jobs {
		if j.Name == name {
			return j
		}
	}
	t.Fatalf("no job %q in %+v", name, snap.Jobs)
	return JobState{}
}

func stored(t checker, l *Ledger, sel Selection) (lines []stream.Line) {
	t.Helper()
	for page, err := range l.Failures(background, sel) {
		check(t, err)
		lines = append(lines, page...)
	}
	return lines
}

func keysOf(lines []stream.Line) (keys []string) {
	for _, line := range lines {
		keys = append(keys, line.Key)
	}
	return keys
}

func rows(t checker, l *Ledger, table string) (n int) {
	t.Helper()
	check(t, l.view(background, func(t *tx) { t.query(`SELECT count(*) FROM ` + table).into(&n) }))
	return n
}

// bound is the i-th of the n+1 bounds that cut the key space into n ranges.
func bound(i, n int) string {
	if i == 0 || i == n {
		return ""
	}
	return fmt.Sprintf("photos/2024/%08d", i)
}
