// Package weather owns what every fake store adds to its requests: latency,
// faults, a rate cap, a wrong clock, and the counting of requests.
package weather

import (
	"cmp"
	"maps"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync"
	"time"

	"golang.org/x/time/rate"
)

// Conditions are the weather. The zero value is calm.
type Conditions struct {
	// Latency delays every request but a listing, which ListLatency delays.
	Latency, ListLatency time.Duration
	// FaultRate is the share of requests that meet one of Faults.
	FaultRate float64
	// Faults defaults to QuickFaults.
	Faults []Fault
	// Seed fixes the sequence of faults; 0 picks a sequence at random.
	Seed uint64
	// TricklePause is the time between two bytes of a Trickle; 100 ms if 0.
	TricklePause time.Duration
	// MaxRate throttles the requests above this many a second; 0 means no cap.
	MaxRate float64
	// ClockOffset is how far the server's clock runs ahead.
	ClockOffset time.Duration
	// IgnoreIf accepts conditional writes without enforcing them.
	IgnoreIf bool
}

// Counts holds requests by kind, and the totals named below.
type Counts map[string]int64

// The counts that are not kinds of request.
const (
	BytesIn   = "bytes_in"
	BytesOut  = "bytes_out"
	Faulted   = "met_fault"
	Throttled = "met_cap"
)

// List is the kind of request that ListLatency delays.
const List = "list"

// Requests sums the requests of every kind.
func (c Counts) Requests() (n int64) {
	for name, count := range c {
		if !strings.HasPrefix(name, "bytes_") && !strings.HasPrefix(name, "met_") {
			n += count
		}
	}
	return n
}

// A Station makes one server's weather and keeps its counts. Fakes embed it.
// The zero value is ready for use.
type Station struct {
	mu      sync.Mutex
	now     Conditions
	dice    *rand.Rand
	limiter *rate.Limiter
	counts  Counts
}

// SetWeather replaces the conditions.
func (s *Station) SetWeather(c Conditions) {
	if len(c.Faults) == 0 {
		c.Faults = QuickFaults
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	s.now, s.limiter = c, nil
	s.dice = rand.New(rand.NewPCG(cmp.Or(c.Seed, rand.Uint64()), 0))
	if c.MaxRate > 0 {
		s.limiter = rate.NewLimiter(rate.Limit(c.MaxRate), max(1, int(c.MaxRate/10)))
	}
}

// Weather returns the conditions.
func (s *Station) Weather() Conditions {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.now
}

// Now reads the server's clock.
func (s *Station) Now() time.Time { return time.Now().Add(s.Weather().ClockOffset).UTC() }

// Count adds n to the named count.
func (s *Station) Count(name string, n int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.add(name, n)
}

func (s *Station) add(name string, n int64) {
	if s.counts == nil {
		s.counts = Counts{}
	}
	s.counts[name] += n
}

// Counts returns the counts and sets them back to zero.
func (s *Station) Counts() Counts {
	s.mu.Lock()
	defer s.mu.Unlock()
	taken := Counts{}
	maps.Copy(taken, s.counts)
	clear(s.counts)
	return taken
}

// PeekCounts returns the counts and leaves them as they are.
func (s *Station) PeekCounts() Counts {
	s.mu.Lock()
	defer s.mu.Unlock()
	return maps.Clone(s.counts)
}

// Begin counts a request of the given kind, delays it and draws its fault.
// The fake answers Busy and Broken in its own words, and calls HangUp for Reset.
func (s *Station) Begin(kind string, w http.ResponseWriter, r *http.Request) Exchange {
	s.mu.Lock()
	s.add(kind, 1)
	now := s.now
	e := Exchange{W: w, R: r, pause: cmp.Or(now.TricklePause, 100*time.Millisecond)}
	if s.limiter != nil && !s.limiter.Allow() {
		e.Fault = Busy
		s.add(Throttled, 1)
	} else if now.FaultRate > 0 && s.dice.Float64() < now.FaultRate {
		e.Fault = now.Faults[s.dice.IntN(len(now.Faults))]
		s.add(Faulted, 1)
	}
	s.mu.Unlock()

	if kind == List {
		time.Sleep(now.ListLatency)
	} else {
		time.Sleep(now.Latency)
	}
	if now.ClockOffset != 0 {
		w.Header().Set("Date", s.Now().Format(http.TimeFormat))
	}
	return e
}
