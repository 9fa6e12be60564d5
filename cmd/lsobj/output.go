package main

import (
	"errors"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"objpipe/internal/cli"
	"objpipe/internal/listing"
	"objpipe/internal/store"
	"objpipe/internal/stream"
)

// output filters batches, prints them in the chosen format and counts them.
type output struct {
	writer   *stream.Writer
	filter   stream.Filter
	keysOnly bool
	terminal bool

	began                    time.Time
	stopProgress             func()
	objects, bytes, unlisted atomic.Int64
}

func newOutput(o *options) *output {
	out := &output{
		writer: stream.NewWriter(stdout{}), filter: o.start.Filter, keysOnly: o.format == "keys",
		terminal: cli.IsTerminal(os.Stdout), began: time.Now(), stopProgress: func() {},
	}
	out.writer.NoControl = o.noMarks || out.keysOnly
	return out
}

func (out *output) begin(start stream.Start) error {
	if !out.terminal && !cli.IsPipe(os.Stdout) {
		out.stopProgress = cli.ShowProgress(out.summary)
	}
	return out.writer.Start(start)
}

func (out *output) summary(elapsed time.Duration) string {
	return "listed " + cli.Rates(out.objects.Load(), out.bytes.Load(), elapsed)
}

// end closes the stream of a run that ended with err, and returns the run's result.
func (out *output) end(err error) error {
	out.stopProgress()
	if endErr := out.writer.End(stream.EndWith(err)); err == nil {
		err = endErr
	}
	if err == nil || out.objects.Load() > 0 && !errors.Is(err, errReaderGone) {
		cli.Logf("%s", out.summary(time.Since(out.began)))
	}
	if n := out.unlisted.Load(); err == nil && n > 0 {
		cli.Logf("%d keys are missing from the list; --format json carries every key", n)
		return cli.ErrFailures
	}
	return err
}

// abandon prints the whole stream of a run that could not begin.
func (out *output) abandon(start stream.Start, err error) error {
	return out.end(errors.Join(err, out.writer.Start(start)))
}

var linePool = sync.Pool{New: func() any { return new([store.PageSize]stream.Line) }}

func (out *output) batch(b listing.Batch) error {
	buffer := linePool.Get().(*[store.PageSize]stream.Line)
	defer linePool.Put(buffer)
	lines, mark := buffer[:0], stream.Mark{Range: &b.Range, At: b.At.UTC()}
	for i := range b.Objects {
		if o := &b.Objects[i]; out.filter.Selects(o) && (!out.keysOnly || out.fitsOnLine(o.Key)) {
			lines = append(lines, stream.Line{Object: *o, Listed: true})
			mark.Bytes += o.Size
		}
	}
	out.objects.Add(int64(len(lines)))
	out.bytes.Add(mark.Bytes)
	if out.keysOnly {
		return out.printKeys(lines)
	}
	return out.writer.Batch(lines, &mark)
}

// mostComplaints bounds the messages about single keys.
const mostComplaints = 20

// fitsOnLine reports, loudly if not, whether a reader of plain keys would get key back.
func (out *output) fitsOnLine(key string) bool {
	if out.terminal || !strings.ContainsAny(key, "\r\n\x00") && !strings.HasPrefix(key, "\uFEFF") {
		return true
	}
	if out.unlisted.Add(1) <= mostComplaints {
		cli.Logf("a list of plain keys cannot carry %q", key)
	}
	return false
}

func (out *output) printKeys(lines []stream.Line) error {
	var text []byte
	for i := range lines {
		key := lines[i].Key
		if out.terminal {
			key = cli.Printable(key)
		}
		text = append(append(text, key...), '\n')
	}
	_, err := stdout{}.Write(text) // a file's writes do not interleave
	return err
}
