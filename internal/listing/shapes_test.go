package listing

import (
	"context"
	"encoding/base64"
	"fmt"
	"iter"
	"math"
	"math/rand/v2"
	"slices"
	"sort"
	"strings"
	"sync"
	"time"

	"objpipe/internal/store"
)

// A shape makes key i of n.
type shape struct {
	name string
	key  func(r *rand.Rand, i, n int) string
}

func uuid(r *rand.Rand) string {
	return fmt.Sprintf("%08x-%04x-4%03x-%04x-%012x", r.Uint32(), r.IntN(1<<16), r.IntN(1<<12), 0x8000+r.IntN(1<<14), r.Int64N(1<<48))
}

// zipf returns a number below n, small ones far more often.
func zipf(r *rand.Rand, n int) int { return int(math.Pow(float64(n+1), r.Float64())) - 1 }

// word returns the same made-up word for the same id.
func word(id int, first rune, letters int) string {
	r := rand.New(rand.NewPCG(uint64(id), 99))
	w := make([]rune, 3+r.IntN(7))
	for i := range w {
		w[i] = first + rune(r.IntN(letters))
	}
	return string(w)
}

func when(i, n int, span time.Duration) time.Time {
	return time.Date(2019, 3, 7, 0, 0, 0, 0, time.UTC).Add(span / time.Duration(n) * time.Duration(i))
}

const year = 365 * 24 * time.Hour

var turns = strings.NewReplacer("0", "left/", "1", "right/")

var shapes = []shape{
	{"hex", func(r *rand.Rand, _, _ int) string { return fmt.Sprintf("%016x%016x", r.Uint64(), r.Uint64()) }},
	{"fanout", func(r *rand.Rand, _, _ int) string {
		h := fmt.Sprintf("%016x", r.Uint64())
		return "blobs/" + h[:2] + "/" + h[2:4] + "/" + h
	}},
	{"seq", func(_ *rand.Rand, i, _ int) string { return fmt.Sprintf("img/IMG_%012d.jpg", i) }},
	{"unpadded", func(_ *rand.Rand, i, _ int) string { return fmt.Sprintf("%d.ts", i*7) }},
	{"date", func(r *rand.Rand, i, n int) string { return when(i, n, 4*year).Format("2006/01/02/") + uuid(r) }},
	{"hive", func(_ *rand.Rand, i, n int) string {
		return when(i, n, year/12).Format("logs/year=2006/month=01/day=02/hour=15/") + fmt.Sprintf("part-%05d.parquet", i%5000)
	}},
	{"timestamps", func(_ *rand.Rand, i, n int) string {
		return when(i, n, year).Format("cam/2006-01-02T15:04:05.000Z.jpg")
	}},
	{"bursts", func(r *rand.Rand, _, _ int) string {
		return fmt.Sprintf("%d.json", 1_600_000_000_000+int64(zipf(r, 200))*987_654_321+r.Int64N(3_000_000))
	}},
	{"skew", func(r *rand.Rand, i, _ int) string {
		if i%20 > 0 {
			return fmt.Sprintf("m/hot/data/2024/%08x", r.Uint32())
		}
		return word(r.IntN(2000), 'a', 26) + fmt.Sprintf("/%d", i)
	}},
	{"tenants", func(r *rand.Rand, _, _ int) string {
		return []string{"acme-corp", "acme-corp", "acme-corp", "Globex", "initech_eu", "initech_us"}[r.IntN(6)] + "/uploads/" + uuid(r)
	}},
	{"users", func(r *rand.Rand, _, _ int) string { return "u/" + word(zipf(r, 5000), 'a', 26) + "/photos/" + uuid(r) }},
	{"uuidfolders", func(r *rand.Rand, i, _ int) string {
		return uuid(rand.New(rand.NewPCG(uint64(r.IntN(150)), 0))) + fmt.Sprintf("/segments/%07d.ts", i)
	}},
	{"chinese", func(r *rand.Rand, _, _ int) string {
		name := make([]rune, 6)
		for i := range name {
			name[i] = 0x4E00 + rune(zipf(r, 3000)*7919%20000)
		}
		return string(name) + ".文档"
	}},
	{"chinesetree", func(r *rand.Rand, i, _ int) string {
		return word(r.IntN(5), 0x4E00, 20000) + "/" + word(10+zipf(r, 40), 0x4E00, 20000) + "/照片" + word(i, 0x4E00, 500)
	}},
	{"longprefix", func(r *rand.Rand, _, _ int) string {
		return strings.Repeat("very/long-shared/prefix0/", 8) + fmt.Sprintf("%010d", r.IntN(1e9))
	}},
	{"deep", func(r *rand.Rand, i, _ int) string {
		path, id := "", 1
		for range 9 {
			id = id*3 + r.IntN(3)
			path += word(id, 'a', 26) + "/"
		}
		return path + fmt.Sprintf("f%d", i)
	}},
	{"ragged", func(r *rand.Rand, _, _ int) string {
		path := ""
		for range 4 + r.IntN(9) {
			path += fmt.Sprintf("d%d/", r.IntN(3))
		}
		return path + fmt.Sprintf("%016x.jpg", r.Uint64())
	}},
	{"binary", func(_ *rand.Rand, i, _ int) string {
		return turns.Replace(fmt.Sprintf("%020b", i)) + "x"
	}},
	{"numbered", func(_ *rand.Rand, i, _ int) string {
		return fmt.Sprintf("d%d/d%d/d%d/d%d/d%d/d%d/file%d", i%4, i/4%4, i/16%4, i/64%4, i/256%4, i/1024%4, i)
	}},
	{"base64", func(r *rand.Rand, _, _ int) string {
		raw := make([]byte, 18)
		for i := range raw {
			raw[i] = byte(r.Uint32())
		}
		return base64.URLEncoding.EncodeToString(raw)
	}},
	{"punctuation", func(r *rand.Rand, _, _ int) string { return word(r.Int(), ' ', 15) + word(r.Int(), ' ', 15) }},
	{"emoji", func(r *rand.Rand, _, _ int) string { return word(r.Int(), 0x1F600, 60) + word(r.Int(), 0x430, 32) }},
}

