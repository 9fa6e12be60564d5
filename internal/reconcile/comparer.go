package reconcile

import (
	"context"
	"hash/maphash"
	"math"
	"strings"
	"sync"
	"time"

	"objpipe/internal/store"
	"objpipe/internal/stream"
)

const (
	// DefaultSettle is how long a write in flight gets to arrive.
	DefaultSettle = 2 * time.Second
	// A source object older than this is not in flight, so nobody waits for it.
	recentChange = 15 * time.Minute
	// maxLooks bounds the looks at a difference whose source keeps changing.
	maxLooks = 4
)

// CompareOptions are the choices of a verification.
type CompareOptions struct {
	Buffers *Buffers
	Meter   *Meter
	// Headers also compares headers, user metadata and tags.
	Headers bool
	// Content is the share of objects, from 0 to 1, whose bytes are read even
	// though their checksums agree.
	Content float64
	// Settle is the pause before the second look at a recent difference.
	Settle time.Duration
}

// A Comparer finds the differences between source and destination. It writes nothing.
type Comparer struct {
	*Pair
	opts CompareOptions
	seed maphash.Seed // each run samples other objects
}

// NewComparer returns a Comparer that is safe for concurrent use.
func NewComparer(p *Pair, o CompareOptions) *Comparer {
	return &Comparer{p, o, maphash.MakeSeed()}
}

func (c *Comparer) sampled(key string) bool {
	return c.opts.Content >= 1 || c.opts.Content > 0 && float64(maphash.String(c.seed, key)) < c.opts.Content*math.MaxUint64
}

// Batch compares every line of b, and finds the extra keys in its range. An
// error concerns the whole job.
func (c *Comparer) Batch(ctx context.Context, crew *Crew, b *Batch) error {
	defer b.Dispatched()
	return c.batch(ctx, crew, b, false, nil, 1)
}

// batch makes look number n at b's lines. earlier holds the differences that
// the look before found.
func (c *Comparer) batch(ctx context.Context, crew *Crew, b *Batch, extras bool, earlier map[string]*task, n int) error {
	began := time.Now()
	s := survey{Pair: c.Pair, batch: b, settle: func(src, _ *store.Object) bool { return !c.opts.Headers && !c.sampled(src.Key) }}
	s.sweep = func(keys []stream.Line) error {
		return b.nested(crew, keys, func(inner *Batch) error { return c.batch(ctx, crew, inner, true, nil, 1) })
	}
	tasks, settled, err := s.run(crew.stopped)
	if err != nil {
		return err
	}
	if !extras {
		b.recordSettled(crew, settled, Outcome{Result: stream.Equal, byChecksum: true})
	}
	b.Lines = nil
	if err := c.describeAll(crew.stopped, tasks); err != nil {
		return err
	}

	var group sync.WaitGroup
	run := func(t *task) {
		t.extra = extras
		if c.settle(ctx, t, b.Filter, n > 1); b.Typed {
			c.checkTyped(ctx, t, crew.meter)
		}
	}
	if n == 1 {
		crew.dispatch(tasks, func(*task) *sync.WaitGroup { return &group }, run)
	} else {
		crew.finish(tasks, run)
	}
	b.Dispatched()
	group.Wait()

	var again []stream.Line
	unsure, pause := map[string]*task{}, false
	for _, t := range tasks {
		before := earlier[t.Key]
		if t.Err != nil || t.difference == nil || n == maxLooks || before != nil && sameDifference(before, t) {
			b.record(t)
			continue
		}
		unsure[t.Key] = t
		again = append(again, stream.Line{Object: store.Object{Key: t.Key}, Report: t.input})
		pause = pause || t.basis == nil || time.Since(t.basis.ModTime) < recentChange
	}
	if len(again) == 0 {
		return nil
	}
	if pause {
		select {
		case <-time.After(c.opts.Settle - time.Since(began)):
		case <-crew.stopped.Done():
		}
	}
	return b.nested(crew, again, func(inner *Batch) error { return c.batch(ctx, crew, inner, extras, unsure, n+1) })
}

// sameDifference reports whether two looks found one difference from one source state.
func sameDifference(a, b *task) bool {
	if a.basis == nil || b.basis == nil {
		return a.basis == b.basis && a.difference.Diff == b.difference.Diff
	}
	// A listing may give no ETag where Stat gives one.
	return a.difference.Diff == b.difference.Diff && a.basis.Size == b.basis.Size && a.basis.ModTime.Unix() == b.basis.ModTime.Unix() &&
		(a.basis.ETag == b.basis.ETag || a.basis.ETag == "" || b.basis.ETag == "")
}

