package listing

import (
	"flag"
	"testing"
	"testing/synctest"
	"time"

	"objpipe/internal/store"
)

var simulatedKeys = flag.Int("keys", 60_000, "keys of each shape in the simulations")

// TestSimulatedFarStore is the benchmark of the cutting policy. It runs in virtual
// time, which only a test can, so its figures do not depend on the machine:
//
//	go test ./internal/listing -run Simulated -v -keys 1000000
func TestSimulatedFarStore(t *testing.T) {
	for _, s := range shapes {
		b := &bucket{keys: s.keys(*simulatedKeys), latency: 100 * time.Millisecond}
		synctest.Test(t, func(t *testing.T) {
			began := time.Now()
			listAndCheck(t, b, "", DefaultWorkers, store.Range{})
			pages := float64(len(b.keys)) / store.PageSize
			took := time.Since(began)
			t.Logf("%-12s %5.2f s, %.2f requests a page, %3d at once", s.name, took.Seconds(), float64(b.requests)/pages, b.peak)
		})
	}
}

// TestSimulatedSplit shows how even the shards of each shape are, at what cost.
func TestSimulatedSplit(t *testing.T) {
	const shards = 16
	for _, s := range shapes {
		b := &bucket{keys: s.keys(*simulatedKeys)}
		least, most := splitAndCheck(t, b, shards)
		t.Logf("%-12s shards of %.2f to %.2f times the mean, %3d requests", s.name, least, most, b.requests)
	}
}
