package s3

import (
	"context"
	"net/http"
	"slices"
	"strconv"

	"golang.org/x/sync/errgroup"

	"objpipe/internal/store"
)

const (
	mebibyte = 1 << 20
	// partLookups is how many parts of one object are measured at once.
	partLookups = 16
)

// usualPartSizes are the defaults of common clients, the likeliest first.
var usualPartSizes = []int64{
	8 * mebibyte, 5 * mebibyte, 16 * mebibyte, 15 * mebibyte, 10 * mebibyte, 64 * mebibyte, 32 * mebibyte,
	50 * mebibyte, 100 * mebibyte, 128 * mebibyte, 256 * mebibyte, 512 * mebibyte,
}

// Proof implements store.Source.
func (s *Store) Proof(ctx context.Context, obj *store.Info) (store.Proof, error) {
	if obj.MD5 != "" {
		return store.Proof{MD5: true, Want: obj.MD5}, nil
	}
	n := partCount(obj.ETag)
	if obj.Opaque || s.dialect.parts == nil || n == 0 || int64(n) > obj.Size+1 {
		return store.Proof{}, nil
	}
	proof := store.Proof{Fold: s.dialect.parts.fold, Want: obj.ETag}
	var err error
	if proof.Parts, err = s.partSizes(ctx, obj, n); err != nil {
		return store.Proof{}, err
	}
	if proof.Parts == nil {
		proof.Parts, proof.Guess = guessParts(obj.Size, n), true
	}
	if proof.Parts == nil {
		return store.Proof{}, nil
	}
	return proof, nil
}

// partSizes asks for the size of each part. It returns nil if the store will not say.
func (s *Store) partSizes(ctx context.Context, obj *store.Info, n int) ([]int64, error) {
	if s.noPartSizes.Load() {
		return nil, nil
	}
	sizes := make([]int64, n)
	measure := func(ctx context.Context, i int) error {
		resp, err := s.ask(ctx, http.MethodHead, obj.Key, "partNumber="+strconv.Itoa(i+1))
		if f := faultOf(err); f.notImplemented() || f.status/100 == 4 && store.ClassOf(err) != store.Throttled {
			return nil // the sizes will not add up; if the object has gone, reading it will tell
		} else if err != nil {
			return err
		}
		sizes[i] = resp.ContentLength
		// Some stores answer with the part's own ETag, which proves no change.
		if etag := cleanETag(first(resp.Header, "Etag")); partCount(etag) > 0 {
			return checkVersion(obj, obj.Size, etag)
		}
		return nil
	}
	if err := measure(ctx, 0); err != nil || sizes[0] <= 0 {
		return nil, err
	}
	if n > 1 && sizes[0] == obj.Size {
		s.noPartSizes.Store(s.dialect.untried) // it ignored the question
		return nil, nil
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(partLookups)
	for i := 1; i < n; i++ {
		group.Go(func() error { return measure(ctx, i) })
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	left := obj.Size
	for _, size := range sizes {
		left -= size
	}
	if left != 0 || slices.Min(sizes) < 0 {
		return nil, nil
	}
	return sizes, nil
}

// guessParts cuts size into n parts, all but the last of the likeliest one size.
func guessParts(size int64, n int) []int64 {
	if n == 1 {
		return []int64{size}
	}
	least := (size + int64(n) - 1) / int64(n)
	for _, part := range append(slices.Clip(usualPartSizes), (least+mebibyte-1)/mebibyte*mebibyte, least) {
		if last := size - part*int64(n-1); last > 0 && last <= part {
			return append(slices.Repeat([]int64{part}, n-1), last)
		}
	}
	return nil
}
