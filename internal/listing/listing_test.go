package listing

import (
	"slices"
	"strings"
	"sync"
	"testing"

	"objpipe/internal/store"
)

// listAndCheck lists ascending ranges and checks that the batches tile them and
// hold every key once.
func listAndCheck(t *testing.T, b *bucket, prefix string, workers int, ranges ...store.Range) []Batch {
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
	return batches
}
