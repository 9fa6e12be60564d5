// Package listing owns the parallel listing of a key space: it cuts ranges in
// two as it learns where the keys lie, and finds shards of about equal size.
package listing

import (
	"context"
	"slices"
	"sort"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"objpipe/internal/store"
)

// DefaultWorkers keeps a store busy that takes 100 ms over a page.
const DefaultWorkers = 64

// A Batch is all the objects that a range held, at most store.PageSize of them.
type Batch struct {
	Range   store.Range
	Objects []store.Object
	// At is when they were asked for. A store that reads ahead may have seen them
	// earlier in the run.
	At time.Time
}

// A Listing says what to list.
type Listing struct {
	Store  store.Lister
	Prefix string
	// Workers bounds the ranges that are listed at once.
	Workers int
}

const (
	// A tree's walker reads many folders at once, and buffers them, by itself.
	treeWorkers = 16
	// A store that answers quickly is kept busy by few workers, and more would
	// only add cuts: one is allowed for each such span of its response time.
	latencyPerWorker = 500 * time.Microsecond
	fewestWorkers    = 4

	// A cut costs up to one request. Cuts stop while the requests beyond one a
	// page exceed spareRequests plus spareShare of the pages.
	spareRequests = 8
	spareShare    = 0.42
	// A range that seems to hold fewer pages is left to its worker.
	pagesWorthCutting = 4
)

// Run lists the ranges, starting them in order, and calls emit concurrently with
// batches that tile them. A worker waits for emit before it asks for more.
func (l Listing) Run(ctx context.Context, ranges []store.Range, emit func(Batch) error) error {
	group, ctx := errgroup.WithContext(ctx)
	r := &run{Listing: l, ctx: ctx, group: group, emit: emit, waiting: ranges}
	r.mu.Lock()
	r.dispatch()
	r.mu.Unlock()
	if err := group.Wait(); err != nil || len(r.waiting) == 0 {
		return err
	}
	return ctx.Err() // cancelled between two ranges
}

func (l Listing) workers() int {
	if l.Store.Traits().Tree {
		return min(l.Workers, treeWorkers)
	}
	return l.Workers
}

// cuts reports whether splitting a range makes the store list it faster.
func (l Listing) cuts() bool {
	traits := l.Store.Traits()
	return traits.Seeks && !traits.ListsAhead
}

type run struct {
	Listing
	ctx   context.Context
	group *errgroup.Group
	emit  func(Batch) error

	mu       sync.Mutex
	waiting  []store.Range
	active   []*segment
	alphabet alphabet
	fastest  time.Duration // of the requests that gave a full page
	pages    float64       // of keys listed
	wasted   float64       // requests, or shares of one, that cuts have cost
}

// A segment is the range that one worker has still to list. The worker raises
// After, and a cut lowers Upto, both under the run's lock.
type segment struct {
	store.Range
	trail    trail
	forecast forecast
	stolen   bool
	age      float64 // pages listed since it was last cut
}

// urgency ranks segments for cutting. One that outlives its forecast has
// probably been underestimated.
func (s *segment) urgency() float64 {
	switch {
	case s.forecast.cut == "":
		return 0
	case s.forecast.scouts && s.forecast.pages > 1:
		return 2*s.forecast.pages + s.age + 2
	}
	return s.forecast.pages + min(s.age/2, s.forecast.pages)
}

// dispatch gives every idle worker a waiting range, or part of a busy one.
func (r *run) dispatch() {
	workers := r.workers()
	for len(r.active) < workers && len(r.waiting) > 0 && r.ctx.Err() == nil {
		r.start(&segment{Range: r.waiting[0]})
		r.waiting = r.waiting[1:]
	}
	workers = min(workers, fewestWorkers+int(r.fastest/latencyPerWorker))
	for r.cuts() && len(r.active) > 0 && len(r.active) < workers && r.ctx.Err() == nil &&
		r.wasted+float64(len(r.active))/2 < spareRequests+spareShare*r.pages {
		victim := r.active[0]
		for _, s := range r.active {
			if s.urgency() > victim.urgency() {
				victim = s
			}
		}
		if victim.urgency() < pagesWorthCutting {
			return
		}
		upper := &segment{Range: store.Range{After: victim.forecast.cut, Upto: victim.Upto}, trail: victim.trail, stolen: true}
		victim.Upto, victim.age = upper.After, 0
		victim.forecast = victim.trail.forecast(&r.alphabet, len(r.Prefix), victim.Upto)
		r.start(upper)
	}
}

