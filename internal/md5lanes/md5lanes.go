// Package md5lanes owns the sharing of a core's vector lanes between MD5 sums.
// One sum cannot be made faster, but eight cost little more than one. md5-simd
// runs whatever it is given at once, so this package holds work back until
// there is enough of it.
package md5lanes

import (
	"cmp"
	"crypto/md5"
	"hash"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	md5simd "github.com/minio/md5-simd"
)

const (
	lanes = 8
	// With fewer sums than this under way, lanes would stay empty.
	fewestLanes = 4
	// block is what md5-simd takes from each lane at a time.
	block = 32 << 10
	// Bytes wait for company about as long as eight lone sums of them would take.
	patiencePerByte = 12 * time.Nanosecond
	longestWait     = 10 * time.Millisecond
)

var (
	expected atomic.Int64
	shared   = sync.OnceValue(newDesk)
)

// Expect announces that n more sums will keep being asked for, until done.
func Expect(n int) (done func()) {
	expected.Add(int64(n))
	return func() { expected.Add(-int64(n)) }
}

// Sum returns the MD5 of data.
func Sum(data []byte) [md5.Size]byte {
	if len(data) < block || expected.Load() < fewestLanes {
		return md5.Sum(data)
	}
	h, release := shared().borrow(whole)
	defer release()
	_, _ = h.Write(data) // a hash takes everything
	return [md5.Size]byte(h.Sum(nil))
}

// New returns an MD5 for a long stream of large writes. release ends its use.
func New() (h hash.Hash, release func()) { return shared().borrow(stream) }

// A desk feeds md5-simd. Its hashers are few and are never closed: the library
// polls every hasher that it has ever made.
type desk struct {
	idle [2]chan md5simd.Hasher // by rank
	jobs chan *job
}

// A rank is a kind of sum, in order of urgency.
type rank int

const (
	stream rank = iota
	whole
)

type job struct {
	hasher md5simd.Hasher
	rank   rank
	rest   []byte
	due    time.Time
	done   chan struct{}
}

func newDesk() *desk {
	server := md5simd.NewServer()
	hashers := func(n int) chan md5simd.Hasher {
		idle := make(chan md5simd.Hasher, n)
		for range n {
			idle <- server.NewHash()
		}
		return idle
	}
	d := &desk{idle: [2]chan md5simd.Hasher{stream: hashers(lanes), whole: hashers(7 * lanes)}, jobs: make(chan *job, 8*lanes)}
	go d.run()
	return d
}

// borrow gives a plain hash when all lanes are taken, which puts other cores to work.
func (d *desk) borrow(r rank) (hash.Hash, func()) {
	select {
	case h := <-d.idle[r]:
		return laneHash{h, d, r}, func() {
			h.Reset()
			d.idle[r] <- h
		}
	default:
		return md5.New(), func() {}
	}
}

type laneHash struct {
	md5simd.Hasher
	desk *desk
	rank rank
}

func (h laneHash) Write(data []byte) (int, error) {
	if len(data) == 0 {
		return 0, nil
	}
	patience := min(time.Duration(len(data))*patiencePerByte, longestWait)
	j := &job{h.Hasher, h.rank, data, time.Now().Add(patience), make(chan struct{})}
	h.desk.jobs <- j
	<-j.done
	return len(data), nil
}

func (d *desk) run() {
	var active []*job
	for {
		active = d.gather(active)
		// A ninth sum would cost a second pass, so it waits for a lane. Streams go
		// first, as their next bytes are waiting for these.
		slices.SortStableFunc(active, func(a, b *job) int { return cmp.Compare(a.rank, b.rank) })
		for _, j := range active[:min(len(active), max(1, min(len(active)/lanes, 2))*lanes)] {
			n := min(len(j.rest), block)
			_, _ = j.hasher.Write(j.rest[:n]) // fails only after Close
			if j.rest = j.rest[n:]; len(j.rest) == 0 {
				close(j.done)
			}
		}
		active = slices.DeleteFunc(active, func(j *job) bool { return len(j.rest) == 0 })
	}
}

// gather adds jobs until the lanes are as full as they can get, or one is due.
func (d *desk) gather(active []*job) []*job {
	for len(active) == 0 || len(d.jobs) > 0 {
		active = append(active, <-d.jobs)
	}
	for {
		enough := min(lanes, int(expected.Load()))
		wait := time.Until(slices.MinFunc(active, func(a, b *job) int { return a.due.Compare(b.due) }).due)
		if enough < fewestLanes || len(active) >= enough || wait <= 0 {
			return active
		}
		select {
		case j := <-d.jobs:
			active = append(active, j)
		case <-time.After(wait):
		}
	}
}
