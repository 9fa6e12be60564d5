// Package stream owns the NDJSON that joins the tools: its records, the one
// codec, and the grouping of lines into batches.
package stream

import (
	"strings"
	"time"

	"objpipe/internal/store"
)

// Version is the stream format that this package reads and writes.
const Version = 1

// A Line is an object line: a listed object, a bare key, or a stage's report on
// a key. Whatever it holds, a stage reads it as "look at this key".
type Line struct {
	// Object has only a Key unless Listed is set.
	store.Object
	Listed bool
	// Report is nil on a plain input line.
	Report *Report
}

// A Report is what a stage says about a key: a result, a failure or a difference.
type Report struct {
	Result Result `json:"result,omitempty"`

	Class    store.Class `json:"class,omitempty"`
	Error    string      `json:"error,omitempty"`
	Attempts int         `json:"attempts,omitempty"`
	Host     string      `json:"host,omitempty"`

	Diff Diff  `json:"diff,omitempty"`
	Src  *Side `json:"src,omitempty"`
	Dst  *Side `json:"dst,omitempty"`

	// A failure that comes out of the ledger names its job and that job's source,
	// and when it was first and last seen. A stage repeats Job in its report on
	// such a line, and reports even a success, so that the ledger can drop it.
	Job    string    `json:"job,omitempty"`
	Source string    `json:"source,omitempty"`
	First  time.Time `json:"first,omitzero"`
	Last   time.Time `json:"last,omitzero"`
}

// Failed reports whether the line is a failure.
func (l Line) Failed() bool { return l.Report != nil && l.Report.Class != "" }

// Differs reports whether the line is a difference.
func (l Line) Differs() bool { return l.Report != nil && l.Report.Diff != "" }

// A Result is how a key was settled.
type Result string

// The results of a copy, and Equal for a verification.
const (
	Copied  Result = "copied"
	Skipped Result = "skipped" // the destination already matched
	Absent  Result = "absent"  // neither side has the key; it is tallied as skipped
	Deleted Result = "deleted"
	Kept    Result = "kept" // gone from the source, and left at the destination
	Equal   Result = "equal"
)

// A Diff is a kind of difference between the two sides.
type Diff string

// The kinds of difference.
const (
	Missing Diff = "missing"
	Extra   Diff = "extra"
	Stale   Diff = "stale"
	Content Diff = "content"
	Headers Diff = "headers"
)

// A Side is one store's values in a difference.
type Side struct {
	Size    int64             `json:"size"`
	ETag    string            `json:"etag,omitempty"`
	ModTime time.Time         `json:"mtime,omitzero"`
	SHA256  string            `json:"sha256,omitempty"`
	Headers map[string]string `json:"headers,omitempty"`
}

// Start opens a stream.
type Start struct {
	V   int    `json:"v"`
	Src string `json:"src,omitempty"`
	// Job is empty for input that no job stands behind, such as a list of keys.
	Job string `json:"job,omitempty"`
	// Events means that marks cover sequence numbers, not key ranges.
	Events bool `json:"events,omitempty"`
	// Scope is the part of the key space that the job covers. Marks tile it.
	Scope  store.Range `json:"-"`
	Filter Filter      `json:"filter,omitzero"`

	// Ledger identifies the ledger that the producer read, Pass is the pass that
	// it gave, and Recorded is the route that it holds for the job, if any.
	Ledger   string `json:"ledger,omitempty"`
	Pass     int64  `json:"pass,omitempty"`
	Recorded Route  `json:"recorded,omitzero"`

	// Route is what the stream has been through so far.
	Route  Route `json:"route,omitzero"`
	DryRun bool  `json:"dry_run,omitempty"`
	// Progress means that an earlier stage shows the pipeline's progress.
	Progress bool `json:"progress,omitempty"`
}

// A Route is the kind of work that a job does and where it leads.
type Route struct {
	// Stage is StageCopy, or StageVerify with its depth ("verify --content"). A
	// chain of stages is joined by " | ".
	Stage string `json:"stage,omitempty"`
	Dst   string `json:"dst,omitempty"`
	Strip string `json:"strip_prefix,omitempty"`
}

// The kinds of stage.
const (
	StageCopy   = "copy"
	StageVerify = "verify"
	StageServe  = "serve"
)

// Verifies reports whether the route's last stage is a verification.
func (r Route) Verifies() bool {
	return strings.HasPrefix(r.Stage, StageVerify) && !strings.Contains(r.Stage, " | ")
}

func (r Route) String() string {
	switch {
	case r.Stage == "":
		return "a bare listing"
	case r.Strip != "":
		return r.Stage + " to " + r.Dst + " with --strip-prefix " + r.Strip
	}
	return r.Stage + " to " + r.Dst
}

// Through returns the start that a stage passes on. It fails with a Config
// error if the ledger recorded the job with another stage or destination.
func (s Start) Through(stage Route) (Start, error) {
	if s.Route.Verifies() && stage.Stage == StageCopy {
		if s.Route.Dst != stage.Dst || s.Route.Strip != stage.Strip {
			return s, store.Errorf(store.Config, "the differences come from %q, so they cannot drive %q; give both stages the same destination", s.Route, stage)
		}
		stage.Stage = s.Route.Stage + " | " + stage.Stage
	}
	s.Route = stage
	repair := stage
	repair.Stage += " | " + StageCopy
	if s.Recorded == repair { // the repairing stage is still to come
		return s, nil
	}
	return s, s.CheckRoute()
}

// CheckRoute fails with a Config error if the ledger recorded another route
// than the one that the stream has taken.
func (s Start) CheckRoute() error {
	if s.Recorded == (Route{}) || s.Recorded == s.Route {
		return nil
	}
	return store.Errorf(store.Config, "the ledger has job %q as %q, not %q; to start a separate job, pass --job NAME to the first stage", s.Job, s.Recorded, s.Route)
}

// A Mark closes a batch. It has a Range (a listing), a Seq (events), or neither
// (input without control lines, where it only carries tallies).
type Mark struct {
	Range *store.Range `json:"-"`
	Seq   *Seq         `json:"seq,omitempty"`
	// N counts the lines of this batch in this stream.
	N int `json:"n"`
	// Listed and Bytes count the batch as it was produced. The producer leaves
	// Listed out, as it equals N; the first stage sets it.
	Listed int   `json:"listed,omitempty"`
	Bytes  int64 `json:"bytes"`
	// At is when the range was listed.
	At time.Time `json:"at,omitzero"`
	// Short means that lines were lost or changed on the way, so the batch does
	// not stand for its range and never counts as finished.
	Short bool `json:"short,omitempty"`
	Tally
}

// Seq is the event sequence numbers in (After, Upto].
type Seq struct {
	After int64 `json:"after"`
	Upto  int64 `json:"upto"`
}

// End closes a stream. With an Error, the run was cut short.
type End struct {
	Error string      `json:"error,omitempty"`
	Class store.Class `json:"class,omitempty"`
}

// EndWith returns the End for a run that finished with err, which may be nil.
func EndWith(err error) End {
	if err == nil {
		return End{}
	}
	return End{Error: err.Error(), Class: store.ClassOf(err)}
}
