// Package reconcile owns the one rule behind bulk copies, events, repair,
// verification and read-through: look at both sides of a key, decide, act, and
// look at the source again.
package reconcile

import (
	"context"
	"fmt"
	"strings"
	"time"

	"objpipe/internal/store"
	"objpipe/internal/stream"
)

// A Pair is a source, a destination, and the mapping of keys between them.
type Pair struct {
	// Tombstones, if set, names the keys that must not be brought back.
	Tombstones Tombstones
	// Disabled says what to do with objects that the source has withdrawn.
	Disabled DisabledPolicy

	src    store.Source
	dst    store.Destination
	srcLoc store.Location
	// prefix is what every key of the job starts with. A destination key is the
	// source's with strip taken off and folder put in front.
	prefix, strip, folder string
}

// Tombstones knows which keys were deleted at the destination after cut-over.
type Tombstones interface {
	Has(ctx context.Context, dstKey string) (bool, error)
}

// A DisabledPolicy is a treatment of objects that the source has disabled.
type DisabledPolicy string

// The treatments. The zero value acts as FailDisabled.
const (
	FailDisabled DisabledPolicy = "fail" // keep it from the destination, and say so
	SkipDisabled DisabledPolicy = "skip" // take it for gone
	CopyDisabled DisabledPolicy = "copy" // take it for an ordinary object
)

// NewPair joins two opened stores. It refuses a pair that overlaps.
func NewPair(src store.Source, srcLoc store.Location, dst store.Destination, dstLoc store.Location, strip string) (*Pair, error) {
	if !nested(srcLoc.Prefix, strip) {
		return nil, store.Errorf(store.Config, "no key under %s starts with --strip-prefix %q", srcLoc, strip)
	}
	p := &Pair{src: src, dst: dst, srcLoc: srcLoc, prefix: max(srcLoc.Prefix, strip), strip: strip, folder: dstLoc.Folder()}
	if nested(src.Traits().Place+srcLoc.Prefix, dst.Traits().Place+p.dstKey(p.prefix)) {
		return nil, OverlapError(srcLoc, dstLoc)
	}
	return p, nil
}

// OverlapError refuses a destination that shares objects with the source.
func OverlapError(src, dst store.Location) error {
	return store.Errorf(store.Config, "%s and %s overlap, and the source is never written; choose a destination outside it", src, dst)
}

func nested(a, b string) bool { return strings.HasPrefix(a, b) || strings.HasPrefix(b, a) }

// checkKey refuses a key that has no place at the destination.
func (p *Pair) checkKey(key string) error {
	switch {
	case !strings.HasPrefix(key, p.srcLoc.Prefix):
		return store.Errorf(store.Unsupported, "the key is outside %s; keys are whole, so they start with the source's prefix", p.srcLoc)
	case !strings.HasPrefix(key, p.strip):
		return store.Errorf(store.Unsupported, "the key does not start with --strip-prefix %q; list only that prefix", p.strip)
	case p.folder == "" && key == p.strip:
		return store.Errorf(store.Unsupported, "--strip-prefix leaves nothing of the key; leave it out with lsobj --start-after %q", key)
	}
	return nil
}

func (p *Pair) dstKey(key string) string { return p.folder + key[len(p.strip):] }

// SourceKey returns the source key that maps to dstKey, if there is one.
func (p *Pair) SourceKey(dstKey string) (string, bool) {
	rest, ok := strings.CutPrefix(dstKey, p.folder)
	key := p.strip + rest
	return key, ok && key != "" && strings.HasPrefix(key, p.prefix)
}

// dstRange maps a range of source keys; ok is false if it holds none of the job's.
func (p *Pair) dstRange(r store.Range) (mapped store.Range, ok bool) {
	if strings.HasPrefix(r.After, p.prefix) {
		mapped.After = p.dstKey(r.After)
	} else if r.After > p.prefix {
		return mapped, false
	}
	if r.Upto != "" && strings.HasPrefix(r.Upto, p.prefix) {
		mapped.Upto = p.dstKey(r.Upto)
		return mapped, mapped.Upto != ""
	}
	return mapped, !r.EndsBefore(p.prefix)
}

// statSource describes a key, or returns nil if the source says that it is gone.
func (p *Pair) statSource(ctx context.Context, key string) (*store.Info, error) {
	return stat(ctx, p.src, "source", key)
}

func (p *Pair) statDestination(ctx context.Context, key string) (*store.Info, error) {
	return stat(ctx, p.dst, "destination", p.dstKey(key))
}

func stat(ctx context.Context, s store.Source, side, key string) (*store.Info, error) {
	info, err := s.Stat(ctx, key)
	if store.ClassOf(err) == store.NotFound {
		return nil, nil
	}
	return info, at(side, err)
}

func (p *Pair) buried(ctx context.Context, key string) (bool, error) {
	if p.Tombstones == nil {
		return false, nil
	}
	found, err := p.Tombstones.Has(ctx, p.dstKey(key))
	return found, at("tombstones", err)
}

// checkTyped keeps a key with stray white space from passing for settled because
// neither side has it. Keys are never trimmed, so it can only be refused.
func (p *Pair) checkTyped(ctx context.Context, t *task, meter *Meter) {
	if t.Err != nil || !t.Absent || t.Result != stream.Skipped {
		return
	}
	if trimmed := strings.TrimSpace(t.Key); trimmed != t.Key && trimmed != "" {
		var src *store.Info
		if src, t.Err = p.statSource(ctx, trimmed); src != nil {
			t.Err = store.Errorf(store.NotFound, "neither side has this key, but the source has %q; take the white space around it out of the input", trimmed)
		}
	}
	if t.Err == nil {
		meter.Unknown.Add(1)
	}
}

// at says which store an error came from.
func at(side string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", side, err)
}

// clockSlack covers stores' whole-second times and the error in measuring skew.
const clockSlack = 2 * time.Second

// wellAfter reports whether a is later than b beyond any doubt about clocks.
func wellAfter(a, b time.Time) bool { return a.Sub(b) >= clockSlack }
