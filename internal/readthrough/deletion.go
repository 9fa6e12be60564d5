package readthrough

import "context"

// A deletion keeps the tombstone of one key that a request may delete.
//
// A tombstone only stops fills, so it hides nothing while the destination has
// the key. Such a key gets its tombstone before the request is passed on, and a
// crash at any point leaves the destination's own verdict in force. For a key
// that the destination lacks, the tombstone is the delete: it is written once
// the destination has accepted the request, and before the caller hears so.
type deletion struct {
	target
	// needsObject means that the reply will not show what became of the key, so it
	// is filled first, and the destination's state decides.
	needsObject bool

	wasPresent, added bool
}

// newDeletion describes a delete that is plain if it has no condition or
// sub-resource. No fill can supply a version, so that kind needs none.
func newDeletion(t target, plain, ofVersion bool) *deletion {
	t.sure = t.sure && plain && !ofVersion
	return &deletion{target: t, needsObject: !t.sure && !ofVersion}
}

// prepare runs before the request is passed on.
func (d *deletion) prepare(ctx context.Context) error {
	now, err := d.bucket.look(ctx, d.key)
	if d.wasPresent = now != nil; d.wasPresent {
		d.added, err = d.bucket.tombstones.Add(ctx, d.key)
	}
	return err
}

// settle runs after the destination has answered.
func (d *deletion) settle(ctx context.Context, accepted bool) error {
	switch {
	case d.sure && accepted:
		return d.bury(ctx)
	case !d.wasPresent:
		return nil
	case !d.survives(ctx):
		return d.bury(ctx)
	case !d.added:
		return nil
	}
	err := d.bucket.tombstones.Remove(ctx, d.key)
	// Another delete of the key may have relied on this tombstone meanwhile.
	if !d.survives(ctx) {
		return d.bury(ctx)
	}
	return err
}

// survives reports whether the destination is known to have the key still.
func (d *deletion) survives(ctx context.Context) bool {
	now, err := d.bucket.look(ctx, d.key)
	return err == nil && now != nil
}

func (d *deletion) bury(ctx context.Context) error {
	_, err := d.bucket.tombstones.Add(ctx, d.key)
	return err
}
