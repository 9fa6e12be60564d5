package status

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
)

// A Bucket is the jobs that lead from one source to one destination.
type Bucket struct {
	Src   string `json:"src"`
	Dst   string `json:"dst"`
	Strip string `json:"strip_prefix,omitempty"`
	// Ready means ready for cut-over: there are no Blockers.
	Ready    bool     `json:"ready"`
	Blockers []string `json:"blockers"`

	jobs []*Job
}

// patientFor is how long an event may be on its way before it counts as a
// backlog. A bucket that is being written to always has some on their way.
const patientFor = 10 // seconds

func bucketsOf(jobs []*Job) []*Bucket {
	buckets := []*Bucket{}
	// Those with no destination go last, and join every bucket of their source.
	for _, bare := range []bool{false, true} {
		for _, j := range jobs {
			if (j.Dst == "") != bare {
				continue
			}
			joined := false
			for _, b := range buckets {
				if b.Src == j.Src && (bare || b.Dst == j.Dst && b.Strip == j.Strip) {
					b.jobs, joined = append(b.jobs, j), true
				}
			}
			if !joined {
				buckets = append(buckets, &Bucket{Src: j.Src, Dst: j.Dst, Strip: j.Strip, jobs: []*Job{j}})
			}
		}
	}
	phases := []Kind{Listing, Follow, Copy, Verify, Keys}
	for _, b := range buckets {
		slices.SortStableFunc(b.jobs, func(x, y *Job) int { return slices.Index(phases, x.Kind) - slices.Index(phases, y.Kind) })
		b.Blockers = b.blockers()
		b.Ready = len(b.Blockers) == 0
	}
	slices.SortStableFunc(buckets, func(x, y *Bucket) int { return cmp.Or(cmp.Compare(x.Src, y.Src), cmp.Compare(x.Dst, y.Dst)) })
	return buckets
}

func (b *Bucket) blockers() []string {
	found := []string{}
	for _, j := range b.jobs {
		if why := j.blocker(); why != "" {
			found = append(found, fmt.Sprintf("job %q %s", j.Name, why))
		}
	}
	if !b.verified() {
		found = append(found, "no complete verification covers the source")
	}
	return found
}

// blocker says what about the job stands in the way of a cut-over.
func (j *Job) blocker() string {
	switch {
	case j.Kind == Listing:
		return ""
	case j.State == Error:
		return "stopped: " + j.Error
	case j.Failed > 0 || j.Differ > 0:
		return "has open failures or differences: " + j.ClassText()
	case j.Kind == Follow && !j.Running:
		return "is not running"
	case j.Kind == Follow && j.Events.OldestSeconds > patientFor:
		return "is behind: " + j.EventText()
	case (j.Kind == Copy || j.Kind == Verify) && !j.Complete:
		return "is not complete"
	}
	return ""
}

// verified reports whether complete verifications cover every key. One with a
// filter counts only if that is the filter of the copies.
func (b *Bucket) verified() bool {
	var copies, proofs []*Job
	for _, j := range b.jobs {
		if j.Kind == Copy {
			copies = append(copies, j)
		}
	}
	for _, j := range b.jobs {
		otherFilter := func(c *Job) bool { return !bytes.Equal(c.Filter, j.Filter) }
		if j.Kind == Verify && j.Complete && (len(j.Filter) == 0 || len(copies) > 0 && !slices.ContainsFunc(copies, otherFilter)) {
			proofs = append(proofs, j)
		}
	}
	slices.SortFunc(proofs, func(x, y *Job) int { return cmp.Compare(x.After, y.After) })
	reached := ""
	for _, j := range proofs {
		if j.After > reached {
			break
		}
		if j.Upto == "" {
			return true
		}
		reached = max(reached, j.Upto)
	}
	return false
}