func (r *run) start(s *segment) {
	r.active = append(r.active, s)
	bounds := s.Range
	r.group.Go(func() error {
		if err := r.list(s, bounds); err != nil {
			return err
		}
		r.mu.Lock()
		defer r.mu.Unlock()
		r.active = slices.DeleteFunc(r.active, func(other *segment) bool { return other == s })
		r.dispatch()
		return nil
	})
}

// list emits the batches of one segment. A short page is held until the next
// reply shows whether it was the last, and so stands for the rest of the range.
func (r *run) list(s *segment, bounds store.Range) error {
	asked := time.Now()
	batch := Batch{Range: store.Range{After: bounds.After}, At: asked}
	flush := func() error {
		batch.Range.Upto = batch.Objects[len(batch.Objects)-1].Key
		err := r.emit(batch)
		batch = Batch{Range: store.Range{After: batch.Range.Upto}}
		return err
	}
	last := bounds.After
	for page, err := range r.Store.List(r.ctx, r.Prefix, bounds) {
		if err != nil {
			return err
		}
		if len(page) == 0 {
			continue
		}
		if last, err = checkOrder(last, page); err != nil {
			return err
		}
		page, done := r.claim(s, page, time.Since(asked))
		if len(batch.Objects) > 0 && len(page) > 0 {
			if err := flush(); err != nil {
				return err
			}
			batch.At = asked
		}
		if len(page) > 0 {
			batch.Objects = page
		}
		if done {
			break
		}
		if len(page) == store.PageSize {
			if err := flush(); err != nil {
				return err
			}
			batch.At = time.Now()
		}
		asked = time.Now()
	}
	batch.Range.Upto = r.finish(s, len(batch.Objects))
	if batch.Range.Empty() {
		return nil
	}
	return r.emit(batch)
}

// checkOrder guards what the tiling rests on, and returns the page's last key.
func checkOrder(last string, page []store.Object) (string, error) {
	for i := range page {
		if page[i].Key <= last {
			return "", store.Errorf(store.Disorder, "the store listed %q after %q, which is not byte order", page[i].Key, last)
		}
		last = page[i].Key
	}
	return last, nil
}

// claim returns the part of page that is still the segment's, and whether that
// is the end of it.
func (r *run) claim(s *segment, page []store.Object, took time.Duration) (own []store.Object, done bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	own = page[:sort.Search(len(page), func(i int) bool { return s.EndsBefore(page[i].Key) })]
	r.pages += float64(len(own)) / store.PageSize
	s.forecast = forecast{}
	if len(own) < len(page) || own[len(own)-1].Key == s.Upto {
		return own, true
	}
	if len(page) == store.PageSize && (r.fastest == 0 || took < r.fastest) {
		r.fastest = took
	}
	after := s.After
	s.After = page[len(page)-1].Key
	// The first short page is most likely the last, and not worth a cut.
	if s.age++; r.cuts() && (len(page) == store.PageSize || s.age > 1 && r.fastest == 0) {
		r.alphabet.learn(page)
		s.trail = s.trail.follow(&r.alphabet, after, page)
		s.forecast = s.trail.forecast(&r.alphabet, len(r.Prefix), s.Upto)
		r.dispatch()
	}
	return own, false
}

// finish ends the cutting of a segment whose last batch has n keys, and returns its bound.
func (r *run) finish(s *segment, n int) string {
	r.mu.Lock()
	defer r.mu.Unlock()
	s.forecast = forecast{}
	if s.stolen {
		r.wasted += 1 - float64(n)/store.PageSize
	}
	return s.Upto
}
