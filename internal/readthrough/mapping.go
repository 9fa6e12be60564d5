package readthrough

import (
	"context"
	"slices"
	"sync/atomic"

	"golang.org/x/sync/singleflight"

	"objpipe/internal/providers"
	"objpipe/internal/reconcile"
	"objpipe/internal/store"
	"objpipe/internal/tombstone"
)

// A Mapping says that what Dst lacks may be found in Src.
type Mapping struct {
	Src, Dst store.Location
}

// A bucket is a destination bucket that has mappings.
type bucket struct {
	name       string
	store      store.Destination
	tombstones *tombstone.Set
	mappings   []*mapping
}

// maps reports whether some source may have the key.
func (b *bucket) maps(key string) bool {
	return slices.ContainsFunc(b.mappings, func(m *mapping) bool {
		_, mapped := m.keys.SourceKey(key)
		return mapped
	})
}

// holds reports whether the store can keep the key as it is.
func (b *bucket) holds(key string) bool {
	return b.store.Accepts(&store.Info{Object: store.Object{Key: key}}) == nil
}

// look describes what the destination has under the key, or returns nil.
func (b *bucket) look(ctx context.Context, key string) (*store.Info, error) {
	if !b.holds(key) {
		return nil, nil
	}
	info, err := b.store.Stat(ctx, key)
	if store.ClassOf(err) == store.NotFound {
		return nil, nil
	}
	return info, err
}

// A mapping fills from one source, which it opens when it can.
type mapping struct {
	Mapping
	// source names Src in reports; it is empty where the stream's start does so.
	source  string
	strip   string
	dst     guarded
	options store.Options
	buffers *reconcile.Buffers
	// keys only translates keys, which deletes need while the source is down.
	keys *reconcile.Pair

	opening singleflight.Group
	copier  atomic.Pointer[reconcile.Copier]
}

// unopened stands in for a source in a Pair that does no I/O.
type unopened struct{ store.Source }

func (unopened) Traits() store.Traits { return store.Traits{Place: "\x00"} }

func (m *mapping) open(ctx context.Context) error {
	_, err, _ := m.opening.Do("", func() (any, error) {
		src, err := providers.OpenSource(ctx, m.Src, m.options)
		if err != nil {
			return nil, err
		}
		pair, err := reconcile.NewPair(src, m.Src, m.dst, m.Dst, m.strip)
		if err != nil {
			return nil, err
		}
		pair.Tombstones = m.dst.bucket.tombstones
		m.copier.Store(reconcile.NewCopier(pair, reconcile.CopyOptions{Buffers: m.buffers, FillOnly: true}))
		return nil, nil
	})
	return err
}

func (m *mapping) copy(ctx context.Context, key string) reconcile.Outcome {
	if m.copier.Load() == nil {
		if err := m.open(ctx); err != nil {
			return reconcile.Outcome{Key: key, Err: err}
		}
	}
	return m.copier.Load().One(ctx, key)
}
