package stream

import (
	"bytes"
	"errors"
	"io"
	"os"
	"reflect"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"objpipe/internal/store"
)

type whole struct {
	start   *Start
	batches []Batch
	err     error
}

func readAll(r *Reader) (w whole) {
	if w.start, w.err = r.Start(); w.err != nil {
		return w
	}
	for {
		batch, err := r.Next()
		if err != nil {
			if !errors.Is(err, io.EOF) {
				w.err = err
			}
			return w
		}
		w.batches = append(w.batches, batch)
	}
}

func (w whole) keys() (keys []string) {
	for _, b := range w.batches {
		for _, line := range b.Lines {
			keys = append(keys, line.Key)
		}
	}
	return keys
}

func (w whole) text(t interface{ Fatal(...any) }) string {
	var buf bytes.Buffer
	out := NewWriter(&buf)
	var err error
	if w.start != nil {
		err = out.Start(*w.start)
	}
	for _, b := range w.batches {
		err = errors.Join(err, out.Batch(b.Lines, b.Mark))
	}
	if w.start != nil {
		err = errors.Join(err, out.End(End{}))
	}
	if err != nil {
		t.Fatal(err)
	}
	return buf.String()
}

func TestAnyKeySurvivesTheTrip(t *testing.T) {
	key := rapid.OneOf(rapid.StringN(1, 20, -1), rapid.Map(rapid.SliceOfN(rapid.Byte(), 1, 20), func(b []byte) string { return string(b) }))
	rapid.Check(t, func(t *rapid.T) {
		k := key.Draw(t, "key")
		lines := []Line{
			{Object: store.Object{Key: k}},
			{Object: store.Object{Key: k, ETag: rapid.String().Draw(t, "etag"), ModTime: time.Unix(5, 7).UTC(), MD5: "ab", Disabled: true}, Listed: true},
			{Object: store.Object{Key: k}, Report: &Report{Class: store.Denied, Error: rapid.String().Draw(t, "error"), Attempts: 2}},
			{Object: store.Object{Key: k}, Report: &Report{Diff: Headers, Src: &Side{Size: 1, Headers: map[string]string{"a": "b"}}}},
		}
		r := store.Range{After: k, Upto: k + "\xff"}
		sent := whole{start: &Start{V: Version, Src: "s3://b", Scope: r}, batches: []Batch{{lines, &Mark{Range: &r, N: 4, Tally: Tally{Failed: 1}}}}}
		if got := readAll(NewReader(strings.NewReader(sent.text(t)))); !reflect.DeepEqual(got, sent) {
			t.Fatalf("%s came back as %+v", sent.text(t), got)
		}
	})
}

// Streams that users have saved must stay readable.
func TestVersion1Sample(t *testing.T) {
	sample, err := os.ReadFile("testdata/v1.ndjson")
	if err != nil {
		t.Fatal(err)
	}
	got := readAll(NewReader(bytes.NewReader(sample)))
	if got.err != nil || got.text(t) != string(sample) {
		t.Errorf("read with %v, and written back as\n%s", got.err, got.text(t))
	}
	if want := []string{"a.jpg", "caf\xe9", "z"}; !reflect.DeepEqual(got.keys(), want) {
		t.Errorf("keys %q, want %q", got.keys(), want)
	}
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	want := []string{" é ", "b"}
	for name, save := range map[string]func(string) string{
		"clean":       func(s string) string { return s },
		"CRLF":        func(s string) string { return strings.ReplaceAll(s, "\n", "\r\n") },
		"BOM":         func(s string) string { return "\uFEFF" + s },
		"blank lines": func(s string) string { return "\n" + strings.ReplaceAll(s, "\n", "\n\n") },
		"no last end": func(s string) string { return strings.TrimSuffix(s, "\n") },
		"blank first, then CRLF": func(s string) string {
			return "\n" + strings.ReplaceAll(s, "\n", "\r\n")
		},
	} {
		for _, r := range []*Reader{
			NewKeyReader(strings.NewReader(save(" é \nb\n"))),
			NewReader(strings.NewReader(save("{\"key\":\" é \"}\n{\"key\":\"b\"}\n"))),
		} {
			if got := readAll(r); got.err != nil || !reflect.DeepEqual(got.keys(), want) {
				t.Errorf("%s (keys=%t): %q, %v", name, r.keys, got.keys(), got.err)
			}
		}
	}
}

