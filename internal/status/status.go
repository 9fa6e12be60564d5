// Package status owns the views of a ledger: its JSON, the table, the web page
// and the Prometheus metrics, and the judgement of what is ready for cut-over.
package status

import (
	"context"
	"encoding/json"
	"strings"
	"time"

	"objpipe/internal/ledger"
	"objpipe/internal/store"
	"objpipe/internal/stream"
)

// A Report is what "errsink status --json" prints.
type Report struct {
	At   time.Time `json:"at"`
	Jobs []*Job    `json:"jobs"`
	// Buckets has one entry for each source and destination.
	Buckets    []*Bucket `json:"buckets"`
	Unreadable int64     `json:"unreadable_events"`

	history []ledger.Sample
}

// A Kind is what a job does.
type Kind string

// The kinds of job.
const (
	Copy    Kind = "copy"
	Verify  Kind = "verify"
	Follow  Kind = "follow"
	Listing Kind = "listing" // a listing that went through no stage
	Keys    Kind = "keys"    // keys that no listing or spool stands behind
)

// A State is where a job stands.
type State string

// The states of a job.
const (
	Running    State = "running"
	Complete   State = "complete"
	Error      State = "error"      // the latest run ended with a job-level error
	Failed     State = "failed"     // there are open failures
	Differs    State = "differs"    // there are open differences, and no failures
	Unfinished State = "unfinished" // a pass has keys left to try
	Stopped    State = "stopped"    // a job that has no end is not running
)

var states = []State{Running, Complete, Error, Failed, Differs, Unfinished, Stopped}

// A Job is one job of a Report. docs/tools/errsink.md describes the fields.
type Job struct {
	Name   string          `json:"name"`
	Kind   Kind            `json:"kind"`
	Src    string          `json:"src"`
	Dst    string          `json:"dst"`
	Stage  string          `json:"stage"`
	Strip  string          `json:"strip_prefix,omitempty"`
	Filter json.RawMessage `json:"filter,omitempty"`
	After  string          `json:"after,omitempty"`
	Upto   string          `json:"upto,omitempty"`

	State      State       `json:"state"`
	Running    bool        `json:"running"`
	Complete   bool        `json:"complete"`
	Error      string      `json:"error,omitempty"`
	ErrorClass store.Class `json:"error_class,omitempty"`
	Pass       int64       `json:"pass"`
	PassBegan  time.Time   `json:"pass_began,omitzero"`
	Updated    time.Time   `json:"updated,omitzero"`
	Completed  time.Time   `json:"completed,omitzero"`

	Objects int64 `json:"objects"`
	Bytes   int64 `json:"bytes"`
	Tally
	Classes map[string]int64 `json:"classes"`
	Stored  int64            `json:"stored"`

	ObjectRate float64   `json:"objects_per_second"`
	ByteRate   float64   `json:"bytes_per_second"`
	Progress   *Progress `json:"progress,omitempty"`
	Events     *Events   `json:"events,omitempty"`

	examples []stream.Line
}

// Tally is stream.Tally with its zeros spelled out, so that scripts can compare them.
type Tally struct {
	Copied      int64 `json:"copied"`
	CopiedBytes int64 `json:"copied_bytes"`
	Skipped     int64 `json:"skipped"`
	Deleted     int64 `json:"deleted"`
	Kept        int64 `json:"kept"`
	Failed      int64 `json:"failed"`
	Equal       int64 `json:"equal"`
	Differ      int64 `json:"differ"`
	ByChecksum  int64 `json:"by_checksum"`
	ByContent   int64 `json:"by_content"`
	ByHeaders   int64 `json:"by_headers"`
}

// Progress is how far a pass has come.
type Progress struct {
	// Total is the number of objects; while Estimate is set, no listing has counted them.
	Total    int64   `json:"total"`
	Estimate bool    `json:"estimate"`
	Fraction float64 `json:"fraction"`
	// SecondsLeft is 0 unless the job is moving.
	SecondsLeft float64 `json:"seconds_left,omitempty"`
}

// Events is the state of a source's spool.
type Events struct {
	Waiting       int64   `json:"waiting"`
	HandedOut     int64   `json:"handed_out"`
	BackingOff    int64   `json:"backing_off"`
	Parked        int64   `json:"parked"`
	OldestSeconds float64 `json:"oldest_seconds"`
}

