package status

import (
	"context"
	"strings"

	"github.com/prometheus/client_golang/prometheus"

	"objpipe/internal/ledger"
)

// A collector reads the ledger at each scrape. Every figure is a gauge, because
// a new pass or a reset takes it back to zero.
type collector struct{ l *ledger.Ledger }

// Describe sends nothing, which makes this an unchecked collector.
func (collector) Describe(chan<- *prometheus.Desc) {}

func (c collector) Collect(out chan<- prometheus.Metric) {
	r, err := Read(context.Background(), c.l)
	if err != nil {
		out <- prometheus.NewInvalidMetric(prometheus.NewInvalidDesc(err), err)
		return
	}
	gauge := func(name, help string, value float64, pairs ...string) {
		labels := prometheus.Labels{}
		for i := 0; i < len(pairs); i += 2 {
			labels[pairs[i]] = strings.ToValidUTF8(pairs[i+1], "\uFFFD")
		}
		out <- prometheus.MustNewConstMetric(prometheus.NewDesc("objpipe_"+name, help, nil, labels), prometheus.GaugeValue, value)
	}
	gauge("unreadable_events", "Event bodies that could not be understood.", float64(r.Unreadable))
	for _, b := range r.Buckets {
		gauge("bucket_ready", "1 if the bucket is ready for cut-over.", one(b.Ready), "src", b.Src, "dst", b.Dst, "strip_prefix", b.Strip)
	}
	for _, j := range r.Jobs {
		// Prometheus keeps the label "job" for itself.
		collectJob(j, func(name, help string, value float64, pairs ...string) {
			gauge("job_"+name, help, value, append(pairs, "name", j.Name)...)
		})
	}
}

func collectJob(j *Job, gauge func(name, help string, value float64, pairs ...string)) {
	gauge("info", "What the job does.", 1, "kind", string(j.Kind), "src", j.Src, "dst", j.Dst)
	for _, state := range states {
		gauge("state", "1 for the state that the job is in.", one(j.State == state), "state", string(state))
	}
	gauge("pass", "The number of the current pass.", float64(j.Pass))
	gauge("objects", "Objects tried in this pass.", float64(j.Objects))
	gauge("bytes", "The size of the objects tried in this pass.", float64(j.Bytes))
	gauge("copied_bytes", "Bytes copied in this pass.", float64(j.CopiedBytes))
	for result, n := range map[string]int64{
		"copied": j.Copied, "skipped": j.Skipped, "deleted": j.Deleted, "kept": j.Kept, "failed": j.Failed, "equal": j.Equal, "differ": j.Differ,
	} {
		gauge("results", "Objects by what became of them.", float64(n), "result", result)
	}
	for class, n := range j.Classes {
		gauge("failures", "Open failures by class, and differences by kind.", float64(n), "class", class)
	}
	gauge("objects_per_second", "Objects settled a second, over the last minute.", j.ObjectRate)
	gauge("bytes_per_second", "Bytes copied a second, over the last minute.", j.ByteRate)
	if p := j.Progress; p != nil {
		gauge("progress_ratio", "The share of the objects that has been tried.", p.Fraction)
		gauge("progress_estimated", "1 while no listing has counted the objects.", one(p.Estimate))
		if p.SecondsLeft > 0 {
			gauge("left_seconds", "The time that the pass still needs.", p.SecondsLeft)
		}
	}
	if e := j.Events; e != nil {
		gauge("events_waiting", "Keys whose events are neither applied nor parked.", float64(e.Waiting))
		gauge("events_parked", "Keys whose events failed for good.", float64(e.Parked))
		gauge("event_lag_seconds", "The age of the oldest waiting event.", e.OldestSeconds)
	}
}

func one(holds bool) float64 {
	if holds {
		return 1
	}
	return 0
}
