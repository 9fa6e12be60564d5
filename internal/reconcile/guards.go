package reconcile

import (
	"sync"
	"sync/atomic"
	"time"

	"objpipe/internal/store"
)

// DefaultMaxDelete is how many deletes an hour pass the brake.
const DefaultMaxDelete = 10_000

// A brake stops deletes for good once an hour has seen too many.
type brake struct {
	limit int64

	mu      sync.Mutex
	minutes []minuteCount // of the last hour, oldest first
	total   int64
	tripped bool
}

type minuteCount struct {
	start time.Time
	n     int64
}

// pass counts one delete, or fails with Held.
func (b *brake) pass(now time.Time) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	for len(b.minutes) > 0 && now.Sub(b.minutes[0].start) > time.Hour+time.Minute {
		b.total -= b.minutes[0].n
		b.minutes = b.minutes[1:]
	}
	if b.tripped = b.tripped || b.total >= b.limit; b.tripped {
		return store.Errorf(store.Held, "the brake stopped deletes after %d in an hour; if the source was meant to lose so many, raise --max-delete", b.limit)
	}
	if n := len(b.minutes); n == 0 || now.Sub(b.minutes[n-1].start) > time.Minute {
		b.minutes = append(b.minutes, minuteCount{start: now})
	}
	b.minutes[len(b.minutes)-1].n++
	b.total++
	return nil
}

// exclusivity learns whether a destination enforces Write.IfAbsent. Some stores
// accept the condition and ignore it, so only a write that should fail can tell.
// The test repeats a write that was just made, and so leaves nothing behind.
type exclusivity struct {
	claimed, enforced atomic.Bool
}

func (e *exclusivity) test(writeAgain func() error) {
	if !e.claimed.CompareAndSwap(false, true) {
		return
	}
	switch err := writeAgain(); store.ClassOf(err) {
	case store.Precondition:
		e.enforced.Store(true)
	case store.Unavailable, store.Throttled:
		e.claimed.Store(false)
	}
}
