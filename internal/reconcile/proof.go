package reconcile

import (
	"context"
	"crypto/md5"
	"hash"

	"objpipe/internal/md5lanes"
	"objpipe/internal/store"
)

// wholeMD5 spells an MD5 as a proof does.
type wholeMD5 struct{ hash.Hash }

func (h wholeMD5) Checksum() string { return store.Digest(h.Sum(nil)).Hex() }

// proofHash starts the checksum that a proof names. It returns nil if there is
// none, and for a plain MD5, which callers can have more cheaply.
func proofHash(p store.Proof) store.Hash {
	switch {
	case p.Fold != nil:
		return &partsHash{part: md5.New(), sizes: p.Parts, fold: p.Fold}
	case p.NewHash != nil:
		return p.NewHash()
	}
	return nil
}

// partsHash takes the MD5 of each of consecutive parts. The last runs to the end.
type partsHash struct {
	sizes  []int64
	fold   func([]store.Digest) string
	part   hash.Hash
	filled int64
	sums   []store.Digest
}

func (h *partsHash) Write(p []byte) (int, error) {
	total := len(p)
	for len(h.sizes) > 1 && h.filled+int64(len(p)) >= h.sizes[0] {
		n := h.sizes[0] - h.filled
		h.part.Write(p[:n])
		h.sums = append(h.sums, store.Digest(h.part.Sum(nil)))
		h.part.Reset()
		p, h.sizes, h.filled = p[n:], h.sizes[1:], 0
	}
	h.part.Write(p)
	h.filled += int64(len(p))
	return total, nil
}

func (h *partsHash) Checksum() string {
	return h.fold(append(h.sums, store.Digest(h.part.Sum(nil))))
}

// judge compares the checksum of what was read, "" if there is none, with the
// proof. Where that settles nothing, it calls readAgain.
func (c *Copier) judge(proof store.Proof, got string, readAgain func() error) error {
	switch {
	case proof.Local, got != "" && got == proof.Want:
		return nil
	case got != "" && !proof.Guess:
		hint := proof.Hint
		if hint != "" {
			hint = "; " + hint
		}
		return store.Errorf(store.Checksum, "source: the bytes read have checksum %s, not %s%s", got, proof.Want, hint)
	case c.opts.ReadOnce:
		return nil
	}
	return readAgain()
}

// readAgain refills buf and checks it against the sum of the first read. It
// asks for other ranges, so that a fault tied to the request does not repeat.
func (c *Copier) readAgain(ctx context.Context, src *store.Info, off int64, buf []byte, first store.Digest) error {
	cut := len(buf) / 3
	for _, piece := range [][]byte{buf[:cut], buf[cut:]} {
		if len(piece) == 0 {
			continue
		}
		if _, err := c.src.Read(ctx, src, off, piece); err != nil {
			return at("source", err)
		}
		off += int64(len(piece))
	}
	if md5lanes.Sum(buf) != first {
		return store.Errorf(store.Checksum, "source: two reads of the object gave different bytes")
	}
	return nil
}
