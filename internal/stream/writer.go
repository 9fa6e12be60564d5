package stream

import (
	stdjson "encoding/json"
	"fmt"
	"io"
	"strconv"
	"sync"
	"time"

	"github.com/segmentio/encoding/json"

	"objpipe/internal/store"
)

// A Writer prints a stream. It is safe for concurrent use, and each call is one
// write, so a batch is never interleaved with another or left in a buffer.
type Writer struct {
	// NoControl leaves out start, mark and end lines.
	NoControl bool

	mu  sync.Mutex
	out io.Writer
}

// NewWriter returns a Writer that prints to out.
func NewWriter(out io.Writer) *Writer { return &Writer{out: out} }

// Start prints the opening line.
func (w *Writer) Start(s Start) error {
	s.V = Version
	line := wireStart{Type: "start", Start: s}
	if s.Scope != (store.Range{}) {
		line.wireRange = spellRange(&s.Scope)
	}
	return w.control(nil, line)
}

// Batch prints lines and, unless it is nil, their mark with N set to match.
func (w *Writer) Batch(lines []Line, mark *Mark) error {
	return w.Rest(0, lines, mark)
}

// Rest is Batch for the end of a batch whose first earlier lines are already
// printed. The caller keeps other batches out in between.
func (w *Writer) Rest(earlier int, lines []Line, mark *Mark) error {
	buf := buffers.Get().(*[]byte)
	defer buffers.Put(buf)
	text := (*buf)[:0]
	for i := range lines {
		var err error
		if text, err = appendLine(text, &lines[i]); err != nil {
			return err
		}
	}
	*buf = text
	if mark == nil {
		return w.write(text)
	}
	line := wireMark{Type: "mark", wireRange: spellRange(mark.Range), Mark: *mark}
	line.N = earlier + len(lines)
	return w.control(text, line)
}

// End prints the closing line.
func (w *Writer) End(e End) error {
	return w.control(nil, wireEnd{Type: "end", End: e})
}

var buffers = sync.Pool{New: func() any { return new([]byte) }}

// control prints text followed by a control line.
func (w *Writer) control(text []byte, line any) error {
	if w.NoControl {
		return w.write(text)
	}
	encoded, err := stdjson.Marshal(line)
	if err != nil {
		return err
	}
	return w.write(append(append(text, encoded...), '\n'))
}

func (w *Writer) write(text []byte) error {
	if len(text) == 0 {
		return nil
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if _, err := w.out.Write(text); err != nil {
		return fmt.Errorf("writing the stream: %w", err)
	}
	return nil
}

// appendLine spells the fields of wireLine without reflection: it runs once for
// every listed key.
func appendLine(b []byte, l *Line) ([]byte, error) {
	key, exact := spell(l.Key)
	b = json.AppendEscape(append(b, `{"key":`...), key, 0)
	b = appendField(b, `,"key_hex":`, exact)
	if l.Listed {
		b = strconv.AppendInt(append(b, `,"size":`...), l.Size, 10)
		b = appendField(b, `,"etag":`, l.ETag)
		b = append(l.ModTime.UTC().AppendFormat(append(b, `,"mtime":"`...), time.RFC3339Nano), '"')
		b = appendField(b, `,"md5":`, l.MD5)
		if l.Disabled {
			b = append(b, `,"disabled":true`...)
		}
	}
	if l.Report == nil || *l.Report == (Report{}) {
		return append(b, "}\n"...), nil
	}
	report, err := stdjson.Marshal(l.Report)
	if err != nil {
		return b, err
	}
	report[0] = ',' // its fields continue the object
	return append(append(b, report...), '\n'), nil
}

func appendField(b []byte, name, value string) []byte {
	if value == "" {
		return b
	}
	return json.AppendEscape(append(b, name...), value, 0)
}
