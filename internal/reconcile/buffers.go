package reconcile

import (
	"context"
	"math/bits"
	"sync"

	"golang.org/x/sync/semaphore"
)

// Limits on the buffer budget. The least holds two of S3's smallest parts.
const (
	DefaultBuffer = 256 << 20
	MinBuffer     = 10 << 20
)

// Buffers lends the memory through which all object bytes pass, within a budget.
type Buffers struct {
	budget int64
	free   *semaphore.Weighted
	pools  [64 * classesPerDoubling]sync.Pool
}

// NewBuffers returns a lender of budget bytes, and of at least MinBuffer.
func NewBuffers(budget int64) *Buffers {
	budget = max(budget, MinBuffer)
	return &Buffers{budget: budget, free: semaphore.NewWeighted(budget)}
}

const classesPerDoubling = 4

// sizeClass rounds n up by at most a quarter, so that buffers can be reused.
func sizeClass(n int64) (index int, size int64) {
	below := uint64(max(n, 4096) - 1)
	shift := bits.Len64(below) - 3
	steps := below >> shift // 4 to 7
	return shift*classesPerDoubling + int(steps) - 4, int64(steps+1) << shift
}

// lend waits for n bytes of the budget, and runs use with a buffer of that size.
func (b *Buffers) lend(ctx context.Context, n int64, use func([]byte) error) error {
	loan, err := b.borrow(ctx, n)
	if err != nil {
		return err
	}
	return loan.settle(use(loan.bytes))
}

type loan struct {
	bytes  []byte
	lender *Buffers
}

// borrow serves callers in order of arrival. n must not exceed the budget.
func (b *Buffers) borrow(ctx context.Context, n int64) (*loan, error) {
	index, size := sizeClass(n)
	size = min(size, b.budget)
	if err := b.free.Acquire(ctx, size); err != nil {
		return nil, err
	}
	l, ok := b.pools[index].Get().(*loan)
	if !ok {
		l = &loan{make([]byte, size), b}
	}
	l.bytes = l.bytes[:n]
	return l, nil
}

// settle ends the loan and passes on the error of the work done with it. After
// a failure net/http may still be reading the buffer, so it is not used again.
func (l *loan) settle(err error) error {
	lender, size := l.lender, int64(cap(l.bytes))
	if index, _ := sizeClass(size); err == nil {
		lender.pools[index].Put(l)
	}
	lender.free.Release(size)
	return err
}
