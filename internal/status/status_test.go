package status

import (
	"strings"
	"testing"
	"time"

	"objpipe/internal/ledger"
	"objpipe/internal/store"
	"objpipe/internal/stream"
)

var now = time.Date(2025, 1, 1, 0, 0, 0, 0, time.UTC)

func finished(name, stage string) ledger.JobState {
	return ledger.JobState{
		Name: name, Kind: ledger.Listed, Src: "s3://old", Route: stream.Route{Stage: stage, Dst: "s3://new"},
		Completed: now, Share: 1, Objects: 100,
	}
}

func TestReadiness(t *testing.T) {
	type jobs struct{ follow, copy, verify, shard ledger.JobState }
	const filter = `{"include":["*.jpg"]}`
	for name, c := range map[string]struct {
		change  func(*jobs)
		blocker string
	}{
		"all done":          {func(*jobs) {}, ""},
		"events on the way": {func(j *jobs) { j.follow.Spool = &ledger.SpoolState{Waiting: 5, Oldest: now.Add(-time.Second)} }, ""},
		"a backlog":         {func(j *jobs) { j.follow.Spool = &ledger.SpoolState{Waiting: 5, Oldest: now.Add(-time.Hour)} }, "is behind"},
		"a parked event":    {func(j *jobs) { j.follow.Tally.Failed = 1 }, "open failures"},
		"nobody follows":    {func(j *jobs) { j.follow.Running, j.follow.Route = false, stream.Route{} }, "not running"},
		"copying":           {func(j *jobs) { j.copy.Completed = time.Time{} }, "not complete"},
		"a wrong secret":    {func(j *jobs) { j.copy.End = stream.End{Error: "bad secret", Class: store.Credentials} }, "bad secret"},
		"a hole in shards":  {func(j *jobs) { j.shard.Scope.After = "n" }, "no complete verification"},
		"a filtered proof":  {func(j *jobs) { j.verify.Filter = filter }, "no complete verification"},
		"the copy's filter": {func(j *jobs) { j.verify.Filter, j.copy.Filter = filter, filter }, ""},
		"a repair":          {func(j *jobs) { j.verify.Route.Stage = "verify | copy" }, "no complete verification"},
	} {
		j := jobs{
			follow: ledger.JobState{Name: "f", Kind: ledger.Events, Src: "s3://old", Route: stream.Route{Stage: "copy", Dst: "s3://new"}, Running: true, Spool: &ledger.SpoolState{}},
			copy:   finished("c", "copy"), verify: finished("v1", "verify"), shard: finished("v2", "verify --content"),
		}
		j.verify.Scope.Upto, j.shard.Scope.After = "m", "m"
		c.change(&j)
		r := newReport(ledger.Snapshot{At: now, Jobs: []ledger.JobState{j.follow, j.copy, j.verify, j.shard}})
		if b := r.Buckets[0]; len(r.Buckets) != 1 || b.Ready != (c.blocker == "") || !strings.Contains(strings.Join(b.Blockers, ";"), c.blocker) {
			t.Errorf("%s: got %+v", name, b)
		}
	}
}

func TestTimeLeftIsAnEstimateUntilAListingHasCounted(t *testing.T) {
	running := finished("v", "verify")
	running.Completed, running.Share, running.Objects = time.Time{}, 0.5, 20
	running.Running, running.Recent, running.RecentFor = true, ledger.Sample{Objects: 20}, 2*time.Second
	elsewhere := finished("other", "copy")
	elsewhere.Src = "s3://other"
	for want, other := range map[string]ledger.JobState{"~48% ~3s": elsewhere, "20% 8s": finished("c", "copy")} {
		j := newReport(ledger.Snapshot{At: now, Jobs: []ledger.JobState{running, other}}).Jobs[0]
		if got := j.DoneText() + " " + j.LeftText(); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestTable(t *testing.T) {
	verify := finished("v\x1b[2J\t", "verify --content")
	verify.Completed, verify.Classes = time.Time{}, map[string]int64{"missing": 1200}
	verify.Tally = stream.Tally{Equal: 98, Differ: 1200, ByChecksum: 90, ByContent: 8}
	follow := ledger.JobState{Name: "f", Kind: ledger.Events, Spool: &ledger.SpoolState{Waiting: 7, Parked: 2, Oldest: now.Add(-90 * time.Minute)}}
	var text strings.Builder
	if err := newReport(ledger.Snapshot{At: now, Jobs: []ledger.JobState{verify, follow}, Unreadable: 3}).WriteTable(&text); err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{
		`v\x1b[2J\t`, "differs", "98 equal, 1,200 differ", "90 by checksum, 8 by content", "1,200 missing",
		"7 waiting (the oldest for 1h30m), 2 parked", "verify --content", "3 event bodies",
	} {
		if !strings.Contains(text.String(), want) {
			t.Errorf("no %q in\n%s", want, &text)
		}
	}
}
