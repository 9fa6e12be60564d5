package readthrough

import (
	"context"
	"crypto/sha256"
	"sync"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/time/rate"

	"objpipe/internal/reconcile"
	"objpipe/internal/store"
	"objpipe/internal/stream"
)

const (
	// maxMisses bounds the keys whose absence is remembered, at about 200 bytes each.
	maxMisses = 100_000
	// queuedPerSlot bounds the fills that wait for a turn.
	queuedPerSlot = 32
)

// An arrival is what came of an attempt to fill a key. With no field set, the
// destination has the key.
type arrival struct {
	absent bool // no source has it, or it was deleted
	err    error
	// remembered means that this is an earlier attempt's result.
	remembered bool
}

// A keyID stands for a target in fixed space.
type keyID [sha256.Size]byte

type flight struct {
	done chan struct{}
	arrival
}

type miss struct {
	arrival
	until time.Time
}

// A filler runs one fill at a time for a key, on behalf of all who wait for it.
type filler struct {
	// ctx is not any caller's, so a fill goes on when they have left.
	ctx    context.Context
	cancel context.CancelFunc
	limits Limits
	slots  chan struct{}
	pace   *rate.Limiter
	misses *lru.Cache[keyID, miss]
	report *Reporter

	mu      sync.Mutex
	flights map[keyID]*flight
	closing bool
	running sync.WaitGroup
}

func newFiller(limits Limits, report *Reporter) *filler {
	f := &filler{
		limits: limits, report: report, flights: make(map[keyID]*flight),
		slots: make(chan struct{}, limits.Fills), pace: rate.NewLimiter(rate.Limit(limits.FillRate), limits.FillRate),
	}
	f.ctx, f.cancel = context.WithCancel(context.Background())
	f.misses, _ = lru.New[keyID, miss](maxMisses) // fails only for a size below 1
	return f
}

// fill brings a key in, and waits for that as long as a caller may.
func (f *filler) fill(ctx context.Context, t target) arrival {
	fl := f.join(t)
	select {
	case <-fl.done:
		return fl.arrival
	case <-ctx.Done():
	case <-time.After(f.limits.Wait):
	}
	return arrival{err: errUnavailable}
}

func (f *filler) join(t target) *flight {
	id := keyID(sha256.Sum256([]byte(t.bucket.name + "/" + t.key)))
	f.mu.Lock()
	defer f.mu.Unlock()
	if fl := f.flights[id]; fl != nil {
		return fl
	}
	fl := &flight{done: make(chan struct{})}
	if known, found := f.misses.Get(id); found && time.Now().Before(known.until) {
		fl.arrival, fl.remembered = known.arrival, true
	} else if f.closing || len(f.flights) >= f.limits.Fills*(1+queuedPerSlot) {
		fl.err = errBusy
	} else {
		f.flights[id] = fl
		f.running.Go(func() { f.fly(id, fl, t) })
		return fl
	}
	close(fl.done)
	return fl
}

func (f *filler) fly(id keyID, fl *flight, t target) {
	f.report.inFlight.Inc()
	defer f.report.inFlight.Dec()
	if fl.err = f.takeTurn(); fl.err == nil {
		fl.arrival = f.fetch(t)
		<-f.slots
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if fl.absent || lasting(fl.err) {
		f.misses.Add(id, miss{fl.arrival, time.Now().Add(f.limits.MissTTL)})
	}
	delete(f.flights, id)
	close(fl.done)
}

// takeTurn waits for the rate and for a slot, but not beyond a caller's patience.
func (f *filler) takeTurn() error {
	ctx, cancel := context.WithTimeout(f.ctx, f.limits.Wait)
	defer cancel()
	if f.pace.Wait(ctx) != nil {
		return errBusy
	}
	select {
	case f.slots <- struct{}{}:
		return nil
	case <-ctx.Done():
		return errBusy
	}
}

// fetch asks each source that may have the key, in the order of the mappings.
func (f *filler) fetch(t target) arrival {
	// This look needs no source, so a deleted key stays a 404 while that is down.
	deleted, err := t.bucket.tombstones.Has(f.ctx, t.key)
	for _, m := range t.bucket.mappings {
		key, mapped := m.keys.SourceKey(t.key)
		if !mapped || deleted {
			continue
		}
		outcome := reconcile.Outcome{Key: key, Err: err}
		if err == nil {
			outcome = m.copy(f.ctx, key)
		}
		// The fill took back its copy, perhaps over the tombstone of a delete that
		// was then refused.
		if outcome.Result == stream.Deleted {
			outcome = m.copy(f.ctx, key)
		}
		if f.ctx.Err() != nil {
			return arrival{err: errUnavailable}
		}
		f.report.record(m.source, outcome)
		if outcome.Err != nil {
			return arrival{err: &store.Error{Class: store.ClassOf(outcome.Err), Err: outcome.Err}}
		}
		if !outcome.Absent {
			return arrival{}
		}
	}
	return arrival{absent: true}
}

// close lets the running fills finish until ctx ends, and then stops them.
func (f *filler) close(ctx context.Context) {
	f.mu.Lock()
	f.closing = true
	f.mu.Unlock()
	defer context.AfterFunc(ctx, f.cancel)()
	f.running.Wait()
	f.cancel()
}
