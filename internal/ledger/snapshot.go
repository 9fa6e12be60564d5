package ledger

import (
	"context"
	"errors"
	"maps"
	"os"
	"syscall"
	"time"

	"objpipe/internal/store"
	"objpipe/internal/stream"
)

const (
	// A run that has been silent for this long is taken for dead.
	silentFor = 6 * beatEvery
	// rateOver is the period over which a job's speed is averaged.
	rateOver = time.Minute
)

// A Snapshot is the state of a whole ledger at one moment.
type Snapshot struct {
	At   time.Time
	Jobs []JobState
	// Unreadable counts the event bodies that could not be understood.
	Unreadable int64
	// History is all jobs' recent work, one Sample for each SampleEvery, oldest first.
	History []Sample
}

// A Sample is the objects that were settled, and the bytes that were copied, in some period.
type Sample struct {
	Objects, Bytes int64
}

// A JobState is one job in a Snapshot.
type JobState struct {
	Name string
	Kind Kind
	Src  string
	// Filter is the JSON of the job's stream.Filter, and empty if it selects everything.
	Filter string
	Scope  store.Range
	Route  stream.Route
	Pass   int64

	Running bool
	// End is how the latest run ended, if badly.
	End stream.End
	// Completed is zero unless clean ranges cover the scope.
	PassBegan, Updated, Completed time.Time

	Objects, Bytes int64
	// Tally's Failed and Differ count what is still open, and Classes divides them up.
	Tally   stream.Tally
	Classes map[string]int64
	// Stored counts the failures whose details are kept, and Examples has the first few.
	Stored   int64
	Examples []stream.Line

	// Share estimates the part of the scope that has been tried. It is 1 only if all has.
	Share float64
	// LastTotal is the number of objects in the latest earlier pass that tried them all.
	LastTotal int64
	// Recent is the work that the current run did in the last RecentFor.
	Recent    Sample
	RecentFor time.Duration

	// Spool is nil unless Kind is Events.
	Spool *SpoolState
}

// A SpoolState describes one source's events.
type SpoolState struct {
	// Waiting counts every key that is neither applied nor parked. HandedOut and
	// BackingOff are among them.
	Waiting, HandedOut, BackingOff, Parked int64
	// Oldest is when the oldest waiting event arrived.
	Oldest time.Time
}

// Snapshot reads the state of every job, with up to examples failures for each.
// Its cost does not grow with the number of ranges, failures or waiting events.
func (l *Ledger) Snapshot(ctx context.Context, examples int) (snap Snapshot, err error) {
	err = l.view(ctx, func(t *tx) {
		snap.At = timeOf(t.now)
		t.query(`SELECT unreadable FROM ledger`).into(&snap.Unreadable)
		for _, j := range t.selectJobs("") {
			state := t.stateOf(j)
			if state.Stored > 0 && examples > 0 {
				state.Examples = t.failurePage(j, "", "", examples)
			}
			snap.Jobs = append(snap.Jobs, state)
		}
		snap.History = t.recentWork()
	})
	return snap, err
}

func (t *tx) stateOf(j *job) JobState {
	s := JobState{
		Name: j.name, Kind: j.kind, Src: j.src, Scope: j.scope, Route: j.route, Pass: j.pass,
		Running: j.running(t.now), End: j.failure,
		PassBegan: timeOf(j.passBegan), Updated: timeOf(j.updated), Completed: timeOf(j.completed),
		Objects: j.counts.Listed, Bytes: j.counts.Bytes, Tally: j.counts.Tally, Classes: map[string]int64{},
		Share: j.share, LastTotal: j.lastTotal,
	}
	if j.filter != "{}" {
		s.Filter = j.filter
	}
	maps.Copy(s.Classes, j.counts.Unstored)
	var class string
	var n int64
	for range t.query(`SELECT class, n FROM stored WHERE job = ? AND n > 0`, j.id).each(&class, &n) {
		s.Classes[class] += n
		s.Stored += n
	}
	if j.kind == Events {
		s.Spool = t.spoolState(j.src, s.Classes)
		s.Stored = s.Spool.Parked
	}
	s.Tally.Failed, s.Tally.Differ = 0, 0
	for class, n := range s.Classes {
		if isDifference(class) {
			s.Tally.Differ += n
		} else {
			s.Tally.Failed += n
		}
	}
	if s.Running {
		from := slotOf(max(t.now-rateOver.Microseconds(), j.runBegan))
		t.query(`SELECT coalesce(sum(objects), 0), coalesce(sum(bytes), 0) FROM samples WHERE slot >= ? AND job = ?`, from, j.id).
			into(&s.Recent.Objects, &s.Recent.Bytes)
		s.RecentFor = time.Duration(t.now-max(from*SampleEvery.Microseconds(), j.runBegan)) * time.Microsecond
	}
	return s
}

// running reports whether an errsink is recording the job. The heartbeat covers
// reboots and containers; the process id shows a kill at once.
func (j *job) running(now int64) bool {
	if j.pid == 0 || now-j.updated > silentFor.Microseconds() {
		return false
	}
	host, _ := os.Hostname() // without it, the heartbeat decides
	return host != j.host || !errors.Is(syscall.Kill(j.pid, 0), syscall.ESRCH)
}

// spoolState describes src's events, and adds the failed ones to classes.
func (t *tx) spoolState(src string, classes map[string]int64) *SpoolState {
	var s SpoolState
	var id, oldest int64
	t.query(`SELECT id, pending,
		(SELECT count(*) FROM events WHERE source = id AND state = 1),
		min(coalesce((SELECT min(turn) FROM events WHERE source = id AND state = 0), ?2),
		    coalesce((SELECT at FROM inbox WHERE source = sources.id ORDER BY inbox.id LIMIT 1), ?2),
		    coalesce((SELECT min(since) FROM events INDEXED BY events_in_turn WHERE source = id AND state = 1), ?2))
		FROM sources WHERE src = ?1`, src, t.now).into(&id, &s.Waiting, &s.HandedOut, &oldest)
	var parked bool
	var class string
	var n, since int64
	for range t.query(`SELECT state = 3, class, count(*), min(since) FROM events INDEXED BY events_failed
		WHERE source = ? AND state >= 2 GROUP BY state, class`, id).each(&parked, &class, &n, &since) {
		if classes[class] += n; parked {
			s.Parked += n
		} else {
			s.BackingOff += n
			oldest = min(oldest, since)
		}
	}
	if s.Waiting > 0 {
		s.Oldest = timeOf(oldest)
	}
	return &s
}

// recentWork leaves out the period that is still running.
func (t *tx) recentWork() []Sample {
	history := make([]Sample, sampleSlots)
	first := slotOf(t.now) - sampleSlots
	var slot int64
	var s Sample
	for range t.query(`SELECT slot, sum(objects), sum(bytes) FROM samples WHERE slot >= ? AND slot < ? GROUP BY slot`, first, first+sampleSlots).
		each(&slot, &s.Objects, &s.Bytes) {
		history[slot-first] = s
	}
	return history
}
