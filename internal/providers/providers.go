// Package providers owns the choice of provider for a location. It is the only
// package that imports them all.
package providers

import (
	"context"
	"fmt"

	"objpipe/internal/store"
	"objpipe/internal/store/fs"
	"objpipe/internal/store/kodo"
	"objpipe/internal/store/s3"
	"objpipe/internal/store/upyun"
)

// OpenSource opens a location for reading. It fails with a Config error if the
// settings are wrong, and with a job-level class if the store is not usable.
func OpenSource(ctx context.Context, loc store.Location, o store.Options) (store.Source, error) {
	src, err := open(ctx, loc, o)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", loc, err)
	}
	return src, nil
}

// OpenDestination opens a location for writing.
func OpenDestination(ctx context.Context, loc store.Location, o store.Options) (store.Destination, error) {
	if loc.Provider != store.S3 && loc.Provider != store.Dir {
		return nil, store.Errorf(store.Config, "%s can only be a source; a destination is s3://… or a directory", loc)
	}
	src, err := OpenSource(ctx, loc, o)
	if err != nil {
		return nil, err
	}
	return src.(store.Destination), nil
}

func open(ctx context.Context, loc store.Location, o store.Options) (store.Source, error) {
	switch loc.Provider {
	case store.S3:
		return s3.Open(ctx, loc, o)
	case store.Dir:
		return fs.Open(ctx, loc, o)
	case store.Kodo:
		return kodo.Open(ctx, loc, o)
	case store.Upyun:
		return upyun.Open(ctx, loc, o)
	}
	return nil, store.Errorf(store.Config, "no provider %q", loc.Provider)
}
