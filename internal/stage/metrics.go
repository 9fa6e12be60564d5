package stage

import (
	"github.com/prometheus/client_golang/prometheus"

	"objpipe/internal/reconcile"
)

func (f *flow) collectors(meter *reconcile.Meter) []prometheus.Collector {
	all := []prometheus.Collector{
		prometheus.NewCounterFunc(prometheus.CounterOpts{
			Name: "objpipe_stage_bytes_total", Help: "Object bytes copied or compared.",
		}, func() float64 { return float64(meter.Bytes.Load()) }),
	}
	t := &f.total
	for result, count := range map[string]*int64{
		"copied": &t.Copied, "skipped": &t.Skipped, "deleted": &t.Deleted, "kept": &t.Kept,
		"failed": &t.Failed, "equal": &t.Equal, "differ": &t.Differ,
	} {
		all = append(all, prometheus.NewCounterFunc(prometheus.CounterOpts{
			Name: "objpipe_stage_objects_total", Help: "Objects in the batches that this stage has settled, by result.",
			ConstLabels: prometheus.Labels{"result": result},
		}, func() float64 {
			f.mu.Lock()
			defer f.mu.Unlock()
			return float64(*count)
		}))
	}
	return all
}
