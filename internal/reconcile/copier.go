package reconcile

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"objpipe/internal/store"
	"objpipe/internal/stream"
)

// maxRounds bounds how often one key goes back to the first look.
const maxRounds = 10

// CopyOptions are the choices of a copy.
type CopyOptions struct {
	Buffers *Buffers
	Meter   *Meter
	// Delete removes our copies of keys that are gone, up to MaxDelete an hour.
	Delete    bool
	MaxDelete int64
	// Overwrite treats every destination object as ours.
	Overwrite bool
	DryRun    bool
	// FillOnly leaves alone every key that the destination already has.
	FillOnly bool
	// ReadOnce accepts one read of an object that has no checksum to check.
	ReadOnce     bool
	NoProvenance bool
}

// A Copier makes keys at the destination match the source.
type Copier struct {
	*Pair
	opts      CopyOptions
	brake     brake
	exclusive exclusivity
}

// NewCopier returns a Copier that is safe for concurrent use.
func NewCopier(p *Pair, o CopyOptions) *Copier {
	return &Copier{Pair: p, opts: o, brake: brake{limit: o.MaxDelete}}
}

// One reconciles one key.
func (c *Copier) One(ctx context.Context, key string) Outcome {
	t := &task{Outcome: Outcome{Key: key, Err: c.checkKey(key)}}
	c.settle(ctx, t, roundOptions{})
	return t.Outcome
}

// roundOptions is what a task takes from its batch.
type roundOptions struct {
	filter *stream.Filter
	// lookLater leaves the second look at the source to the batch.
	lookLater bool
	// probe means that enough writes follow to be worth a test of conditions.
	probe bool
}

// settle goes round look, decide, act and look again until the key holds still.
func (c *Copier) settle(ctx context.Context, t *task, o roundOptions) {
	t.done = true
	for t.Err == nil {
		var err error
		if !t.acted {
			t.rounds++
			if err = c.step(ctx, t, o); err == nil && (!t.acted || o.lookLater) {
				return
			}
		}
		if err == nil {
			if err = c.lookAgain(ctx, t); err == nil {
				t.Err = c.withheld(t.basis)
				return
			}
		}
		t.acted, t.src, t.dstAbsent = false, nil, false
		t.Err = giveUp(err, t.rounds)
	}
}

// giveUp returns nil if another round may mend err.
func giveUp(err error, rounds int) error {
	switch class := store.ClassOf(err); class {
	case store.Checksum:
		if rounds < maxRounds && store.AttemptsOf(err) == 1 { // or the store has already tried again
			return nil
		}
	case store.Changed, store.Precondition, store.NotFound:
		if rounds < maxRounds {
			return nil
		}
		return &store.Error{Class: store.Changed, Err: fmt.Errorf("the object kept changing; run again when it is quieter: %w", err)}
	}
	return err
}

// step looks, decides and acts once.
func (c *Copier) step(ctx context.Context, t *task, o roundOptions) error {
	v, what, err := c.look(ctx, t)
	if err != nil {
		return err
	}
	if t.extra && t.Result == "" && v.excluded(t.Key, o.filter) {
		t.Result = stream.Skipped
		return nil
	}
	t.basis = v.src
	buried := false
	if v.src != nil {
		if buried, err = c.buried(ctx, t.Key); err != nil {
			return err
		}
		if buried || v.src.Disabled && c.Disabled != CopyDisabled {
			v.src = nil
			what = v.decide(c.opts.Overwrite, "")
		}
	}
	if c.Tombstones != nil && !c.opts.Overwrite && !t.created && t.Result != stream.Copied {
		what = v.afterCutOver(what, buried, t.found())
	}
	if c.opts.FillOnly && v.dst != nil && (!t.created || what != write && what != remove) {
		what = skip
	}

	t.Absent = what == nothing
	switch what {
	case write:
		return c.write(ctx, t, v, o)
	case remove:
		// Taking back our own write of a moment ago needs nobody's leave.
		if c.opts.Delete || t.created {
			return c.remove(ctx, t, v.dst)
		}
		t.Result = stream.Kept
	case leave:
		t.Result = stream.Kept
	case altered:
		return store.Errorf(store.Altered, "the destination's copy was changed after objpipe wrote it; --overwrite replaces it")
	case readToSee:
		same, err := c.sameBytes(ctx, c.opts.Buffers, v.src, v.dst, nil)
		if !same {
			return cmp.Or(err, errConflict)
		}
	case conflict:
		return errConflict
	}
	t.Result = cmp.Or(t.Result, stream.Skipped)
	return c.withheld(t.basis)
}

var errConflict = store.Errorf(store.Conflict, "the destination holds a different object that objpipe did not write; --overwrite replaces it")

