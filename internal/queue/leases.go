package queue

import (
	"context"
	"sync"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

// leases are the batches that a worker holds and has not acknowledged.
type leases struct {
	mu   sync.Mutex
	held map[int64]jetstream.Msg
}

// add reports whether the batch was not held already.
func (l *leases) add(t *task) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.held[t.number] != nil {
		return false
	}
	if l.held == nil {
		l.held = map[int64]jetstream.Msg{}
	}
	l.held[t.number] = t.msg
	return true
}

func (l *leases) remove(t *task) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.held, t.number)
}

func (l *leases) count() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.held)
}

// renew keeps the batches from being delivered again, until ctx ends.
func (l *leases) renew(ctx context.Context, every time.Duration) {
	for sleep(ctx, every) == nil {
		l.mu.Lock()
		for _, msg := range l.held {
			_ = msg.InProgress() // during an outage, the lease runs out
		}
		l.mu.Unlock()
	}
}
