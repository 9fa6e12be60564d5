package store

import (
	"context"
	"time"

	"golang.org/x/time/rate"
)

// Options tune an opened store. The zero value is a working default.
type Options struct {
	// Conns bounds the requests in flight; 0 means no bound.
	Conns int
	// Attempts bounds the tries of one request; 0 means DefaultAttempts.
	Attempts int
	// Stall is how long a request may go without real progress; 0 means DefaultStall.
	Stall time.Duration
	// RequestRate bounds requests a second; 0 means no bound.
	RequestRate float64
	// Bandwidth paces the object bytes that are read; nil means no limit.
	Bandwidth *Bandwidth

	// WeakAbsence lets Stat take a bare 404 for NotFound, though a missing
	// bucket gives one too. It saves a request where a write follows anyway.
	WeakAbsence bool
	// Create lets a directory be made if it is not there.
	Create bool
	// Restore makes Read ask for the thaw of an archived object before it fails.
	Restore bool
	// StashHeaders keeps a header that the store cannot hold in user metadata.
	StashHeaders bool
	// StorageClass and ACL apply to every object written.
	StorageClass, ACL string
}

// Defaults for Options.
const (
	DefaultAttempts = 10
	DefaultStall    = 20 * time.Second
)

// Bandwidth is a limit on bytes a second, shared by all transfers.
type Bandwidth struct{ limiter *rate.Limiter }

// NewBandwidth returns a limit, or nil for a rate of 0.
func NewBandwidth(bytesPerSecond int64) *Bandwidth {
	if bytesPerSecond <= 0 {
		return nil
	}
	step := min(max(bytesPerSecond/20, 1), 256<<10)
	return &Bandwidth{rate.NewLimiter(rate.Limit(bytesPerSecond), int(step))}
}

// Take waits until some of the next n bytes may move, and returns how many.
func (b *Bandwidth) Take(ctx context.Context, n int) (int, error) {
	if b == nil {
		return n, nil
	}
	n = min(n, b.limiter.Burst())
	return n, b.limiter.WaitN(ctx, n)
}
