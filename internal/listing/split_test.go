package listing

import (
	"context"
	"fmt"
	"iter"
	"regexp"
	"slices"
	"sort"
	"testing"

	"objpipe/internal/store"
)

// splitAndCheck checks that n shards tile the key space, and returns the sizes
// of the least and the greatest as multiples of the mean.
func splitAndCheck(t *testing.T, b *bucket, n int) (least, most float64) {
	t.Helper()
	shards, err := Listing{b, "", DefaultWorkers}.Split(t.Context(), store.Range{}, n)
	if err != nil || len(shards) != n {
		t.Fatalf("%d shards of %d: %v", len(shards), n, err)
	}
	var sizes []float64
	keys, after := b.keys, ""
	for i, shard := range shards {
		if shard.After != after || shard.Empty() || (shard.Upto == "") != (i == n-1) {
			t.Fatalf("the shards do not tile: %q", shards)
		}
		size := 0
		for size < len(keys) && shard.Contains(keys[size]) {
			size++
		}
		keys, after = keys[size:], shard.Upto
		sizes = append(sizes, float64(size*n)/float64(max(1, len(b.keys))))
	}
	return slices.Min(sizes), slices.Max(sizes)
}

func TestSplitSmallBuckets(t *testing.T) {
	for _, noSeek := range []bool{false, true} {
		for _, n := range []int{0, 1, 3, 48, 1000, 5000} {
			least, most := splitAndCheck(t, &bucket{keys: shapes[0].keys(n), noSeek: noSeek}, 4)
			if n >= 48 && (least < 0.8 || most > 1.2) {
				t.Errorf("%d keys, noSeek %v: shards of %.2f to %.2f times the mean", n, noSeek, least, most)
			}
		}
	}
}

// computed is a bucket of a billion keys, which ascend with their number.
type computed func(i int) string

const billion = 1_000_000_000

func (c computed) Traits() store.Traits { return store.Traits{Seeks: true} }

func (c computed) upto(key string) int {
	return sort.Search(billion, func(i int) bool { return c(i) > key })
}

func (c computed) List(_ context.Context, _ string, r store.Range) iter.Seq2[[]store.Object, error] {
	return func(yield func([]store.Object, error) bool) {
		var page []store.Object
		for i := c.upto(r.After); i < billion && len(page) < store.PageSize; i++ {
			key := c(i)
			if r.EndsBefore(key) {
				break
			}
			page = append(page, store.Object{Key: key})
		}
		yield(page, nil) // a probe asks for no more
	}
}

func TestSplitOfABillionKeys(t *testing.T) {
	for name, c := range map[string]computed{
		"seq": func(i int) string { return fmt.Sprintf("img/%012d.jpg", i) },
		"date": func(i int) string {
			return when(i/40_000, billion/40_000, 3*year).Format("2006/01/02/15/") + fmt.Sprintf("%08x", i%40_000*100_003)
		},
		"tenants": func(i int) string {
			starts := []int{0, 5000, billion / 10, billion / 9, billion / 3, billion}
			n := sort.SearchInts(starts, i+1) - 1
			return fmt.Sprintf("%s/up/%012x", []string{"acme", "b2", "globex", "initech", "zed-corp"}[n], (i-starts[n])*(1<<48/(starts[n+1]-starts[n])))
		},
	} {
		const n = 8
		shards, err := Listing{c, "", DefaultWorkers}.Split(t.Context(), store.Range{}, n)
		if err != nil || len(shards) != n {
			t.Fatalf("%s: %d shards: %v", name, len(shards), err)
		}
		var sizes []float64
		for end, i := billion, n-1; i >= 0; i-- {
			start := c.upto(shards[i].After)
			sizes, end = append(sizes, float64(end-start)*n/billion), start
		}
		t.Logf("%s: %.2f", name, sizes)
		if slices.Max(sizes) > 2 {
			t.Errorf("%s: shards of %.2f times the mean", name, sizes)
		}
	}
}

func FuzzToken(f *testing.F) {
	f.Add("", "")
	f.Add("a b'$(x)\n", "中\xff")
	shellSafe := regexp.MustCompile(`^r[\w.-]+$`)
	f.Fuzz(func(t *testing.T, after, upto string) {
		if r, err := ParseToken(after); err == nil && r.Empty() {
			t.Errorf("%q gave an empty range", after)
		}
		r := store.Range{After: after, Upto: upto}
		token := Token(r)
		got, err := ParseToken("\uFEFF" + token + "\r\n")
		if !shellSafe.MatchString(token) || (err != nil) != r.Empty() || err == nil && got != r {
			t.Errorf("%q became %s, then %q, %v", r, token, got, err)
		}
		for i := range token {
			if _, err := ParseToken(token[:i] + token[i+1:]); err == nil {
				t.Errorf("%s passes without byte %d", token, i)
			}
		}
	})
}