func (s shape) keys(n int) []string {
	r := rand.New(rand.NewPCG(7, 7))
	keys := make([]string, n)
	for i := range keys {
		keys[i] = s.key(r, i, n)
	}
	slices.Sort(keys)
	return slices.Compact(keys)
}

// bucket is a flat store in memory that pages as S3 does.
type bucket struct {
	keys     []string
	latency  time.Duration
	pageSize func() int // nil for full pages
	noSeek   bool
	failAt   int // the request that fails; 0 for none

	mu                     sync.Mutex
	requests, flying, peak int
	starts                 []string
}

func (b *bucket) Traits() store.Traits { return store.Traits{Seeks: !b.noSeek} }

func (b *bucket) request(ctx context.Context) (size int, err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.requests++
	n := b.requests
	b.flying++
	b.peak = max(b.peak, b.flying)
	b.mu.Unlock()
	time.Sleep(b.latency + b.latency*time.Duration(n*7919%101-50)/1000)
	b.mu.Lock()
	b.flying--
	if n == b.failAt {
		return 0, store.Errorf(store.Unavailable, "request %d failed", n)
	}
	if b.pageSize != nil {
		return b.pageSize(), ctx.Err()
	}
	return store.PageSize, ctx.Err()
}

func (b *bucket) List(ctx context.Context, prefix string, r store.Range) iter.Seq2[[]store.Object, error] {
	return func(yield func([]store.Object, error) bool) {
		b.mu.Lock()
		b.starts = append(b.starts, r.After)
		b.mu.Unlock()
		keys := b.keys[sort.Search(len(b.keys), func(i int) bool { return b.keys[i] > r.After && b.keys[i] >= prefix }):]
		keys = keys[:sort.Search(len(keys), func(i int) bool { return !strings.HasPrefix(keys[i], prefix) })]
		for {
			size, err := b.request(ctx)
			if err != nil {
				yield(nil, err)
				return
			}
			size = min(size, len(keys))
			page := make([]store.Object, 0, size)
			for _, key := range keys[:size] {
				if !r.EndsBefore(key) {
					page = append(page, store.Object{Key: key})
				}
			}
			if keys = keys[size:]; !yield(page, nil) || len(page) < size || len(keys) == 0 {
				return
			}
		}
	}
}
