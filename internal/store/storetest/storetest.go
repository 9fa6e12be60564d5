// Package storetest owns the conformance suite: the behaviour that package
// store promises, as tests that every provider runs.
//
//	storetest.Source(t, func(t *testing.T) storetest.Bucket { … })
//	storetest.Destination(t, func(t *testing.T) storetest.Bucket { … })
package storetest

import (
	"bytes"
	"crypto/sha256"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"objpipe/internal/store"
)

// A Seed is an object for a bucket to hold.
type Seed struct {
	Key   string
	Body  []byte
	Attrs store.Attrs
	// Parts, if set, is Body cut as a multipart upload would send it.
	Parts [][]byte
}

// A Bucket is an empty bucket and the store under test that leads to it.
type Bucket struct {
	// Store should be opened with few Attempts, since some tests make it fail.
	Store store.Source
	// Put stores a seed behind the store's back, and is called concurrently. It
	// returns an Unsupported error if the provider cannot hold the key or an
	// attribute. Delete removes a key likewise. Destination needs neither.
	Put    func(Seed) error
	Delete func(key string) error
	// Remove makes the bucket itself vanish. It is called only on an empty one.
	Remove func()
	// OpenUploads, if set, counts the unfinished uploads that take up space.
	OpenUploads func() int
	// Skip names the tests that a known limit of this server rules out, each
	// with the reason. A name is a subtest's last element, such as "1024_bytes".
	Skip map[string]string
}

// Open makes a new Bucket. Each test calls it once, and none runs in parallel.
type Open func(t *testing.T) Bucket

type test struct {
	name string
	run  func(*suite)
}

var sourceTests = []test{
	{"EmptyBucket", testEmptyBucket},
	{"Sizes", testSizes},
	{"OddKeys", testOddKeys},
	{"Pages", testPages},
	{"RangesAndPrefixes", testRangesAndPrefixes},
	{"Attrs", testAttrs},
	{"RangedReads", testRangedReads},
	{"Changed", testChanged},
	{"NotFound", testNotFound},
	{"NoBucket", testNoBucket},
	{"Proofs", testProofs},
	{"CanceledReads", testCanceledReads},
}

var destinationTests = []test{
	{"Overwrite", testOverwrite},
	{"Delete", testDelete},
	{"FileAndFolder", testFileAndFolder},
	{"Parts", testParts},
	{"Abort", testAbort},
	{"WrongChecksum", testWrongChecksum},
	{"Conditions", testConditions},
	{"RacingCreates", testRacingCreates},
	{"WriteWithoutBucket", testWriteWithoutBucket},
	{"CanceledWrites", testCanceledWrites},
}

// Source tests a store that is only read.
func Source(t *testing.T, open Open) {
	for _, test := range sourceTests {
		t.Run(test.name, func(t *testing.T) { test.start(&suite{T: t, Bucket: open(t)}) })
	}
}

// Destination tests a store.Destination. It includes Source, on objects that
// the store wrote itself.
func Destination(t *testing.T, open Open) {
	for _, test := range slices.Concat(sourceTests, destinationTests) {
		t.Run(test.name, func(t *testing.T) {
			s := &suite{T: t, Bucket: open(t)}
			s.dst = s.Store.(store.Destination)
			s.Put, s.Delete = s.writeSeed, s.deleteKey
			test.start(s)
		})
	}
}

func (test test) start(s *suite) {
	s.skipIfRuledOut()
	test.run(s)
}

// A suite is one test on one bucket.
type suite struct {
	*testing.T
	Bucket
	dst store.Destination
}

func (s *suite) skipIfRuledOut() {
	if reason, ok := s.Skip[s.Name()[strings.LastIndex(s.Name(), "/")+1:]]; ok {
		s.T.Skip(reason)
	}
}

// sub runs a subtest on the same bucket.
func (s *suite) sub(name string, run func(*suite)) {
	s.Run(name, func(t *testing.T) { test{name, run}.start(&suite{t, s.Bucket, s.dst}) })
}

// noise returns n bytes that depend only on label.
func noise(label string, n int) []byte {
	data := make([]byte, n)
	_, _ = rand.NewChaCha8(sha256.Sum256([]byte(label))).Read(data) // never fails
	return data
}

