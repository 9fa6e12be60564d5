package reconcile

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"slices"

	"objpipe/internal/store"
)

const (
	compareChunk = 4 << 20
	// A difference is believed when this many reads in a row show it, since a
	// read can be damaged on the way.
	compareReads = 3
)

var errBytesDiffer = errors.New("the bytes differ")

// sameBytes reads two objects of one size and compares them.
func (p *Pair) sameBytes(ctx context.Context, buffers *Buffers, src, dst *store.Info, meter *Meter) (bool, error) {
	// Each buffer holds a chunk of both sides.
	sizes := slices.Repeat([]int64{2 * compareChunk}, int(src.Size/compareChunk))
	if rest := src.Size % compareChunk; rest > 0 {
		sizes = append(sizes, 2*rest)
	}
	err := buffers.eachPiece(ctx, sizes, func(ctx context.Context, both piece) error {
		off, n := both.off/2, len(both.bytes)/2
		original, copied := both.bytes[:n], both.bytes[n:]
		for range compareReads {
			if _, err := p.src.Read(ctx, src, off, original); err != nil {
				return at("source", err)
			}
			if _, err := p.dst.Read(ctx, dst, off, copied); err != nil {
				return at("destination", err)
			}
			if bytes.Equal(original, copied) {
				meter.addBytes(int64(n))
				return nil
			}
		}
		return errBytesDiffer
	})
	if errors.Is(err, errBytesDiffer) {
		return false, nil
	}
	return err == nil, err
}

// sha256Of reads an object and returns its SHA-256 in hex.
func sha256Of(ctx context.Context, buffers *Buffers, s store.Source, obj *store.Info) (string, error) {
	h := sha256.New()
	err := buffers.lend(ctx, min(obj.Size, compareChunk), func(buf []byte) error {
		for off := int64(0); off < obj.Size; off += compareChunk {
			chunk := buf[:min(compareChunk, obj.Size-off)]
			if _, err := s.Read(ctx, obj, off, chunk); err != nil {
				return err
			}
			h.Write(chunk)
		}
		return nil
	})
	return hex.EncodeToString(h.Sum(nil)), err
}
