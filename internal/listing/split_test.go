package listing

import (
	"regexp"
	"slices"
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
