package tree

import (
	"context"
	"iter"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"objpipe/internal/store"
)

// A snapshot lives for a multiple of the time that it took to make. Reading a
// folder again thus takes a fixed share of a job's time, whatever its size.
const (
	lifeFactor    = 10
	shortestLife  = 10 * time.Second
	keptSnapshots = 32
)

// snapshots reads the folders of an unsorted store, and keeps the large ones of
// which only a part was asked for.
type snapshots struct {
	reader Reader
	mu     sync.Mutex
	kept   *simplelru.LRU[string, *shared]
}

// shared is one reading of a folder. Its temporary file closes when it is collected.
type shared struct {
	ready    chan struct{}
	snapshot *snapshot // nil if the folder was small or could not be read
	served   []store.Range
}

func newSnapshots(r Reader) *snapshots {
	kept, _ := simplelru.NewLRU[string, *shared](keptSnapshots, nil) // fails only on a size below 1
	return &snapshots{reader: r, kept: kept}
}

func (s *snapshots) read(ctx context.Context, dir string, want selection) iter.Seq2[[]Entry, error] {
	return func(yield func([]Entry, error) bool) {
		snap, private, err := s.get(ctx, dir, want)
		if err != nil {
			yield(nil, err)
			return
		}
		if private {
			defer snap.close()
		}
		snap.pages(want)(yield)
	}
}

func (s *snapshots) get(ctx context.Context, dir string, want selection) (snap *snapshot, private bool, err error) {
	if !want.covers(dir) {
		reading, first := s.join(dir, want.Range)
		if first {
			return s.share(ctx, dir, reading)
		}
		select {
		case <-reading.ready:
		case <-ctx.Done():
			return nil, false, ctx.Err()
		}
		if reading.snapshot != nil {
			return reading.snapshot, false, nil
		}
	} else {
		s.forget(dir, nil)
	}
	snap, err = takeSnapshot(ctx, s.reader, dir)
	return snap, true, err
}

// join finds the reading that may serve r. Whoever lists a range a second time
// wants to know what has changed, and starts a new one.
func (s *snapshots) join(dir string, r store.Range) (reading *shared, first bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	reading, found := s.kept.Get(dir)
	if !found || slices.ContainsFunc(reading.served, func(old store.Range) bool { return !old.Intersect(r).Empty() }) {
		reading, first = &shared{ready: make(chan struct{})}, true
		s.kept.Add(dir, reading)
	}
	reading.served = slices.DeleteFunc(reading.served, func(old store.Range) bool {
		switch {
		case old.Upto != "" && old.Upto == r.After:
			r.After = old.After
		case r.Upto != "" && r.Upto == old.After:
			r.Upto = old.Upto
		default:
			return false
		}
		return true
	})
	reading.served = append(reading.served, r)
	return reading, first
}

func (s *snapshots) share(ctx context.Context, dir string, reading *shared) (snap *snapshot, private bool, err error) {
	defer close(reading.ready)
	began := time.Now()
	snap, err = takeSnapshot(ctx, s.reader, dir)
	if err != nil || snap.small() {
		s.forget(dir, reading.ready)
		return snap, true, err
	}
	reading.snapshot = snap
	ready := reading.ready // the timer must not keep an evicted snapshot alive
	time.AfterFunc(max(shortestLife, lifeFactor*time.Since(began)), func() { s.forget(dir, ready) })
	return snap, false, nil
}

// forget drops the reading of dir that has this ready channel, or any if it is nil.
func (s *snapshots) forget(dir string, ready chan struct{}) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if reading, ok := s.kept.Peek(dir); ok && (ready == nil || reading.ready == ready) {
		s.kept.Remove(dir)
	}
}
