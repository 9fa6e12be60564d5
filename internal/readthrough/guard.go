package readthrough

import (
	"context"
	"time"

	"objpipe/internal/store"
)

// guarded is the destination as fills see it. Each change waits for the gate and
// then looks at the key, which makes it conditional on any store, as far as
// requests through this process go.
type guarded struct {
	store.Destination
	bucket *bucket
	gate   *gate
	// patience bounds the wait for a caller's slow upload of the same key.
	patience time.Duration
}

func (g guarded) Put(ctx context.Context, w store.Write, body []byte, sum store.Digest) error {
	if g.Traits().KeepsBadBytes && len(body) > 0 {
		return g.putAsPart(ctx, w, body, sum)
	}
	return g.write(ctx, w, func() error { return g.Destination.Put(ctx, w, body, sum) })
}

// putAsPart keeps the bytes out of sight until they have passed their checksum.
// Callers would be served a damaged upload as a hit, for good if the proxy died.
func (g guarded) putAsPart(ctx context.Context, w store.Write, body []byte, sum store.Digest) error {
	upload, err := g.Begin(ctx, w)
	if err != nil {
		return err
	}
	if err = upload.Put(ctx, 1, 0, body, sum); err == nil {
		err = upload.Complete(ctx)
	}
	if err != nil {
		_ = upload.Abort(ctx) // the failure that led here is the one to report
	}
	return err
}

func (g guarded) Begin(ctx context.Context, w store.Write) (store.Upload, error) {
	upload, err := g.Destination.Begin(ctx, w)
	if err != nil {
		return nil, err
	}
	return guardedUpload{upload, g, w}, nil
}

type guardedUpload struct {
	store.Upload
	dst   guarded
	write store.Write
}

func (u guardedUpload) Complete(ctx context.Context) error {
	return u.dst.write(ctx, u.write, func() error { return u.Upload.Complete(ctx) })
}

func (g guarded) Delete(ctx context.Context, obj *store.Info) error {
	return g.alone(ctx, obj.Key, func(now *store.Info) error {
		switch {
		case now == nil:
			return nil
		case now.ETag != obj.ETag || provenance(now) != provenance(obj):
			return errOvertaken
		}
		return g.Destination.Delete(ctx, obj)
	})
}

var errOvertaken = store.Errorf(store.Precondition, "the key was written or deleted while it was being filled")

func (g guarded) write(ctx context.Context, w store.Write, commit func() error) error {
	return g.alone(ctx, w.Key, func(now *store.Info) error {
		// A fill may replace only its own earlier copy, when the source has moved on.
		if now != nil && (now.ETag != w.IfETag || provenance(now) == "") {
			return errOvertaken
		}
		switch deleted, err := g.bucket.tombstones.Has(ctx, w.Key); {
		case err != nil:
			return err
		case deleted:
			return errOvertaken
		}
		return commit()
	})
}

// alone runs change while no caller can write the key. It passes what the key
// holds, or nil.
func (g guarded) alone(ctx context.Context, key string, change func(now *store.Info) error) error {
	slot := target{bucket: g.bucket, key: key}.slot()
	waiting, cancel := context.WithTimeout(ctx, g.patience)
	defer cancel()
	if err := g.gate.enter(waiting, slot, true); err != nil {
		return store.Errorf(store.Throttled, "waiting for a caller's own write of the key: %w", err)
	}
	defer g.gate.leave(slot)
	now, err := g.bucket.look(ctx, key)
	if err != nil {
		return err
	}
	return change(now)
}

func provenance(obj *store.Info) string { return obj.Attrs.Meta[store.ProvenanceName] }
