package httpx

import (
	"context"
	"math"
	"sync"
	"time"

	"golang.org/x/time/rate"
)

const (
	paceWindow = 250 * time.Millisecond
	// Stray 503s are ordinary faults; only a real share of them means "slow down".
	throttledShare = 0.1
	minThrottled   = 4
	slowestRate    = 5.0
)

// A pacer holds the request rate under the user's limit, and under what the
// store will take: it cuts the rate while requests are throttled, and raises it
// again while they are not.
type pacer struct {
	ceiling float64
	limiter *rate.Limiter

	mu              sync.Mutex
	since           time.Time
	seen, throttled int
}

func newPacer(perSecond float64) *pacer {
	if perSecond <= 0 {
		perSecond = math.MaxFloat64 // rate.Inf
	}
	return &pacer{ceiling: perSecond, limiter: rate.NewLimiter(rate.Limit(perSecond), burstFor(perSecond)), since: time.Now()}
}

func burstFor(perSecond float64) int { return int(min(max(perSecond/50, 1), 1000)) }

// wait books a turn only when it is near, so that a rate that has recovered
// also serves the requests that are already waiting.
func (p *pacer) wait(ctx context.Context) error {
	if p.limiter.Limit() == rate.Inf {
		return ctx.Err()
	}
	for p.limiter.Tokens() < -float64(p.limiter.Limit()) {
		select {
		case <-time.After(paceWindow):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return p.limiter.Wait(ctx)
}

func (p *pacer) observe(throttled bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.seen++
	if throttled {
		p.throttled++
	}
	if elapsed := time.Since(p.since); elapsed >= paceWindow {
		next := nextRate(float64(p.limiter.Limit()), p.ceiling, p.seen, p.throttled, elapsed)
		p.limiter.SetLimit(rate.Limit(next))
		p.limiter.SetBurst(burstFor(next))
		p.since, p.seen, p.throttled = time.Now(), 0, 0
	}
}

// nextRate sets the limit from one window's requests.
func nextRate(limit, ceiling float64, seen, throttled int, elapsed time.Duration) float64 {
	sent := float64(seen) / elapsed.Seconds()
	switch {
	case throttled >= minThrottled && float64(throttled) > throttledShare*float64(seen):
		return min(max(0.7*min(sent, limit), slowestRate), ceiling)
	case limit > 4*sent && limit > 1000: // the limit no longer binds
		return ceiling
	default:
		return min(1.15*limit+slowestRate, ceiling)
	}
}
