package queue

import (
	"context"
	"slices"
	"time"

	"objpipe/internal/store"
	"objpipe/internal/stream"
)

// A child that meets a job-level error, such as this host's wrong secret, prints
// marks for its unfinished batches before it says so. Such a result is held back
// for doubtFor, and then until the child answers an empty batch, which a child
// that is stopping does not read. If it stops, the batch goes to another worker.
const doubtFor = 2 * time.Second

var probeTag = tagOf(&stream.Mark{Seq: standIn(0)})

// probe returns the empty batch.
func probe() []byte {
	text, _ := encodeBatch(nil, &stream.Mark{Seq: standIn(0)}) // a mark always encodes
	return text
}

// doubtful reports whether a result may be the host's fault.
func doubtful(out stream.Batch) bool {
	t := out.Mark.Tally
	succeeded := t.Copied+t.Skipped+t.Deleted+t.Kept+t.Equal+t.Differ > 0
	return out.Mark.Short || slices.ContainsFunc(out.Lines, func(l stream.Line) bool {
		return l.Failed() && (l.Report.Class.JobLevel() || !succeeded && !l.Report.Class.Permanent() && l.Report.Class != store.Held)
	})
}

func (s *shift) probeDoubts() {
	if len(s.doubted) > 0 && s.probedAt.IsZero() && time.Since(s.doubted[0].doneAt) > doubtFor {
		s.probedAt = time.Now()
		s.child.feed(probe())
	}
}

// clearDoubts publishes the results that the child has outlived.
func (s *shift) clearDoubts(ctx context.Context) {
	for len(s.doubted) > 0 && s.probedAt.Sub(s.doubted[0].doneAt) > doubtFor {
		s.publish(ctx, s.doubted[0])
		s.doubted = s.doubted[1:]
	}
	s.probedAt = time.Time{}
}
