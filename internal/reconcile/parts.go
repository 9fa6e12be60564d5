package reconcile

import (
	"context"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"objpipe/internal/md5lanes"
	"objpipe/internal/store"
)

const (
	// partsAtOnce bounds one object's parts in flight; the budget bounds them all.
	partsAtOnce  = 16
	abortTimeout = 30 * time.Second
)

// A piece is a stretch of an object, with a buffer for it.
type piece struct {
	index int
	off   int64
	bytes []byte
}

// eachPiece runs work on consecutive pieces of the given sizes, several at once.
// Buffers are borrowed in order, so work may wait for an earlier piece.
func (b *Buffers) eachPiece(ctx context.Context, sizes []int64, work func(context.Context, piece) error) error {
	group, inner := errgroup.WithContext(ctx)
	group.SetLimit(partsAtOnce)
	var off int64
	for i, size := range sizes {
		loan, err := b.borrow(inner, size)
		if err != nil {
			group.Go(func() error { return err })
			break
		}
		p := piece{i, off, loan.bytes}
		group.Go(func() error { return loan.settle(work(inner, p)) })
		off += size
	}
	return group.Wait()
}

// inParts copies the object as ranged reads and an upload in parts, which is
// completed only when all its bytes have passed the source's checksum.
func (t *transfer) inParts(ctx context.Context, proof store.Proof, sizes []int64) (err error) {
	contentMD5 := t.obj.MD5
	if proof.MD5 {
		contentMD5 = proof.Want
	}
	upload, err := t.dst.Begin(ctx, t.describe(contentMD5))
	if err != nil {
		return at("destination", err)
	}
	defer func() {
		if err != nil {
			ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), abortTimeout)
			defer cancel()
			_ = upload.Abort(ctx) // the failure that led here is the one to report
		}
	}()

	sums, got, err := t.sendParts(ctx, upload, proof, sizes)
	if err != nil {
		return err
	}
	err = t.judge(proof, got, func() error {
		return t.opts.Buffers.eachPiece(ctx, sizes, func(ctx context.Context, p piece) error {
			return t.readAgain(ctx, t.obj, p.off, p.bytes, sums[p.index])
		})
	})
	if err != nil {
		return err
	}
	return at("destination", upload.Complete(ctx))
}

// sendParts returns each part's MD5 and the checksum that the proof asks for.
func (t *transfer) sendParts(ctx context.Context, upload store.Upload, proof store.Proof, sizes []int64) ([]store.Digest, string, error) {
	sums := make([]store.Digest, len(sizes))
	sameParts := proof.Fold != nil && slices.Equal(sizes, proof.Parts)
	var whole *orderedHash
	if proof.MD5 {
		h, release := md5lanes.New()
		defer release()
		defer md5lanes.Expect(1)()
		whole = newOrderedHash(wholeMD5{h}, len(sizes))
	} else if h := proofHash(proof); h != nil && !sameParts {
		whole = newOrderedHash(h, len(sizes))
	}
	err := t.opts.Buffers.eachPiece(ctx, sizes, func(ctx context.Context, p piece) error {
		if _, err := t.src.Read(ctx, t.obj, p.off, p.bytes); err != nil {
			return at("source", err)
		}
		both, ctx := errgroup.WithContext(ctx)
		if whole != nil {
			both.Go(func() error { return whole.add(ctx, p) })
		}
		both.Go(func() error {
			sums[p.index] = md5lanes.Sum(p.bytes)
			if err := upload.Put(ctx, p.index+1, p.off, p.bytes, sums[p.index]); err != nil {
				return at("destination", err)
			}
			t.opts.Meter.addBytes(int64(len(p.bytes)))
			return nil
		})
		return both.Wait()
	})
	switch {
	case err != nil:
		return nil, "", err
	case sameParts:
		return sums, proof.Fold(sums), nil
	case whole != nil:
		return sums, whole.Checksum(), nil
	}
	return sums, "", nil
}

// An orderedHash hashes pieces in order, whatever the order of their arrival.
type orderedHash struct {
	store.Hash
	turns []chan struct{}
}

func newOrderedHash(h store.Hash, pieces int) *orderedHash {
	o := &orderedHash{h, make([]chan struct{}, pieces+1)}
	for i := range o.turns {
		o.turns[i] = make(chan struct{})
	}
	close(o.turns[0])
	return o
}

func (o *orderedHash) add(ctx context.Context, p piece) error {
	select {
	case <-o.turns[p.index]:
	case <-ctx.Done():
		return ctx.Err()
	}
	defer close(o.turns[p.index+1])
	_, err := o.Write(p.bytes)
	return err
}