// plain returns a seed whose content tells its key from every other.
func plain(key string) Seed { return Seed{Key: key, Body: noise(key, 24)} }

// minPart is the smallest part, bar the last, that every store takes.
const minPart = 5 << 20

func inParts(key string, sizes ...int) Seed {
	seed, total := Seed{Key: key}, 0
	for _, size := range sizes {
		total += size
	}
	seed.Body = noise(key, total)
	rest := seed.Body
	for _, size := range sizes {
		seed.Parts, rest = append(seed.Parts, rest[:size]), rest[size:]
	}
	return seed
}

func (s *suite) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatalf("%s: %v", store.ClassOf(err), err)
	}
}

func (s *suite) wantClass(what string, err error, classes ...store.Class) {
	s.Helper()
	if !slices.Contains(classes, store.ClassOf(err)) {
		s.Errorf("%s: got class %q (%v), want %q", what, store.ClassOf(err), err, classes)
	}
}

func (s *suite) seed(seeds ...Seed) {
	s.Helper()
	var g errgroup.Group
	g.SetLimit(16)
	for _, seed := range seeds {
		g.Go(func() error { return s.Put(seed) })
	}
	s.must(g.Wait())
}

// seedKeys stores the keys, and returns them in byte order.
func (s *suite) seedKeys(keys ...string) []string {
	s.Helper()
	seeds := make([]Seed, len(keys))
	for i, key := range keys {
		seeds[i] = plain(key)
	}
	s.seed(seeds...)
	return slices.Sorted(slices.Values(keys))
}

// trySeed reports whether the store can hold the seed.
func (s *suite) trySeed(seed Seed) bool {
	s.Helper()
	err := s.Put(seed)
	if store.ClassOf(err) == store.Unsupported {
		s.Logf("refused: %v", err)
		return false
	}
	s.must(err)
	return true
}

func (s *suite) stat(key string) *store.Info {
	s.Helper()
	info, err := s.Store.Stat(s.Context(), key)
	s.must(err)
	return info
}

func (s *suite) wantAbsent(key string) {
	s.Helper()
	_, err := s.Store.Stat(s.Context(), key)
	s.wantClass("Stat of absent "+key, err, store.NotFound)
}

func (s *suite) read(obj *store.Info, off, n int) ([]byte, *store.Info) {
	s.Helper()
	buf := make([]byte, n)
	info, err := s.Store.Read(s.Context(), obj, int64(off), buf)
	s.must(err)
	return buf, info
}

// wantHeld checks that Stat and Read give the seed's bytes and attributes.
func (s *suite) wantHeld(seed Seed) *store.Info {
	s.Helper()
	info := s.stat(seed.Key)
	s.wantDescribes("Stat", info, seed)
	s.wantReadable(info, seed)
	return info
}

func (s *suite) wantReadable(obj *store.Info, seed Seed) {
	s.Helper()
	body, info := s.read(obj, 0, len(seed.Body))
	if !bytes.Equal(body, seed.Body) {
		s.Errorf("%q holds other bytes than were stored", seed.Key)
	}
	s.wantDescribes("Read", info, seed)
}

func (s *suite) wantDescribes(call string, info *store.Info, seed Seed) {
	s.Helper()
	if info.Key != seed.Key || info.Size != int64(len(seed.Body)) || !info.Described {
		s.Fatalf("%s of %q (%d bytes) gave %+v", call, seed.Key, len(seed.Body), info)
	}
	if info.MD5 != "" && info.MD5 != digest(seed.Body).Hex() {
		s.Errorf("%s of %q vouches for the wrong MD5 %s", call, seed.Key, info.MD5)
	}
	if diff := seed.Attrs.Diff(info.Attrs); diff != nil {
		s.Errorf("%s of %q: attributes differ: %+v", call, seed.Key, diff)
	}
	if want, got := seed.Attrs.Meta[store.ProvenanceName], info.Attrs.Meta[store.ProvenanceName]; got != want {
		s.Errorf("%s of %q: provenance is %q, want %q", call, seed.Key, got, want)
	}
}
