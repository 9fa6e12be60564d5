package listing

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"
	"unicode/utf8"

	"objpipe/internal/store"
)

// listAndCheck lists ascending ranges and checks that the batches tile them and
// hold every key once.
func listAndCheck(t *testing.T, b *bucket, prefix string, workers int, ranges ...store.Range) {
	t.Helper()
	var mu sync.Mutex
	var batches []Batch
	err := Listing{b, prefix, workers}.Run(t.Context(), ranges, func(batch Batch) error {
		mu.Lock()
		defer mu.Unlock()
		batches = append(batches, batch)
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	slices.SortFunc(batches, func(a, b Batch) int { return strings.Compare(a.Range.After, b.Range.After) })
	var tiled []store.Range
	var got []string
	for _, batch := range batches {
		n := len(batch.Objects)
		if batch.Range.Empty() || batch.At.IsZero() || n > store.PageSize || n == store.PageSize && batch.Objects[n-1].Key != batch.Range.Upto {
			t.Fatalf("batch %q has %d keys, at %v", batch.Range, n, batch.At)
		}
		for _, o := range batch.Objects {
			if got = append(got, o.Key); !batch.Range.Contains(o.Key) {
				t.Fatalf("%q is outside its batch %q", o.Key, batch.Range)
			}
		}
		if last := len(tiled) - 1; last >= 0 && tiled[last].Upto == batch.Range.After {
			tiled[last].Upto = batch.Range.Upto
		} else {
			tiled = append(tiled, batch.Range)
		}
	}
	want := slices.DeleteFunc(slices.Clone(b.keys), func(key string) bool {
		return !strings.HasPrefix(key, prefix) || !slices.ContainsFunc(ranges, func(r store.Range) bool { return r.Contains(key) })
	})
	if !slices.Equal(tiled, ranges) || !slices.Equal(got, want) || b.peak > workers {
		t.Fatalf("%d keys of %d, in %q for %q, by %d workers of %d", len(got), len(want), tiled, ranges, b.peak, workers)
	}
}

func TestEveryKeyOnceWhateverTheBucket(t *testing.T) {
	letters := []string{"0", "1", "9", "a", "f", "z", "Z", "/", "/", "-", " ", "~", "é", "中", "文", "😀", "\U0010FFFF", "\uD7FF", "\x01", "\x7f", "\xff", "\xe4\xb8"}
	for seed := range uint64(36) {
		r := rand.New(rand.NewPCG(seed, 1))
		used := slices.DeleteFunc(slices.Clone(letters), func(string) bool { return r.IntN(3) == 0 })
		keys := shape{key: func(*rand.Rand, int, int) (key string) {
			for range 1 + r.IntN(8) {
				key += used[zipf(r, len(used))]
			}
			return key
		}}.keys(r.IntN(25_000) + 100)
		b := &bucket{keys: keys, latency: 50 * time.Millisecond, noSeek: seed%10 == 9}
		if seed%3 == 0 {
			b.pageSize = func() int { return []int{0, 1, 300, store.PageSize, store.PageSize}[r.IntN(5)] }
		}
		prefix, ranges := "", []store.Range{{}}
		switch quarter := len(keys) / 4; seed % 4 {
		case 1:
			prefix = used[0]
		case 2:
			ranges = []store.Range{{After: keys[1], Upto: keys[2*quarter] + "\x00"}, {After: keys[3*quarter]}}
		}
		workers := 1 + r.IntN(20)
		synctest.Test(t, func(t *testing.T) { listAndCheck(t, b, prefix, workers, ranges...) })
		for _, after := range b.starts {
			given := slices.ContainsFunc(ranges, func(r store.Range) bool { return r.After == after })
			if !given && (b.noSeek || !utf8.ValidString(after) || !strings.HasPrefix(after, prefix)) {
				t.Errorf("seed %d: cut at %q under prefix %q", seed, after, prefix)
			}
		}
		splitAndCheck(t, b, 1+r.IntN(9))
	}
}

func TestSmallBucketCostsOneRequest(t *testing.T) {
	for _, n := range []int{0, 50, store.PageSize - 1} {
		b := &bucket{keys: shapes[2].keys(n)}
		if listAndCheck(t, b, "", DefaultWorkers, store.Range{}); b.requests != 1 {
			t.Errorf("%d keys cost %d requests", n, b.requests)
		}
	}
}

func TestRangesStartInOrder(t *testing.T) {
	b := &bucket{keys: []string{"a", "b", "c"}}
	ranges := []store.Range{{After: "b"}, {Upto: "a"}, {After: "a", Upto: "b"}}
	err := Listing{b, "", 1}.Run(t.Context(), ranges, func(Batch) error { return nil })
	if err != nil || !slices.Equal(b.starts, []string{"b", "", "a"}) {
		t.Errorf("started at %q: %v", b.starts, err)
	}
}

func TestSlowReaderHoldsTheListingBack(t *testing.T) {
	b := &bucket{keys: shapes[0].keys(100_000), latency: 100 * time.Millisecond}
	synctest.Test(t, func(t *testing.T) {
		gone := errors.New("gone")
		err := Listing{b, "", 8}.Run(t.Context(), []store.Range{{}}, func(Batch) error {
			time.Sleep(time.Hour)
			return gone
		})
		if !errors.Is(err, gone) || b.requests > 8 {
			t.Errorf("%d requests, then %v", b.requests, err)
		}
	})
}

func TestFaultsEndTheRun(t *testing.T) {
	keys := shapes[0].keys(20_000)
	disordered := slices.Clone(keys)
	disordered[5], disordered[6] = disordered[6], disordered[5]
	for class, b := range map[store.Class]*bucket{store.Unavailable: {keys: keys, failAt: 7}, store.Disorder: {keys: disordered}} {
		if err := (Listing{b, "", 8}).Run(t.Context(), []store.Range{{}}, func(Batch) error { return nil }); store.ClassOf(err) != class {
			t.Errorf("got %v, want class %s", err, class)
		}
	}
	ctx, cancel := context.WithCancel(t.Context())
	err := Listing{&bucket{keys: keys}, "", 1}.Run(ctx, []store.Range{{Upto: "0"}, {After: "0"}}, func(Batch) error {
		cancel()
		return nil
	})
	if !errors.Is(err, context.Canceled) {
		t.Errorf("a run that was cancelled between two ranges gave %v", err)
	}
}
