package s3lab

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"time"
)

var epoch = time.Date(2021, 3, 1, 0, 0, 0, 0, time.UTC)

// shapes makes the i-th key of each kind of key space.
var shapes = map[string]func(r *rand.Rand, i int) string{
	"hex": func(r *rand.Rand, _ int) string { return fmt.Sprintf("%016x%016x.jpg", r.Uint64(), r.Uint64()) },
	"seq": func(_ *rand.Rand, i int) string { return fmt.Sprintf("orders/receipt_%012d.png", 7_300_000+i) },
	"date": func(r *rand.Rand, i int) string {
		return fmt.Sprintf("%s/%016x.jpg", epoch.Add(time.Duration(i)*time.Minute).Format("2006/01/02"), r.Uint64())
	},
	"skew": func(r *rand.Rand, i int) string {
		if i%10 > 0 {
			return fmt.Sprintf("商家/门店图片/v2/original/%d_%x.jpg", 1_600_000_000+i, r.Uint32())
		}
		return fmt.Sprintf("u/%d/%x", r.IntN(5000), r.Uint64())
	},
	"tenants": func(r *rand.Rand, _ int) string {
		tenant := [...]string{"acme", "acme", "acme", "acme", "globex", "globex", "globex", "initech"}[r.IntN(8)]
		return fmt.Sprintf("tenants/%s/%08x-%04x-4%03x-%04x-%012x",
			tenant, r.Uint32(), r.IntN(1<<16), r.IntN(1<<12), 0x8000+r.IntN(1<<14), r.Int64N(1<<48))
	},
	"chinese": func(r *rand.Rand, _ int) string {
		name := make([]rune, 6+r.IntN(7))
		for i := range name {
			name[i] = '一' + r.Int32N('龥'-'一')
		}
		return string(name)
	},
	"long": func(r *rand.Rand, _ int) string { return fmt.Sprintf("%s%016x.jpg", longPrefix, r.Uint64()) },
	"deep": func(r *rand.Rand, _ int) string {
		var key strings.Builder
		for range 4 + r.IntN(9) {
			fmt.Fprintf(&key, "d%d/", r.IntN(3))
		}
		return fmt.Sprintf("%s%016x.jpg", key.String(), r.Uint64())
	},
}

var longPrefix = strings.Repeat("warehouse.production.eu-central-1.thumbnails/", 6) + "img-"

// Shapes names the kinds of key space.
func Shapes() []string { return slices.Sorted(maps.Keys(shapes)) }

// A Fill describes a generated bucket. Equal Fills give equal buckets.
type Fill struct {
	Bucket string
	// N keys of the Shape ("hex" if empty) are made, and Keys are added to them.
	N     int
	Shape string
	Keys  []string
	// Size is that of every object or, if Mixed, the mean of log-normal sizes.
	Size  int
	Mixed bool
	Seed  uint64
}

// Generate calls add for each object of the Fill, so that any fake can hold
// one. Bodies are shared between objects and must not be modified.
func (f Fill) Generate(add func(key string, body []byte, modTime time.Time)) error {
	return generate(f, func(data []byte) []byte { return data }, add)
}

func generate[Body any](f Fill, wrap func([]byte) Body, add func(string, Body, time.Time)) error {
	shape := shapes[cmp.Or(f.Shape, "hex")]
	if shape == nil {
		return fmt.Errorf("no shape %q; there are %v", f.Shape, Shapes())
	}
	if f.N < 0 || f.Size < 0 {
		return fmt.Errorf("n and size cannot be negative")
	}
	r := rand.New(rand.NewPCG(f.Seed, 1))
	bodies := make([]Body, max(1, min(1024, f.N+len(f.Keys), (256<<20)/max(f.Size, 1))))
	for i := range bodies {
		bodies[i] = wrap(f.body(r, i))
	}
	for i := range f.N + len(f.Keys) {
		var key string
		if i < f.N {
			key = shape(r, i)
		} else {
			key = f.Keys[i-f.N]
		}
		add(key, bodies[i%len(bodies)], epoch.Add(time.Duration(r.IntN(1e8))*time.Second))
	}
	return nil
}

func (f Fill) body(r *rand.Rand, i int) []byte {
	const sigma = 1.2
	n := f.Size
	if f.Mixed {
		n = int(float64(n) * math.Exp(sigma*r.NormFloat64()-sigma*sigma/2))
	}
	data := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{byte(r.Uint32()), byte(i), byte(i >> 8)}).Read(data)
	return data
}

// Fill replaces a bucket by a generated one. Every object has a type, cache,
// disposition and user header, and a time that is years ago.
func (s *Server) Fill(f Fill) error {
	b := s.newBucket(f.Bucket)
	template := Object{Header: http.Header{
		"Content-Type":        {"image/jpeg"},
		"Cache-Control":       {"public, max-age=31536000"},
		"Content-Disposition": {`inline; filename="a.jpg"`},
		"X-Amz-Meta-Owner":    {"shop-17"},
	}}
	var refused error
	err := generate(f, s.intern, func(key string, body *blob, modTime time.Time) {
		o := s.withBody(template, body)
		o.Key, o.ModTime = key, modTime
		if _, err := b.index.Put(o); err != nil {
			refused = fmt.Errorf("key %q: %w", key, err)
		}
	})
	if err = cmp.Or(err, refused); err == nil {
		s.buckets.Store(f.Bucket, b)
	}
	return err
}