func TestBadInputNamesItsLine(t *testing.T) {
	const start, a = `{"type":"start","v":1}` + "\n", `{"key":"a"}` + "\n"
	for _, c := range []struct {
		keys        bool
		input, want string
		kept        int
	}{
		{false, "", "empty", 0},
		{false, a + "a.jpg\n", "line 2: it is not a JSON object; pass --keys", 1},
		{false, a + `{"key":1}` + "\n", "line 2: bad JSON", 1},
		{false, a + `{"key":"b"}{"key":"c"}` + "\n", "line 2: bad JSON", 1},
		{false, a + `{"name":"b"}` + "\n", `line 2: it has neither`, 1},
		{false, a + `{"key":"b","type":"file"}` + "\n", `line 2: it has both`, 1},
		{false, a + `{"key":"b`, "line 2 is cut off", 1},
		{false, a + "{\"key\":\"caf\xe9\"}\n", "line 2: it is not UTF-8", 1},
		{false, a + `{"key":"caf\udce9"}` + "\n", "line 2: the key has half a surrogate", 1},
		{false, a + strings.Repeat("x", MaxLine+1), "line 2: it is longer", 1},
		{false, a + `{"key":"b","x":` + strings.Repeat("[", 200_000) + "\n", "line 2: bad JSON", 1},
		{false, `{"type":"start","v":2}` + "\n", "format version 2", 0},
		{false, start + a, "no end line", 1},
		{false, start + a + `{"type":"end","error":"boom"}` + "\n", "boom", 1},
		{false, start + `{"type":"end"}` + "\n" + start, "line 3: the stream goes on", 0},
		{true, "a\n" + strings.Repeat("k", MaxKey+1) + "\n", "line 2: the key is longer", 1},
		{true, "a\nb\r\n", "line 2: a carriage return", 1},
		{true, "a\rb\r", "line 1: a carriage return", 0},
		{true, "\xff\xfea\x00", "UTF-16", 0},
		{true, "a\ncaf\xe9\n", "line 2: it is not UTF-8", 1},
		{true, start, "line 1: it is a stream", 0},
	} {
		r := NewReader(strings.NewReader(c.input))
		r.keys = c.keys
		if got := readAll(r); got.err == nil || !strings.Contains(got.err.Error(), c.want) || len(got.keys()) != c.kept {
			t.Errorf("%.60q: %d keys and error %v; want %d and %q", c.input, len(got.keys()), got.err, c.kept, c.want)
		}
	}
}

func TestABatchThatLostLinesIsShort(t *testing.T) {
	got := readAll(NewReader(strings.NewReader(`{"type":"start","v":1}
{"key":"a"}
{"type":"mark","after":"","upto":"b","n":2}
{"key":"c"}
{"type":"mark","after":"b","n":1}
{"type":"end"}`)))
	if got.err != nil || !got.batches[0].Mark.Short || got.batches[1].Mark.Short {
		t.Errorf("read %+v", got)
	}
}

func FuzzReader(f *testing.F) {
	sample, err := os.ReadFile("testdata/v1.ndjson")
	if err != nil {
		f.Fatal(err)
	}
	f.Add(sample)
	f.Add([]byte(`{"key":"\ud83d\ude00\u0000","size":1,"mtime":"2020-01-01T00:00:00+08:00"}`))
	f.Fuzz(func(t *testing.T, input []byte) {
		first := readAll(NewReader(bytes.NewReader(input)))
		if first.err != nil || len(first.keys()) == 0 {
			return
		}
		if second := readAll(NewReader(strings.NewReader(first.text(t)))); second.err != nil || !reflect.DeepEqual(first.keys(), second.keys()) {
			t.Errorf("keys %q became %q (%v)", first.keys(), second.keys(), second.err)
		}
	})
}

func BenchmarkListedLine(b *testing.B) {
	lines := make([]Line, store.PageSize)
	for i := range lines {
		lines[i] = Line{Object: store.Object{Key: "2024/05/01/0123456789abcdef.jpg", Size: 4096, ETag: strings.Repeat("a", 32), ModTime: time.Unix(1e9, 0)}, Listed: true}
	}
	b.Run("write1000", func(b *testing.B) {
		for out := NewWriter(io.Discard); b.Loop(); {
			_ = out.Batch(lines, nil)
		}
	})
	text := whole{batches: []Batch{{Lines: lines}}}.text(b)
	b.Run("read1000", func(b *testing.B) {
		for b.Loop() {
			readAll(NewReader(strings.NewReader(text)))
		}
	})
}
