package listing

import (
	"flag"
	"testing"
	"testing/synctest"
	"time"

	"objpipe/internal/store"
)

var simulatedKeys = flag.Int("keys", 40_000, "keys of each shape in the simulation")

// TestSimulation is the benchmark of the cutting policy. It is a test because only
// those can run in virtual time, where no figure depends on the machine:
//
//	go test ./internal/listing -run Simulation -v -keys 1000000
func TestSimulation(t *testing.T) {
	const latency, shards = 100 * time.Millisecond, 16
	for _, s := range shapes {
		t.Run(s.name, func(t *testing.T) {
			keys := s.keys(*simulatedKeys)
			synctest.Test(t, func(t *testing.T) {
				listed, probed := &bucket{keys: keys, latency: latency}, &bucket{keys: keys}
				began := time.Now()
				listAndCheck(t, listed, "", DefaultWorkers, store.Range{})
				took, pages := time.Since(began), float64(len(keys))/store.PageSize
				least, most := splitAndCheck(t, probed, shards)
				t.Logf("%-12s %5.2f s, %.2f requests a page, %2d at once; shards of %.2f to %.2f times the mean from %d requests",
					s.name, took.Seconds(), float64(listed.requests)/pages, listed.peak, least, most, probed.requests)
				if float64(listed.requests) > 1.5*pages+2*spareRequests || listed.peak < fewestWorkers {
					t.Errorf("%d requests for %.0f pages, %d at once", listed.requests, pages, listed.peak)
				}
			})
		})
	}
}
