package queue

import (
	"context"
	"errors"
	"io"

	"objpipe/internal/stream"
)

// maxLines is the most lines that wait for their mark. Beyond it they are sent
// ahead, and the mark is Short: no worker sees all that it stands for.
const maxLines = 20 * stream.MaxBatch

// An input cuts the sender's input into batches.
type input struct {
	batches chan batch
	// err is what was wrong with the input. It is set before batches is closed.
	err error
}

// readInput sends lines as they come unless marked says that marks count.
func readInput(ctx context.Context, in *stream.Reader, marked bool) *input {
	i := &input{batches: make(chan batch, 1)}
	go func() {
		defer close(i.batches)
		i.err = i.cut(ctx, in, marked)
	}()
	return i
}

func (i *input) cut(ctx context.Context, in *stream.Reader, marked bool) error {
	var (
		count     int64
		lines     []stream.Line
		sentAhead bool
	)
	send := func(mark *stream.Mark) error {
		count++
		if mark == nil {
			mark = new(stream.Mark)
			for _, line := range lines {
				mark.Bytes += line.Size
			}
		}
		if tagOf(mark) == "" {
			mark.Seq = standIn(count)
		}
		text, err := encodeBatch(lines, mark)
		if err != nil {
			return err
		}
		select {
		case i.batches <- batch{number: count, tag: tagOf(mark), lines: len(lines), text: text}:
			lines = nil
			return nil
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	for {
		next, err := in.Next()
		if err != nil {
			if errors.Is(err, io.EOF) {
				err = nil
			}
			if len(lines) > 0 {
				err = errors.Join(err, send(nil))
			}
			return err
		}
		if lines == nil {
			lines = next.Lines
		} else {
			lines = append(lines, next.Lines...)
		}
		switch {
		case !marked:
			if len(lines) > 0 {
				err = send(nil)
			}
		case next.Mark != nil:
			next.Mark.Short = next.Mark.Short || sentAhead
			sentAhead = false
			err = send(next.Mark)
		case len(lines) > maxLines:
			sentAhead = true
			err = send(nil)
		}
		if err != nil {
			return err
		}
	}
}
