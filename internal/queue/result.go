package queue

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"os"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"objpipe/internal/stream"
)

// A result is a batch's report lines and mark, as the sender prints them. It is
// stored in parts, and counts only once the last, with the mark, is there. A range
// can have millions of extra keys, so no result is ever held whole.
type result struct {
	id           string
	parts, lines int // stored so far

	batch int64 // 0 for a tally that belongs to no batch
	tally stream.Tally
	aside bool   // something was put aside for the batch
	rest  []byte // the last lines, and the mark
}

func newResult() *result { return &result{id: rand.Text()} }

// putLines stores lines whose mark is still to come.
func (q *Queue) putLines(ctx context.Context, runID string, r *result, lines []stream.Line) error {
	text, err := encodeBatch(lines, nil)
	if err != nil {
		return err
	}
	r.lines += len(lines)
	return q.putParts(ctx, runID, r, text, nil)
}

// finish gives the result its last lines and its mark, for putRest to store.
func (r *result) finish(batch int64, lines []stream.Line, mark stream.Mark) error {
	if mark.Seq != nil && mark.Seq.After < 0 {
		mark.Seq = nil
	}
	var text bytes.Buffer
	err := stream.NewWriter(&text).Rest(r.lines, lines, &mark)
	r.batch, r.tally, r.rest = batch, mark.Tally, text.Bytes()
	return err
}

func (q *Queue) putRest(ctx context.Context, runID string, r *result) error {
	tally, err := json.Marshal(r.tally)
	if err != nil {
		return err
	}
	last := nats.Header{headerTally: {string(tally)}}
	setNumber(last, headerBatch, r.batch)
	if r.aside {
		setNumber(last, headerAside, 1)
	}
	return q.putParts(ctx, runID, r, r.rest, last)
}

// putParts stores text, with the header last on its last part.
func (q *Queue) putParts(ctx context.Context, runID string, r *result, text []byte, last nats.Header) error {
	parts := q.split(text)
	for i, part := range parts {
		header := nats.Header{}
		if i == len(parts)-1 && last != nil {
			header = last
		}
		header.Set(headerResult, r.id)
		setNumber(header, headerPart, int64(r.parts))
		if err := q.publish(ctx, q.subject(resultStream, runID), header, part, jetstream.WithMsgID(fmt.Sprint(r.id, ".", r.parts))); err != nil {
			return err
		}
		r.parts++
	}
	return nil
}

// A collector joins the parts of one run's results, and prints the first whole
// result of each batch.
type collector struct {
	out io.Writer
	// Batches up to floor are printed, and so are those in above.
	floor   int64
	above   map[int64]bool
	partial map[string]*spool
}

// A spool holds a result's leading parts, in a file that has no name.
type spool struct {
	file  *os.File
	parts int64
}

func newCollector(out io.Writer) *collector {
	return &collector{out: out, above: map[int64]bool{}, partial: map[string]*spool{}}
}

// add takes the next message, and returns a result if it has printed one.
func (c *collector) add(h nats.Header, data []byte) (*result, error) {
	id := h.Get(headerResult)
	lead, due := c.partial[id], int64(0)
	if lead != nil {
		due = lead.parts
	}
	if number(h, headerPart) != due {
		return nil, nil // a repeat, or its start has been trimmed away
	}
	if h.Get(headerBatch) == "" {
		if err := c.keep(id, data); err != nil {
			return nil, fmt.Errorf("keeping a long result in TMPDIR: %w", err)
		}
		return nil, nil
	}
	var text io.Reader = bytes.NewReader(data)
	if lead != nil {
		delete(c.partial, id)
		defer lead.file.Close()
		text = io.MultiReader(io.NewSectionReader(lead.file, 0, 1<<62), text)
	}
	r := &result{batch: number(h, headerBatch), aside: number(h, headerAside) != 0}
	if err := json.Unmarshal([]byte(h.Get(headerTally)), &r.tally); err != nil {
		return nil, fmt.Errorf("the queue holds a damaged result: %w", err)
	}
	if r.batch > 0 && !c.first(r.batch) {
		return nil, nil
	}
	if _, err := io.Copy(c.out, text); err != nil {
		return nil, fmt.Errorf("writing the stream: %w", err)
	}
	return r, nil
}

func (c *collector) keep(id string, data []byte) error {
	if c.partial[id] == nil {
		file, err := os.CreateTemp("", "mqobj-")
		if err != nil {
			return err
		}
		c.partial[id] = &spool{file: file}
		if err := os.Remove(file.Name()); err != nil {
			return err
		}
	}
	c.partial[id].parts++
	_, err := c.partial[id].file.Write(data)
	return err
}

// first reports whether this is the first time that it is asked about the batch.
func (c *collector) first(batch int64) bool {
	if batch <= c.floor || c.above[batch] {
		return false
	}
	for c.above[batch] = true; c.above[c.floor+1]; c.floor++ {
		delete(c.above, c.floor+1)
	}
	return true
}

// close drops the results that their workers never finished.
func (c *collector) close() {
	for _, lead := range c.partial {
		lead.file.Close()
	}
}
