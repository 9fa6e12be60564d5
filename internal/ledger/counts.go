package ledger

import (
	"slices"

	"objpipe/internal/stream"
)

// The classes of failures and differences that a mark counts and no line describes.
const (
	unreportedFailure    = "unreported"
	unreportedDifference = "different"
)

// counts is what became of the keys of a range, or of a whole job.
type counts struct {
	Listed int64 `json:"listed,omitempty"`
	Bytes  int64 `json:"bytes,omitempty"`
	stream.Tally
	// Unstored counts, by class, the failures and differences that have no row in
	// the failures table. With those rows, it makes the exact count.
	Unstored map[string]int64 `json:"unstored,omitempty"`
}

func (c *counts) numbers() [13]*int64 {
	return [...]*int64{
		&c.Listed, &c.Bytes, &c.Copied, &c.CopiedBytes, &c.Skipped, &c.Deleted, &c.Kept, &c.Failed,
		&c.Equal, &c.Differ, &c.ByChecksum, &c.ByContent, &c.ByHeaders,
	}
}

func (c *counts) add(other counts)      { c.addTimes(other, 1) }
func (c *counts) subtract(other counts) { c.addTimes(other, -1) }

func (c *counts) addTimes(other counts, factor int64) {
	theirs := other.numbers()
	for i, n := range c.numbers() {
		*n += factor * *theirs[i]
	}
	for class, n := range other.Unstored {
		c.addUnstored(class, factor*n)
	}
}

func (c *counts) addUnstored(class string, n int64) {
	if n == 0 {
		return
	}
	if c.Unstored == nil {
		c.Unstored = map[string]int64{}
	}
	if c.Unstored[class] += n; c.Unstored[class] == 0 {
		delete(c.Unstored, class)
	}
}

// classOf returns the class of a failure or the kind of a difference, and "" for a success.
func classOf(r *stream.Report) string {
	if r.Class != "" || r.Result != "" {
		return string(r.Class)
	}
	return string(r.Diff)
}

// isDifference tells the kinds of difference from the classes of failure.
func isDifference(class string) bool {
	return slices.Contains([]stream.Diff{stream.Missing, stream.Extra, stream.Stale, stream.Content, stream.Headers, unreportedDifference}, stream.Diff(class))
}

// A batch is what the ledger keeps of a stream's batch.
type batch struct {
	// mark is nil for lines that no mark closed.
	mark *stream.Mark
	counts
	// failures includes differences.
	failures  []stream.Line
	successes []stream.Line
}

// take notes a line's report. Past limit, a failure is only counted.
func (b *batch) take(line stream.Line, limit int) {
	if line.Report == nil {
		return
	}
	class := classOf(line.Report)
	switch {
	case class == "":
		if line.Report.Result != "" && len(b.successes) < limit {
			b.successes = append(b.successes, line)
		}
		return
	case line.Failed():
		b.Failed++
	default:
		b.Differ++
	}
	if len(b.failures) < limit {
		b.failures = append(b.failures, line)
	} else {
		b.addUnstored(class, 1)
	}
}

// close adds the mark's figures. Where it and the lines disagree, the worse is believed.
func (b *batch) close(mark *stream.Mark, route stream.Route) {
	failed, differ := max(b.Failed, mark.Failed), max(b.Differ, mark.Differ)
	b.addUnstored(unreportedFailure, failed-b.Failed)
	b.addUnstored(unreportedDifference, differ-b.Differ)
	b.mark, b.Tally, b.Listed, b.Bytes = mark, mark.Tally, int64(mark.Listed), mark.Bytes
	b.Failed, b.Differ = failed, differ
	if route.Stage == "" { // no stage has set Listed
		b.Listed = int64(max(mark.Listed, mark.N))
	}
}
