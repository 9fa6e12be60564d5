package reconcile

import (
	"context"
	"slices"
	"strings"
	"unicode/utf8"

	"objpipe/internal/store"
	"objpipe/internal/stream"
)

const (
	// Fewer keys than this are looked at one by one.
	worthListing = 16
	// A listing is given up when it shows this many keys for each one wanted.
	sparsest = 50
)

// scan lists a store to learn of n keys, which key gives in ascending order. It
// calls seen with each one's index and object, nil if it is absent, and returns
// how many it reached: it gives up where they are too sparse for listing to pay.
// With other set it lists all of r, and passes the objects that were not asked for.
func scan(ctx context.Context, s store.Lister, prefix string, r store.Range, n int, key func(int) string,
	seen func(int, *store.Object), other func(*store.Object) error,
) (int, error) {
	if other == nil {
		r = r.Intersect(store.Range{After: justBefore(key(0)), Upto: key(n - 1)})
	}
	next, listed := 0, 0
	for page, err := range s.List(ctx, prefix, r) {
		if err != nil {
			return next, err
		}
		for i := range page {
			obj, asked := &page[i], false
			for ; next < n; next++ {
				order := strings.Compare(key(next), obj.Key)
				if order > 0 {
					break
				}
				if asked = order == 0; asked {
					seen(next, obj)
				} else {
					seen(next, nil)
				}
			}
			if !asked && other != nil {
				if err := other(obj); err != nil {
					return next, err
				}
			}
		}
		if listed += len(page); other == nil && listed >= store.PageSize && listed > sparsest*next {
			return next, nil
		}
	}
	for ; next < n; next++ {
		seen(next, nil)
	}
	return n, nil
}

// justBefore returns a string that sorts below key and close to it.
func justBefore(key string) string {
	_, size := utf8.DecodeLastRuneInString(key)
	return key[:len(key)-size]
}

// A survey is the first look at a batch: as few listings as will do.
type survey struct {
	*Pair
	batch *Batch
	// settle says whether a key that the listings show equal needs no more work.
	settle func(src, dst *store.Object) bool
	// sweep, if set, takes the destination's keys that the batch's range lacks.
	sweep func(keys []stream.Line) error
}

// run returns the tasks that remain, and the lines that the listings settled.
func (s survey) run(ctx context.Context) (tasks []*task, settled []int, err error) {
	b := s.batch
	tasks = s.dropUnmappable()
	if b.Range == nil {
		slices.SortStableFunc(b.Lines, func(a, b stream.Line) int { return strings.Compare(a.Key, b.Key) })
	}
	gone, err := s.refreshSource(ctx)
	if err != nil {
		return nil, nil, err
	}

	srcTraits, dstTraits := s.src.Traits(), s.dst.Traits()
	addTask := func(i int) *task {
		line := &b.Lines[i]
		t := &task{Outcome: Outcome{Key: line.Key}, input: line.Report, srcAbsent: gone != nil && gone[i]}
		if line.Listed {
			t.src = &store.Info{Object: line.Object}
		}
		tasks = append(tasks, t)
		return t
	}
	reached, err := s.scanDestination(ctx, func(i int, dst *store.Object) {
		line := &b.Lines[i]
		switch {
		case dst == nil:
			addTask(i).dstAbsent = true
		case line.Listed && line.Report == nil && listedEqual(&line.Object, dst, &srcTraits, &dstTraits) && s.settle(&line.Object, dst):
			settled = append(settled, i)
		default:
			addTask(i).dst = &store.Info{Object: *dst}
		}
	})
	for i := reached; i < len(b.Lines); i++ {
		addTask(i)
	}
	return tasks, settled, err
}

// dropUnmappable turns the lines that have no destination key into failed tasks.
func (s survey) dropUnmappable() (failed []*task) {
	s.batch.Lines = slices.DeleteFunc(s.batch.Lines, func(line stream.Line) bool {
		err := s.checkKey(line.Key)
		if err != nil {
			failed = append(failed, &task{Outcome: Outcome{Key: line.Key, Err: err}, input: line.Report})
		}
		return err != nil
	})
	return failed
}