// Read reports on a ledger as it is now.
func Read(ctx context.Context, l *ledger.Ledger) (*Report, error) { return read(ctx, l, 0) }

func read(ctx context.Context, l *ledger.Ledger, examples int) (*Report, error) {
	snap, err := l.Snapshot(ctx, examples)
	if err != nil {
		return nil, err
	}
	return newReport(snap), nil
}

// A keySet is what a listed job selects. Jobs with the same one have the same total.
type keySet struct {
	src, filter string
	scope       store.Range
}

func newReport(snap ledger.Snapshot) *Report {
	totals := map[keySet]int64{}
	for _, s := range snap.Jobs {
		set, total := keySet{s.Src, s.Filter, s.Scope}, s.LastTotal
		if s.Share == 1 {
			total = s.Objects
		}
		totals[set] = max(totals[set], total)
	}
	r := &Report{At: snap.At, Jobs: []*Job{}, Unreadable: snap.Unreadable, history: snap.History}
	for _, s := range snap.Jobs {
		j := newJob(&s, snap.At)
		if s.Kind == ledger.Listed {
			j.Progress = progressOf(&s, totals[keySet{s.Src, s.Filter, s.Scope}], j.ObjectRate)
		}
		r.Jobs = append(r.Jobs, j)
	}
	r.Buckets = bucketsOf(r.Jobs)
	return r
}

func newJob(s *ledger.JobState, now time.Time) *Job {
	j := &Job{
		Name: s.Name, Kind: kindOf(s), Src: s.Src, Dst: s.Route.Dst, Stage: s.Route.Stage, Strip: s.Route.Strip,
		Filter: json.RawMessage(s.Filter), After: s.Scope.After, Upto: s.Scope.Upto,
		State: stateOf(s), Running: s.Running, Complete: !s.Completed.IsZero(), Error: s.End.Error, ErrorClass: s.End.Class,
		Pass: s.Pass, PassBegan: s.PassBegan, Updated: s.Updated, Completed: s.Completed,
		Objects: s.Objects, Bytes: s.Bytes, Tally: Tally(s.Tally), Classes: s.Classes, Stored: s.Stored, examples: s.Examples,
	}
	seconds := max(s.RecentFor.Seconds(), 1)
	j.ObjectRate, j.ByteRate = float64(s.Recent.Objects)/seconds, float64(s.Recent.Bytes)/seconds
	if spool := s.Spool; spool != nil {
		j.Events = &Events{Waiting: spool.Waiting, HandedOut: spool.HandedOut, BackingOff: spool.BackingOff, Parked: spool.Parked}
		if spool.Waiting > 0 {
			j.Events.OldestSeconds = max(now.Sub(spool.Oldest).Seconds(), 0)
		}
	}
	return j
}

func kindOf(s *ledger.JobState) Kind {
	switch {
	case s.Kind == ledger.Events:
		return Follow
	case s.Kind == ledger.Loose:
		return Keys
	case s.Route.Stage == "":
		return Listing
	case s.Route.Verifies():
		return Verify
	}
	return Copy
}

func stateOf(s *ledger.JobState) State {
	switch {
	case s.Running:
		return Running
	case s.End.Error != "" && s.End.Class != store.Canceled:
		return Error
	case !s.Completed.IsZero():
		return Complete
	case s.Kind == ledger.Listed && s.Share < 1:
		return Unfinished
	case s.Tally.Failed > 0:
		return Failed
	case s.Tally.Differ > 0:
		return Differs
	case s.Kind == ledger.Listed:
		return Unfinished
	}
	return Stopped
}

// progressOf prefers counted, the total that some whole listing found, to the
// share of the key space. It returns nil if there is nothing to go by.
func progressOf(s *ledger.JobState, counted int64, rate float64) *Progress {
	var p Progress
	switch {
	case s.Share == 1:
		return &Progress{Total: s.Objects, Fraction: 1}
	case counted > s.Objects:
		p.Total = counted
	case s.Objects > 0 && s.Share > 1e-6:
		p.Total, p.Estimate = int64(float64(s.Objects)/s.Share)+1, true
	default:
		return nil
	}
	p.Fraction = float64(s.Objects) / float64(p.Total)
	if rate > 0 {
		p.SecondsLeft = float64(p.Total-s.Objects) / rate
	}
	return &p
}

// compared reports whether the job's route includes a verification.
func (j *Job) compared() bool { return strings.HasPrefix(j.Stage, stream.StageVerify) }
