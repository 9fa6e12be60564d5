package queue

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"strconv"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"objpipe/internal/cli"
	"objpipe/internal/stream"
)

// Version is the format of the messages, which docs/formats/queue.md describes.
const Version = 1

const (
	headerVersion = "Objpipe-Version"
	headerBatch   = "Objpipe-Batch"
	headerTag     = "Objpipe-Tag"
	headerLines   = "Objpipe-Lines"
	headerResult  = "Objpipe-Result"
	headerPart    = "Objpipe-Part"
	headerParts   = "Objpipe-Parts"
	headerTally   = "Objpipe-Tally"
	headerAside   = "Objpipe-Aside"
)

// maxPart is the most text in one message. A part always fits in the quarter of
// the results stream that the sender keeps free.
const maxPart = MinHistory / 8

func setNumber(h nats.Header, name string, n int64) { h.Set(name, strconv.FormatInt(n, 10)) }

func number(h nats.Header, name string) int64 {
	n, _ := strconv.ParseInt(h.Get(name), 10, 64) // absent means 0
	return n
}

func checkVersion(h nats.Header) error {
	if v := number(h, headerVersion); v != Version {
		return cli.Usagef("the queue holds messages of format version %d and this program reads %d; use one release on every host, or another queue", v, Version)
	}
	return nil
}

// split cuts text into parts that the server accepts, with room for headers.
func (q *Queue) split(text []byte) [][]byte {
	return slices.Collect(slices.Chunk(text, int(min(maxPart, q.conn.MaxPayload()/2))))
}

func encodeBatch(lines []stream.Line, mark *stream.Mark) ([]byte, error) {
	var text bytes.Buffer
	err := stream.NewWriter(&text).Batch(lines, mark)
	return text.Bytes(), err
}

// tagOf names what a mark covers, which is how a child's mark finds its batch.
// A mark that is only a tally has no tag.
func tagOf(m *stream.Mark) string {
	switch {
	case m.Range != nil:
		sum := sha256.Sum256(fmt.Appendf(nil, "%d:%s%s", len(m.Range.After), m.Range.After, m.Range.Upto))
		return fmt.Sprintf("range:%x", sum[:16])
	case m.Seq != nil:
		return fmt.Sprintf("seq:%d:%d", m.Seq.After, m.Seq.Upto)
	}
	return ""
}

// standIn is a Seq for batch n, which covers nothing, so that its mark can be
// told from others. No event is numbered below 1, and no result keeps it.
func standIn(n int64) *stream.Seq { return &stream.Seq{After: -n - 1, Upto: -n} }

// A batch is a unit of work: lines and their mark, as the child reads them.
type batch struct {
	number int64 // from 1 in each run
	tag    string
	lines  int
	text   []byte
}

// aside is the subject of what is kept beside a batch until it has its result.
func (q *Queue) aside(runID string, batch int64, what any) string {
	return q.subject(stateStream, "aside", runID, batch, what)
}

// putBatch queues a batch. Parts after the first go aside beforehand, so that
// one worker gets the whole of it.
func (q *Queue) putBatch(ctx context.Context, runID string, b batch) error {
	parts := q.split(b.text)
	for i, part := range parts[1:] {
		if err := q.publish(ctx, q.aside(runID, b.number, i+1), nil, part); err != nil {
			return err
		}
	}
	header := nats.Header{headerTag: {b.tag}}
	setNumber(header, headerBatch, b.number)
	setNumber(header, headerLines, int64(b.lines))
	setNumber(header, headerParts, int64(len(parts)))
	return q.publish(ctx, q.subject(workStream, runID), header, parts[0], jetstream.WithMsgID(fmt.Sprint(runID, ".", b.number)))
}

// getBatch returns a delivered batch. It has no text if its parts are gone,
// which means that the sender already has its result.
func (q *Queue) getBatch(ctx context.Context, runID string, msg jetstream.Msg) (batch, error) {
	h := msg.Headers()
	b := batch{number: number(h, headerBatch), tag: h.Get(headerTag), lines: int(number(h, headerLines)), text: slices.Clip(msg.Data())}
	for i := int64(1); i < number(h, headerParts); i++ {
		part, err := q.last(ctx, q.aside(runID, b.number, i))
		if part == nil || err != nil {
			return batch{}, err
		}
		b.text = append(b.text, part.Data...)
	}
	return b, checkVersion(h)
}