// look sees as little of both sides as a sound verdict needs.
func (c *Copier) look(ctx context.Context, t *task) (v view, what verdict, err error) {
	var dst *store.Info
	if !t.dstAbsent || t.src == nil || t.src.Size > minPart || !c.absenceHolds() {
		if dst, err = c.statDestination(ctx, t.Key); err != nil {
			return v, what, err
		}
	}
	if t.src != nil {
		v = c.view(t.Key, t.src, dst)
		what = v.decide(c.opts.Overwrite, t.found())
		readTellsAll := dst == nil && t.src.Size <= minPart && !t.src.Disabled && (!c.opts.DryRun || !v.dstTraits.PickyAttrs)
		if t.src.Described || readTellsAll || what == skip && v.settledWhenRead() && t.input == nil {
			return v, what, nil
		}
	}
	src, err := c.statSource(ctx, t.Key)
	v = c.view(t.Key, src, dst)
	return v, v.decide(c.opts.Overwrite, t.found()), err
}

// absenceHolds reports whether a listing's "absent" can be acted on: if the
// listing was wrong or is out of date, the destination refuses the write.
func (c *Copier) absenceHolds() bool {
	return c.exclusive.enforced.Load() || c.dst.Traits().Exclusive == store.Yes
}

// withheld is the failure for an object that was left out because it is disabled.
func (c *Copier) withheld(src *store.Info) error {
	if src == nil || !src.Disabled || c.Disabled == SkipDisabled || c.Disabled == CopyDisabled {
		return nil
	}
	return store.Errorf(store.Disabled, "the source has disabled the object, and a copy would be readable; pass --disabled skip or --disabled copy")
}

func (c *Copier) write(ctx context.Context, t *task, v view, o roundOptions) error {
	tr := transfer{Copier: c, key: t.Key, obj: v.src, readAt: time.Now()}
	tr.to = store.Write{Key: c.dstKey(t.Key), IfAbsent: v.dst == nil}
	tr.probe = o.probe && v.dst == nil && v.dstTraits.Exclusive == store.Unknown
	// A store that refuses the very ETag that it shows cannot do this condition.
	if v.dst != nil && v.dst.ETag != t.refusedETag {
		tr.to.IfETag = v.dst.ETag
	}
	if v.src.Archived && c.opts.DryRun {
		return store.Errorf(store.Archived, "source: the object is archived; --restore asks for its thaw")
	}
	if c.opts.DryRun {
		t.Result, t.Bytes = stream.Copied, v.src.Size
		return tr.accepted()
	}

	err := tr.run(ctx)
	refused := store.ClassOf(err) == store.Precondition
	if refused {
		t.refusedETag = tr.to.IfETag
	}
	// A retry after a lost reply is refused because of its own first attempt.
	if err == nil || refused && store.AttemptsOf(err) > 1 {
		t.Result, t.Bytes = stream.Copied, tr.obj.Size
		t.created = t.created || v.dst == nil
		t.input = withoutDiff(t.input)
	}
	if err != nil {
		return err
	}
	t.acted, t.basis, t.readAt = true, tr.obj, tr.readAt
	if buried, err := c.buried(ctx, t.Key); err != nil || buried {
		t.created = t.created || buried
		return cmp.Or(err, store.Errorf(store.Changed, "the key was deleted at the destination during the copy"))
	}
	return nil
}

// withoutDiff forgets a difference that has been repaired.
func withoutDiff(r *stream.Report) *stream.Report {
	if r == nil {
		return nil
	}
	return &stream.Report{Job: r.Job}
}

func (c *Copier) remove(ctx context.Context, t *task, dst *store.Info) error {
	if !t.created {
		if err := c.brake.pass(time.Now()); err != nil {
			return err
		}
	}
	if !c.opts.DryRun {
		if err := c.dst.Delete(ctx, dst); err != nil {
			return at("destination", err)
		}
		t.acted, t.readAt = true, time.Now()
	}
	t.Result, t.Bytes, t.Absent = stream.Deleted, 0, true
	return nil
}

// lookAgain fails with Changed if the source has moved since the task acted on
// it. Whoever writes last then also looks last, so no lock is needed to keep a
// slow copy from burying a newer one or reviving a deleted key.
func (c *Copier) lookAgain(ctx context.Context, t *task) error {
	now, err := c.statSource(ctx, t.Key)
	if err != nil {
		return err
	}
	if !sameState(t.basis, now) {
		return store.Errorf(store.Changed, "source: the object changed during the copy")
	}
	t.acted = false
	return nil
}

func sameState(before, now *store.Info) bool {
	if before == nil || now == nil {
		return before == now
	}
	return before.SameVersion(now.Object) && len(before.Attrs.Diff(now.Attrs)) == 0
}