// refreshSource replaces values that may be out of date with those of a new
// listing, or with none. It returns which keys that listing lacked.
func (s survey) refreshSource(ctx context.Context) (gone []bool, err error) {
	b := s.batch
	if b.Fresh {
		return nil, nil
	}
	for i := range b.Lines {
		b.Lines[i].Listed = false
	}
	if b.Events || len(b.Lines) < worthListing || !s.src.Traits().Seeks {
		return nil, nil
	}
	gone = make([]bool, len(b.Lines))
	key := func(i int) string { return b.Lines[i].Key }
	_, err = scan(ctx, s.src, s.prefix, b.bounds(), len(b.Lines), key, func(i int, obj *store.Object) {
		if gone[i] = obj == nil; obj != nil {
			b.Lines[i].Object, b.Lines[i].Listed = *obj, true
		}
	}, nil)
	return gone, s.needed(at("listing the source", err))
}

// needed drops a refusal to list for loose keys, which can be looked at one by one.
func (s survey) needed(err error) error {
	if class := store.ClassOf(err); s.batch.Range == nil && (class == store.Denied || class == store.Disorder) {
		return nil
	}
	return err
}

func (b *Batch) bounds() store.Range {
	if b.Range == nil {
		return store.Range{}
	}
	return *b.Range
}

func (s survey) scanDestination(ctx context.Context, seen func(int, *store.Object)) (int, error) {
	b := s.batch
	sweeping := s.sweep != nil && b.Range != nil
	r, ok := s.dstRange(b.bounds())
	worthIt := !b.Events && s.dst.Traits().Seeks && (len(b.Lines) >= worthListing || b.Range != nil && len(b.Lines) > 1)
	if !ok || !sweeping && !worthIt {
		return 0, nil
	}
	keys := make([]string, len(b.Lines))
	for i := range keys {
		keys[i] = s.dstKey(b.Lines[i].Key)
	}

	var extras []stream.Line
	flush := func() error {
		chunk := extras
		if extras = nil; len(chunk) == 0 {
			return nil
		}
		return s.sweep(chunk)
	}
	var other func(*store.Object) error
	if sweeping {
		other = func(obj *store.Object) error {
			if key, ok := s.SourceKey(obj.Key); ok && b.Filter.SelectsKey(key) {
				extras = append(extras, stream.Line{Object: store.Object{Key: key}})
			}
			if len(extras) < store.PageSize {
				return nil
			}
			return flush()
		}
	}
	reached, err := scan(ctx, s.dst, s.dstKey(s.prefix), r, len(keys), func(i int) string { return keys[i] }, seen, other)
	if err != nil {
		return reached, s.needed(at("listing the destination", err))
	}
	return reached, flush()
}

// describeAll gives tasks their source's attributes in one request, where the
// source can do that.
func (p *Pair) describeAll(ctx context.Context, tasks []*task) error {
	batcher, ok := p.src.(store.BatchStater)
	if !ok || len(tasks) < 2 {
		return nil
	}
	infos, err := batcher.StatAll(ctx, keysOf(tasks))
	for i, info := range infos {
		tasks[i].src, tasks[i].srcAbsent = info, info == nil
	}
	return at("source", err)
}

func keysOf(tasks []*task) []string {
	keys := make([]string, len(tasks))
	for i, t := range tasks {
		keys[i] = t.Key
	}
	return keys
}

// excluded reports whether the job's filter leaves out a key that was found at
// the destination. One that the source lacks is judged by what it once had.
func (v view) excluded(key string, filter *stream.Filter) bool {
	var obj store.Object
	switch {
	case v.src != nil:
		obj = v.src.Object
	case v.origin != nil:
		obj = v.origin.source
	case v.dst != nil:
		obj = v.dst.Object
	}
	obj.Key = key
	return !filter.Selects(&obj)
}
