package kodo

import (
	"context"
	"crypto/sha1"
	"encoding/base64"
	"hash"
	"slices"

	"objpipe/internal/store"
)

// Kodo's hash is a SHA-1 behind one byte that says what was hashed.
const (
	opaqueHash = 0    // no shape that Kodo documents
	blockHash  = 0x16 // the content, of one block at most
	blocksHash = 0x96 // the SHA-1s of its blocks
	partsHash  = 0x9e // the SHA-1s from its upload parts' own hashes

	blockSize = 4 << 20
)

func hashKind(text string, size int64) byte {
	raw, err := base64.URLEncoding.DecodeString(text)
	if err != nil || len(raw) != 1+sha1.Size {
		return opaqueHash
	}
	if kind := raw[0]; kind == partsHash || kind == blockHash && size <= blockSize || kind == blocksHash && size > blockSize {
		return kind
	}
	return opaqueHash
}

// Proof recomputes Kodo's hash or, where that cannot be done, its MD5. It makes
// a request only for an object that was uploaded in irregular parts.
func (s *Store) Proof(ctx context.Context, obj *store.Info) (store.Proof, error) {
	proof := store.Proof{Want: obj.ETag, Hint: s.domainHint}
	switch hashKind(obj.ETag, obj.Size) {
	case blockHash, blocksHash:
		proof.NewHash = func() store.Hash { return newBlockHasher() }
		return proof, nil
	case partsHash:
		reply, err := s.stat(ctx, obj.Key, "?needparts=true")
		if err != nil {
			return store.Proof{}, err
		}
		if reply.Hash != obj.ETag {
			return store.Proof{}, errChanged
		}
		if tiles(reply.Parts, obj.Size) {
			proof.NewHash = func() store.Hash { return newPartHasher(reply.Parts) }
			return proof, nil
		}
	}
	proof.MD5, proof.Want = obj.MD5 != "", obj.MD5
	return proof, nil
}

func tiles(parts []int64, size int64) bool {
	for _, n := range parts {
		size -= n
	}
	return len(parts) > 0 && slices.Min(parts) >= 0 && size == 0
}

func spell(kind byte, digest []byte) string {
	return base64.URLEncoding.EncodeToString(append([]byte{kind}, digest...))
}

// A blockHasher computes a blockHash or blocksHash.
type blockHasher struct {
	block  hash.Hash
	filled int    // bytes in block
	sums   []byte // of the blocks before it
}

func newBlockHasher() *blockHasher { return &blockHasher{block: sha1.New()} }

func (h *blockHasher) Write(p []byte) (int, error) {
	for rest := p; len(rest) > 0; {
		if h.filled == blockSize {
			h.sums, h.filled = h.block.Sum(h.sums), 0
			h.block.Reset()
		}
		n := min(len(rest), blockSize-h.filled)
		h.block.Write(rest[:n])
		h.filled, rest = h.filled+n, rest[n:]
	}
	return len(p), nil
}

func (h *blockHasher) digest() (kind byte, sum []byte) {
	if len(h.sums) == 0 {
		return blockHash, h.block.Sum(nil)
	}
	all := sha1.Sum(h.block.Sum(h.sums))
	return blocksHash, all[:]
}

func (h *blockHasher) Checksum() string { return spell(h.digest()) }

// A partHasher computes a partsHash.
type partHasher struct {
	parts  []int64 // the sizes of the unfinished parts
	part   *blockHasher
	filled int64 // bytes in part
	sums   hash.Hash
}

func newPartHasher(parts []int64) *partHasher {
	return &partHasher{parts: parts, part: newBlockHasher(), sums: sha1.New()}
}

func (h *partHasher) Write(p []byte) (int, error) {
	rest := p
	for len(h.parts) > 0 && h.filled+int64(len(rest)) >= h.parts[0] {
		n := h.parts[0] - h.filled
		_, _ = h.part.Write(rest[:n]) // a hash takes everything
		_, sum := h.part.digest()
		h.sums.Write(sum)
		h.parts, h.part, h.filled, rest = h.parts[1:], newBlockHasher(), 0, rest[n:]
	}
	_, _ = h.part.Write(rest)
	h.filled += int64(len(rest))
	return len(p), nil
}

func (h *partHasher) Checksum() string {
	if h.filled > 0 { // bytes that belong to no whole part must not go unnoticed
		return h.part.Checksum()
	}
	return spell(partsHash, h.sums.Sum(nil))
}
