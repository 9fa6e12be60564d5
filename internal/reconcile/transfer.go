package reconcile

import (
	"context"
	"slices"
	"time"

	"github.com/dustin/go-humanize"

	"objpipe/internal/md5lanes"
	"objpipe/internal/store"
)

const (
	// S3's limits on an upload in parts.
	minPart  = 5 << 20
	maxPart  = 5 << 30
	maxParts = 10_000

	usualPart = 8 << 20
	// An object up to this size goes in one request, and so keeps a plain ETag.
	largestSingle = 16 << 20
)

// A transfer is one copy of one version of an object.
type transfer struct {
	*Copier
	key string
	// obj is the source's object; it becomes Described on the way.
	obj *store.Info
	// to says under which key, and on which condition, to write.
	to     store.Write
	readAt time.Time
	// probe asks for a test of the destination's conditions after the write.
	probe bool
}

// run reads the object, checks it against the source's checksum, and stores it.
func (t *transfer) run(ctx context.Context) error {
	defer md5lanes.Expect(1)()
	if t.obj.Size <= minPart {
		return t.single(ctx, nil)
	}
	if err := t.accepted(); err != nil {
		return err
	}
	proof, err := t.src.Proof(ctx, t.obj)
	if err != nil {
		return at("source", err)
	}
	sizes, err := partSizes(t.obj.Size, proof.Parts, t.opts.Buffers.budget)
	switch {
	case err != nil:
		return err
	case len(sizes) == 1:
		return t.single(ctx, &proof)
	}
	return t.inParts(ctx, proof, sizes)
}

// partSizes cuts an object for upload. It keeps the source's own parts where it
// can: one MD5 a part then checks both download and upload, and the ETags match.
func partSizes(size int64, sourceParts []int64, budget int64) ([]int64, error) {
	if n := len(sourceParts); n > 1 && n <= maxParts && sourceParts[n-1] > 0 &&
		slices.Min(sourceParts[:n-1]) >= minPart && slices.Max(sourceParts) <= min(budget/2, maxPart) {
		return sourceParts, nil
	}
	if size <= min(largestSingle, budget) {
		return []int64{size}, nil
	}
	const mib = 1 << 20
	part := max(min(usualPart, budget/2), ((size-1)/(maxParts*mib)+1)*mib)
	if part > min(budget, maxPart) {
		return nil, store.Errorf(store.Unsupported, "an object of %s needs parts of %s; raise --buffer to at least twice that",
			humanize.IBytes(uint64(size)), humanize.IBytes(uint64(part)))
	}
	sizes := slices.Repeat([]int64{part}, int((size-1)/part))
	return append(sizes, (size-1)%part+1), nil
}

// accepted asks the destination whether it can hold what is known of the object.
func (t *transfer) accepted() error {
	obj := *t.obj
	obj.Key = t.to.Key
	return at("destination", t.dst.Accepts(&obj))
}

// describe completes the write with the object's attributes and provenance.
func (t *transfer) describe(contentMD5 string) store.Write {
	text := ""
	if !t.opts.NoProvenance {
		origin := provenance{id: t.originID(t.key), source: t.obj.Object, readAt: t.readAt}
		origin.source.MD5 = contentMD5
		text = origin.String()
	}
	w := t.to
	w.Size, w.ModTime, w.Attrs = t.obj.Size, t.obj.ModTime, withProvenance(t.obj.Attrs, text)
	return w
}

// single copies the object through one buffer. known is its proof, if fetched.
func (t *transfer) single(ctx context.Context, known *store.Proof) error {
	if err := t.accepted(); err != nil {
		return err
	}
	return t.opts.Buffers.lend(ctx, t.obj.Size, func(body []byte) error {
		read, err := t.src.Read(ctx, t.obj, 0, body)
		if err != nil {
			return at("source", err)
		}
		if !t.obj.Described {
			if t.obj = read; read.Disabled && t.Disabled != CopyDisabled {
				return store.Errorf(store.Changed, "source: the object was disabled after it was listed")
			}
			if err := t.accepted(); err != nil {
				return err
			}
		}
		sum := store.Digest(md5lanes.Sum(body))
		if err := t.check(ctx, known, body, sum); err != nil {
			return err
		}
		w := t.describe(sum.Hex())
		if err := t.dst.Put(ctx, w, body, sum); err != nil {
			return at("destination", err)
		}
		t.opts.Meter.addBytes(w.Size)
		if t.probe {
			t.exclusive.test(func() error {
				w.IfAbsent, w.IfETag = true, ""
				// This write is meant to fail, and a failed write's buffer is not reused.
				return t.dst.Put(ctx, w, slices.Clone(body), sum)
			})
		}
		return nil
	})
}

func (t *transfer) check(ctx context.Context, proof *store.Proof, body []byte, sum store.Digest) error {
	if proof == nil {
		fetched, err := t.src.Proof(ctx, t.obj)
		if err != nil {
			return at("source", err)
		}
		proof = &fetched
	}
	got := ""
	if proof.MD5 {
		got = sum.Hex()
	} else if h := proofHash(*proof); h != nil {
		_, _ = h.Write(body) // a hash takes everything
		got = h.Checksum()
	}
	return t.judge(*proof, got, func() error { return t.readAgain(ctx, t.obj, 0, body, sum) })
}