// settle compares one key, starting over if it changes under the reads.
func (c *Comparer) settle(ctx context.Context, t *task, filter *stream.Filter, withDigests bool) {
	t.done = true
	for t.Err == nil {
		t.rounds++
		err := c.compare(ctx, t, filter, withDigests)
		if err == nil {
			return
		}
		t.src, t.dst, t.srcAbsent, t.dstAbsent = nil, nil, false, false
		t.Err = giveUp(err, t.rounds)
	}
}

func (c *Comparer) compare(ctx context.Context, t *task, filter *stream.Filter, withDigests bool) error {
	v, err := c.look(ctx, t, filter)
	if err != nil {
		return err
	}
	t.Result, t.difference, t.basis = stream.Skipped, nil, v.src
	if t.extra && v.excluded(t.Key, filter) {
		return nil
	}
	if v.src != nil && (v.dst == nil || v.origin != nil) {
		buried, err := c.buried(ctx, t.Key)
		if err != nil {
			return err
		}
		if buried || v.src.Disabled && c.Disabled == SkipDisabled {
			v.src = nil
		}
	}
	switch {
	case v.src == nil && (v.dst == nil || v.dst.Folder):
		t.Absent = true
	case v.src == nil:
		t.difference = v.report(stream.Extra, nil)
	case v.dst == nil:
		t.difference = v.report(stream.Missing, nil)
	default:
		return c.compareBoth(ctx, t, v, withDigests)
	}
	return nil
}

// look describes both sides, unless the listings already show that one lacks the key.
func (c *Comparer) look(ctx context.Context, t *task, filter *stream.Filter) (v view, err error) {
	src, dst := t.src, t.dst
	missing := src != nil && t.dstAbsent && !c.dst.Traits().Tree && !strings.HasSuffix(t.Key, "/")
	extra := t.srcAbsent && dst != nil && !c.src.Traits().Tree && filter.Since.IsZero() && filter.Before.IsZero()
	if missing || extra {
		return c.view(t.Key, src, dst), nil
	}
	if dst, err = c.statDestination(ctx, t.Key); err != nil {
		return v, err
	}
	if src != nil {
		v = c.view(t.Key, src, dst)
		byOrigin := v.origin != nil && v.origin.describes(src.Object) && v.sameContentByOrigin() == store.Yes
		if src.Described || byOrigin && !c.opts.Headers && !c.sampled(t.Key) {
			return v, nil
		}
	}
	src, err = c.statSource(ctx, t.Key)
	return c.view(t.Key, src, dst), err
}

// compareBoth compares a key that both sides have.
func (c *Comparer) compareBoth(ctx context.Context, t *task, v view, withDigests bool) error {
	same := v.sameContentByOrigin()
	t.byContent = same == store.Unknown || same == store.Yes && c.sampled(t.Key)
	t.byChecksum, t.byHeaders = !t.byContent, c.opts.Headers
	if t.byContent {
		equal, err := c.sameBytes(ctx, c.opts.Buffers, v.src, v.dst, c.opts.Meter)
		if err != nil {
			return err
		}
		same = yesIf(equal)
	}
	outdated := v.origin != nil && !v.origin.describes(v.src.Object)
	var mismatches []store.Mismatch
	if c.opts.Headers || outdated {
		mismatches = v.attrDiffs()
	}
	switch {
	case same == store.Yes && len(mismatches) == 0:
		t.Result = stream.Equal
	case outdated:
		t.difference = v.report(stream.Stale, mismatches)
	case same == store.Yes:
		t.difference = v.report(stream.Headers, mismatches)
	default:
		t.difference = v.report(stream.Content, mismatches)
	}
	if same == store.No && t.byContent && withDigests {
		return c.addDigests(ctx, t.difference, v)
	}
	return nil
}

// addDigests gives a difference that checksums did not show its two values.
func (c *Comparer) addDigests(ctx context.Context, r *stream.Report, v view) (err error) {
	if r.Src.SHA256, err = sha256Of(ctx, c.opts.Buffers, c.src, v.src); err != nil {
		return at("source", err)
	}
	r.Dst.SHA256, err = sha256Of(ctx, c.opts.Buffers, c.dst, v.dst)
	return at("destination", err)
}

func (v view) report(kind stream.Diff, mismatches []store.Mismatch) *stream.Report {
	r := &stream.Report{Diff: kind, Src: sideOf(v.src), Dst: sideOf(v.dst)}
	if len(mismatches) > 0 {
		r.Src.Headers, r.Dst.Headers = map[string]string{}, map[string]string{}
	}
	for _, m := range mismatches {
		r.Src.Headers[m.Name], r.Dst.Headers[m.Name] = m.Original, m.Copy
	}
	return r
}

func sideOf(info *store.Info) *stream.Side {
	if info == nil {
		return nil
	}
	return &stream.Side{Size: info.Size, ETag: info.ETag, ModTime: info.ModTime.UTC()}
}
