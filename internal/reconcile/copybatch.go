package reconcile

import (
	"context"
	"slices"
	"strings"
	"sync"

	"objpipe/internal/store"
	"objpipe/internal/stream"
)

// Testing the destination's conditions costs one write, and pays from this many on.
const worthProbing = 100

// Batch settles every line of b, and with Delete sweeps its range. An error
// concerns the whole job.
func (c *Copier) Batch(ctx context.Context, crew *Crew, b *Batch) error {
	defer b.Dispatched()
	return c.batch(ctx, crew, b, false)
}

func (c *Copier) batch(ctx context.Context, crew *Crew, b *Batch, extras bool) error {
	ahead := c.dst.Traits().Skew - c.src.Traits().Skew
	s := survey{Pair: c.Pair, batch: b, settle: func(src, dst *store.Object) bool { return readSinceChange(src, dst, ahead) }}
	if c.opts.Delete {
		s.sweep = func(keys []stream.Line) error {
			return b.nested(crew, keys, func(inner *Batch) error { return c.batch(ctx, crew, inner, true) })
		}
	}
	tasks, settled, err := s.run(crew.stopped)
	if err != nil {
		return err
	}
	if !extras {
		b.recordSettled(crew, settled, Outcome{Result: stream.Skipped})
	}
	if c.opts.DryRun && c.dst.Traits().Tree {
		c.foreseeClashes(b.Lines, tasks)
	}
	b.Lines = nil
	if err := c.describeAll(crew.stopped, tasks); err != nil {
		return err
	}

	_, batchStat := c.src.(store.BatchStater)
	opts := roundOptions{filter: b.Filter, probe: len(tasks) >= worthProbing}
	together := batchStat && len(tasks) > 1 || !b.Events && c.src.Traits().Seeks && len(tasks) >= worthListing
	// A large object looks again for itself, so that the rest need not wait for it.
	var quick, slow []*task
	var quickGroup, slowGroup sync.WaitGroup
	crew.dispatch(tasks, func(t *task) *sync.WaitGroup {
		if t.extra = extras; t.src != nil && t.src.Size > minPart {
			slow, t.slow = append(slow, t), true
			return &slowGroup
		}
		quick = append(quick, t)
		return &quickGroup
	}, func(t *task) {
		opts := opts
		opts.lookLater = together && !t.slow
		if c.settle(ctx, t, opts); b.Typed {
			c.checkTyped(ctx, t, crew.meter)
		}
	})
	b.Unfinished = b.Unfinished || len(quick)+len(slow) < len(tasks)
	b.Dispatched()

	quickGroup.Wait()
	crew.finish(c.lookAgainTogether(ctx, b.bounds(), quick), func(t *task) { c.settle(ctx, t, opts) })
	b.recordAll(quick)
	slowGroup.Wait()
	b.recordAll(slow)
	return nil
}

// lookAgainTogether is the second look for many keys in one request. It returns
// the tasks that it could not clear, which must look for themselves.
func (c *Copier) lookAgainTogether(ctx context.Context, r store.Range, tasks []*task) []*task {
	tasks = slices.DeleteFunc(slices.Clone(tasks), func(t *task) bool { return !t.acted })
	clear := func(t *task) { t.acted, t.Err = false, c.withheld(t.basis) }
	// Errors are not lost here: the tasks left over meet them again one by one.
	if batcher, ok := c.src.(store.BatchStater); ok && len(tasks) > 1 {
		infos, _ := batcher.StatAll(ctx, keysOf(tasks))
		for i, now := range infos {
			if sameState(tasks[i].basis, now) {
				clear(tasks[i])
			}
		}
	} else if len(tasks) >= worthListing {
		skew := c.src.Traits().Skew
		_, _ = scan(ctx, c.src, c.prefix, r, len(tasks), func(i int) string { return tasks[i].Key }, func(i int, now *store.Object) {
			t := tasks[i]
			// A listing cannot show new metadata within the second of the last change.
			if t.basis == nil && now == nil ||
				t.basis != nil && now != nil && t.basis.SameVersion(*now) && wellAfter(t.readAt, now.ModTime.Add(-skew)) {
				clear(t)
			}
		}, nil)
	}
	return slices.DeleteFunc(tasks, func(t *task) bool { return !t.acted })
}

// foreseeClashes fails, for a dry run, each key that lies under another key of
// the batch: a tree cannot hold both. lines are in order.
func (c *Copier) foreseeClashes(lines []stream.Line, tasks []*task) {
	for _, t := range tasks {
		for end := strings.LastIndexByte(t.Key, '/'); end > len(c.strip) && t.Err == nil; end = strings.LastIndexByte(t.Key[:end], '/') {
			if _, found := slices.BinarySearchFunc(lines, t.Key[:end], func(l stream.Line, key string) int { return strings.Compare(l.Key, key) }); found {
				t.Err = store.Errorf(store.Unsupported, "destination: it cannot hold both this key and %q; rename one at the source", t.Key[:end])
			}
		}
	}
}
