package stream

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"unicode/utf8"

	"objpipe/internal/store"
)

// Limits on input.
const (
	// MaxLine is the longest line, in bytes.
	MaxLine = 256 << 10
	// MaxKey is the longest key, in bytes.
	MaxKey = 4096
	// MaxBatch is the most lines that are held while waiting for their mark.
	MaxBatch = 10_000
)

// ErrCutShort is in the chain of every error that says that the stream's
// producer did not finish.
var ErrCutShort = errors.New("the input was cut short")

// A Batch is consecutive object lines, with the mark that closed them.
type Batch struct {
	Lines []Line
	// Mark is nil for lines that no mark has closed: input without control lines,
	// the lines before a cut, or the leading part of a batch of over MaxBatch
	// lines, whose mark comes with a later Batch.
	Mark *Mark
}

// An UpstreamError is the error with which an earlier stage ended the stream.
type UpstreamError struct{ End End }

func (e *UpstreamError) Error() string { return "an earlier stage stopped: " + e.End.Error }
func (e *UpstreamError) Unwrap() error { return ErrCutShort }

// A Reader turns input into batches.
type Reader struct {
	in      *bufio.Reader
	keys    bool
	decoder decoder
	number  int // of the last line read
	// crlf is how the first line with any text ended.
	crlf, sawText bool

	framed  bool    // the input began with a start line
	ahead   *record // read by Start and not yet used
	pending int     // lines handed out since the last mark
	sized   int     // lines in the last batch, as a guess at the next
	err     error
}

// NewReader reads NDJSON from in.
func NewReader(in io.Reader) *Reader {
	return &Reader{in: bufio.NewReaderSize(in, MaxLine)}
}

// NewKeyReader reads one plain key a line from in.
func NewKeyReader(in io.Reader) *Reader {
	r := NewReader(in)
	r.keys = true
	return r
}

// Start waits for the first line. It returns nil if the input has no start
// line, and an error if it is empty. Call it once, before Next.
func (r *Reader) Start() (*Start, error) {
	rec, err := r.read()
	switch {
	case errors.Is(err, io.EOF):
		return nil, fmt.Errorf("%w: it is empty", ErrCutShort)
	case err != nil:
		return nil, err
	case rec.start == nil:
		r.ahead = &rec
	}
	r.framed = rec.start != nil
	return rec.start, nil
}

// Next returns the next batch. After the last it returns io.EOF if the input
// was whole, and otherwise what was wrong; the good lines before a fault are
// returned first. A mark whose batch lost or gained lines comes back Short.
func (r *Reader) Next() (Batch, error) {
	b := Batch{Lines: make([]Line, 0, r.sized)}
	for r.err == nil && b.Mark == nil && !r.ready(len(b.Lines)) {
		rec, err := r.read()
		switch {
		case errors.Is(err, io.EOF) && r.framed:
			r.err = fmt.Errorf("%w: it has no end line after line %d", ErrCutShort, r.number)
		case err != nil:
			r.err = err
		case rec.start != nil:
			r.err = r.faultf("a second stream starts here; give each stream its own pipeline")
		case rec.end != nil:
			r.err = r.finish(*rec.end)
		case rec.mark != nil:
			b.Mark = rec.mark
			b.Mark.Short = b.Mark.Short || !r.framed || b.Mark.N != r.pending
			r.pending = 0
		default:
			b.Lines = append(b.Lines, rec.line)
			r.pending++
		}
	}
	if len(b.Lines) == 0 && b.Mark == nil {
		return Batch{}, r.err
	}
	r.sized = len(b.Lines)
	return b, nil
}

// ready reports whether n lines should be handed out without a mark. Unframed
// input has none coming, so its lines do not wait for more to be typed.
func (r *Reader) ready(n int) bool {
	if r.framed || n == 0 {
		return n >= MaxBatch
	}
	buffered, _ := r.in.Peek(r.in.Buffered()) // cannot fail
	return n >= store.PageSize || bytes.IndexByte(bytes.TrimLeft(buffered, "\r\n"), '\n') < 0
}

// finish checks that nothing follows an end line.
func (r *Reader) finish(end End) error {
	if end.Error != "" {
		return &UpstreamError{end}
	}
	if _, err := r.read(); err != nil {
		return err
	}
	return r.faultf("the stream goes on after its end line; give each stream its own pipeline")
}

func (r *Reader) read() (record, error) {
	if rec := r.ahead; rec != nil {
		r.ahead = nil
		return *rec, nil
	}
	for {
		text, whole, err := r.readLine()
		if err != nil {
			return record{}, err
		}
		var rec record
		switch {
		case len(text) == 0, !r.keys && text[0] != '{' && len(bytes.TrimSpace(text)) == 0:
			continue
		case r.keys:
			rec.line.Key, err = plainKey(text)
		default:
			rec, err = r.decoder.decode(text)
		}
		switch {
		case err != nil && !whole && !r.keys && text[0] == '{':
			return rec, fmt.Errorf("%w: line %d is cut off", ErrCutShort, r.number)
		case err != nil:
			return rec, r.faultf("%v", err)
		case len(rec.line.Key) > MaxKey:
			return rec, r.faultf("the key is longer than %d bytes", MaxKey)
		}
		return rec, nil
	}
}

// plainKey refuses text that is far more likely a mistake than a key. Taken for
// a key, it would be absent on both sides, and pass for settled.
func plainKey(text []byte) (string, error) {
	switch {
	case !utf8.Valid(text):
		return "", errors.New(`it is not UTF-8; save the file as UTF-8, or give such a key in "key_hex"`)
	case bytes.HasPrefix(text, []byte(`{"key":`)), bytes.HasPrefix(text, []byte(`{"type":`)):
		return "", errors.New("it is a stream's line, not a plain key; leave --keys out")
	}
	return string(text), nil
}

// readLine returns a line without its line end, and whether it had one.
func (r *Reader) readLine() (text []byte, whole bool, err error) {
	text, err = r.in.ReadSlice('\n')
	if len(text) == 0 {
		return nil, false, err
	}
	r.number++
	if errors.Is(err, bufio.ErrBufferFull) {
		return nil, false, r.faultf("it is longer than %d bytes", MaxLine)
	}
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, false, fmt.Errorf("reading the input: %w", err)
	}
	if r.number == 1 {
		if bytes.HasPrefix(text, []byte("\xff\xfe")) || bytes.HasPrefix(text, []byte("\xfe\xff")) {
			return nil, false, r.faultf("the input is UTF-16; save it as UTF-8")
		}
		text = bytes.TrimPrefix(text, []byte("\uFEFF"))
	}
	text, whole = bytes.CutSuffix(text, []byte("\n"))
	text, crlf := bytes.CutSuffix(text, []byte("\r"))
	if !r.sawText {
		r.crlf, r.sawText = crlf, len(text) > 0
	}
	// A key may hold a CR. It is a line end only in a file that has no other kind.
	if r.keys && len(text) > 0 && (whole && crlf != r.crlf || bytes.IndexByte(text, '\r') >= 0) {
		return nil, false, r.faultf(`a carriage return may be a line end or part of a key; end every line the same way, with LF or CRLF, or use {"key":…} lines`)
	}
	return text, whole, nil
}

func (r *Reader) faultf(format string, args ...any) error {
	return fmt.Errorf("input line %d: %s", r.number, fmt.Sprintf(format, args...))
}
