package md5lanes

import (
	"bytes"
	"crypto/md5"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
)

func TestSumsAgreeWithTheStandardLibrary(t *testing.T) {
	data := make([]byte, 1<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	var all sync.WaitGroup
	for worker := range uint64(40) { // more than there are hashers
		defer Expect(1)()
		all.Go(func() {
			random := rand.New(rand.NewPCG(worker, 0))
			for range 20 {
				part := data[random.IntN(64):][:random.IntN(400<<10)]
				want := md5.Sum(part)
				h, release := New()
				for chunk := range slices.Chunk(part, 1+random.IntN(200<<10)) {
					_, _ = h.Write(chunk)
				}
				if random.IntN(4) > 0 && !bytes.Equal(h.Sum(nil), want[:]) || Sum(part) != want { // some streams are given up
					t.Errorf("wrong sum of %d bytes", len(part))
				}
				release()
			}
		})
	}
	all.Wait()
}

func BenchmarkSum(b *testing.B) {
	data := make([]byte, 148<<10)
	b.SetBytes(int64(len(data)))
	b.SetParallelism(lanes)
	b.RunParallel(func(pb *testing.PB) {
		defer Expect(1)()
		for pb.Next() {
			Sum(data)
		}
	})
}
