package queue

import (
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"objpipe/internal/cli"
	"objpipe/internal/stream"
)

// progress is what the progress line reads while the work goes on.
type progress struct {
	queued atomic.Int64
	mu     sync.Mutex
	tally  stream.Tally
}

func (p *progress) add(t stream.Tally, queued int) {
	p.queued.Store(int64(queued))
	p.mu.Lock()
	defer p.mu.Unlock()
	p.tally.Add(t)
}

func (p *progress) describe(elapsed time.Duration) string {
	p.mu.Lock()
	t := p.tally
	p.mu.Unlock()
	objects := t.Copied + t.Skipped + t.Deleted + t.Kept + t.Failed + t.Equal + t.Differ
	text := cli.Rates(objects, t.CopiedBytes, elapsed) + ": " + t.String()
	if queued := p.queued.Load(); queued > 0 {
		text += fmt.Sprintf("; %d batches queued", queued)
	}
	return text
}
