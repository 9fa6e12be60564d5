package events

import (
	"fmt"
	"sync/atomic"

	"github.com/dustin/go-humanize"
	"github.com/prometheus/client_golang/prometheus"
)

// Counts says what a Listener has done since it started.
type Counts struct {
	// Accepted counts keys, and the others count requests.
	Accepted, Ignored, Unreadable, Refused atomic.Int64
}

func (c *Counts) String() string {
	return fmt.Sprintf("%s keys accepted; requests: %s ignored, %s not understood, %s refused",
		humanize.Comma(c.Accepted.Load()), humanize.Comma(c.Ignored.Load()), humanize.Comma(c.Unreadable.Load()), humanize.Comma(c.Refused.Load()))
}

// Collectors exposes the counts to Prometheus.
func (c *Counts) Collectors() []prometheus.Collector {
	return []prometheus.Collector{
		counter("accepted_keys", "Keys taken from events.", &c.Accepted),
		counter("ignored_requests", "Requests that concerned no followed key.", &c.Ignored),
		counter("unreadable_requests", "Requests with a body that was not understood.", &c.Unreadable),
		counter("refused_requests", "Requests that were answered with an error.", &c.Refused),
	}
}

// Collector exposes the count of printed keys to Prometheus.
func (t *Tail) Collector() prometheus.Collector {
	return counter("printed_keys", "Keys taken from the spool and printed.", &t.Printed)
}

func counter(name, help string, n *atomic.Int64) prometheus.Collector {
	return prometheus.NewCounterFunc(prometheus.CounterOpts{Name: "objpipe_evtail_" + name + "_total", Help: help},
		func() float64 { return float64(n.Load()) })
}
