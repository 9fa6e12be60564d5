package kodo

import (
	"context"

	"golang.org/x/sync/errgroup"

	"objpipe/internal/store"
)

// habits are the undocumented behaviours that Open finds out by trying them.
type habits struct {
	markers    markerSupport
	lastModify lastModifySupport
}

// markerSupport says for which keys a built marker is known to resume correctly.
type markerSupport int

const (
	noKey       markerSupport = iota
	existingKey               // markers for other keys are refused, which is safe
	anyKey
)

// lastModifySupport says which replies have lastModify. Stat is the truth, and
// listings are made to agree with it.
type lastModifySupport int

const (
	inBothOrNeither lastModifySupport = iota
	onlyInListings
	onlyInStat
)

const (
	sampleSize = 16
	// A write between two requests can make a good server look bad.
	probeTries = 2
)

// probe also shows that the credentials are good and the bucket is there.
func (s *Store) probe(ctx context.Context) (found habits, err error) {
	for range probeTries {
		sample, err := s.sample(ctx)
		if store.ClassOf(err) == store.Denied { // these keys may still be allowed to read
			return habits{}, nil
		}
		if err != nil {
			return habits{}, err
		}
		group, ctx := errgroup.WithContext(ctx)
		group.Go(func() (err error) { found.markers, err = s.probeMarkers(ctx, sample); return err })
		group.Go(func() (err error) { found.lastModify, err = s.probeLastModify(ctx, sample); return err })
		if err := group.Wait(); err != nil || found.markers != noKey || len(sample) < 2 {
			return found, err
		}
	}
	return found, nil
}

// sample returns the bucket's first keys: at least two, if it has them.
func (s *Store) sample(ctx context.Context) ([]listedItem, error) {
	var items []listedItem
	for marker, limit := "", sampleSize; ; limit = store.PageSize {
		page, err := s.page(ctx, "", marker, limit)
		if err != nil {
			return nil, err
		}
		items, marker = append(items, page.Items...), page.Marker
		if len(items) >= 2 || marker == "" {
			return items[:min(len(items), sampleSize)], nil
		}
	}
}

// probeMarkers resumes at a key of the sample, and at a made-up key just behind
// it. Both must lead to the next key. Starting too late is the fault that only
// this can show, since a listing that skips keys looks like any other.
func (s *Store) probeMarkers(ctx context.Context, sample []listedItem) (markerSupport, error) {
	for i := len(sample) - 1; i > 0; i-- {
		existing, next := sample[i-1].Key, sample[i].Key
		madeUp := existing + "!"
		if madeUp >= next {
			continue
		}
		got, err := s.keyBehind(ctx, existing)
		if err != nil || got != next {
			return noKey, unlessRefused(err)
		}
		switch got, err = s.keyBehind(ctx, madeUp); {
		case markerRefused(err):
			return existingKey, nil
		case err != nil || got != next:
			return noKey, err
		}
		return anyKey, nil
	}
	return noKey, nil
}

func unlessRefused(err error) error {
	if markerRefused(err) {
		return nil
	}
	return err
}

// keyBehind returns the first key, other than key itself, that a built marker leads to.
func (s *Store) keyBehind(ctx context.Context, key string) (string, error) {
	for marker, limit := builtMarker(key), 2; marker != ""; limit = store.PageSize {
		page, err := s.page(ctx, "", marker, limit)
		if err != nil {
			return "", err
		}
		for _, item := range page.Items {
			if item.Key != key {
				return item.Key, nil
			}
		}
		marker = page.Marker
	}
	return "", nil
}

func (s *Store) probeLastModify(ctx context.Context, sample []listedItem) (lastModifySupport, error) {
	keys := make([]string, len(sample))
	for i, item := range sample {
		keys[i] = item.Key
	}
	replies, err := s.statAll(ctx, keys)
	if store.ClassOf(err) == store.Denied { // these keys may still be allowed to list
		return inBothOrNeither, nil
	}
	var listed, stated bool
	for i, reply := range replies {
		if reply != nil {
			listed = listed || sample[i].LastModify != 0
			stated = stated || reply.LastModify != 0
		}
	}
	switch {
	case listed == stated:
		return inBothOrNeither, err
	case listed:
		return onlyInListings, nil
	}
	return onlyInStat, nil
}
