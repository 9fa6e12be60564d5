package readthrough

import (
	"fmt"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/time/rate"

	"objpipe/internal/reconcile"
	"objpipe/internal/store"
	"objpipe/internal/stream"
)

const (
	// maxUnprinted bounds the lines that wait for a reader who has stopped reading.
	maxUnprinted = 10_000
	// printEvery gathers lines into batches, each of which costs errsink a commit.
	printEvery = 200 * time.Millisecond
	// lastWords is how long the end of the stream may take to be read.
	lastWords = 3 * time.Second
	warnEvery = 10 * time.Second
)

// A Reporter prints the stream, logs, and counts. Nothing that serves a request
// ever waits for its output.
type Reporter struct {
	logf     func(format string, args ...any)
	warnings chan string
	warnPace *rate.Limiter
	end      chan stream.End
	done     chan struct{}

	mu    sync.Mutex
	lines []stream.Line
	// unprinted counts even those keys whose lines were dropped.
	unprinted, total stream.Tally
	lost             int64

	requests, bytes, dropped prometheus.Counter
	fills, refusals          *prometheus.CounterVec
	inFlight                 prometheus.Gauge
}

// NewReporter begins the stream with start.
func NewReporter(out *stream.Writer, start stream.Start, logf func(format string, args ...any)) *Reporter {
	opts := func(name, help string) prometheus.CounterOpts {
		return prometheus.CounterOpts{Namespace: "objpipe", Subsystem: "proxy", Name: name, Help: help}
	}
	r := &Reporter{
		logf: logf, warnings: make(chan string, 16), warnPace: rate.NewLimiter(rate.Every(warnEvery), 10),
		end: make(chan stream.End, 1), done: make(chan struct{}),

		requests: prometheus.NewCounter(opts("requests_total", "Requests received.")),
		bytes:    prometheus.NewCounter(opts("filled_bytes_total", "Bytes of the objects that were filled.")),
		dropped:  prometheus.NewCounter(opts("dropped_lines_total", "Report lines dropped because stdout was stuck or closed.")),
		fills:    prometheus.NewCounterVec(opts("fills_total", "Looks at a source, by result: copied, present, absent or failed."), []string{"result"}),
		refusals: prometheus.NewCounterVec(opts("errors_total", "Errors of the proxy's own, by S3 code."), []string{"code"}),
		inFlight: prometheus.NewGauge(prometheus.GaugeOpts(opts("fills_in_flight", "Fills that are running or waiting for a turn."))),
	}
	go r.print(out, start)
	go r.log()
	return r
}

// Collectors returns the proxy's metrics.
func (r *Reporter) Collectors() []prometheus.Collector {
	return []prometheus.Collector{r.requests, r.bytes, r.dropped, r.fills, r.refusals, r.inFlight}
}

// Write logs a line of net/http's, so that a Reporter can be a server's ErrorLog.
func (r *Reporter) Write(line []byte) (int, error) {
	r.warn("%s", line[:max(len(line)-1, 0)])
	return len(line), nil
}

// warn logs a message, unless there are too many.
func (r *Reporter) warn(format string, args ...any) {
	if r.warnPace.Allow() {
		r.note(format, args...)
	}
}

func (r *Reporter) note(format string, args ...any) {
	select {
	case r.warnings <- fmt.Sprintf(format, args...):
	default: // stderr is stuck too
	}
}

func (r *Reporter) log() {
	for text := range r.warnings {
		r.logf("%s", text)
	}
}

// record counts a look at a source, and prints it if it copied or failed.
func (r *Reporter) record(source string, o reconcile.Outcome) {
	var tally stream.Tally
	switch {
	case o.Err != nil:
		tally.Failed = 1
		r.fills.WithLabelValues("failed").Inc()
		if class := store.ClassOf(o.Err); class.JobLevel() || class == store.Unavailable {
			r.warn("a fill failed: %v", o.Err)
		}
	case o.Absent:
		r.fills.WithLabelValues("absent").Inc()
		return
	case o.Result == stream.Copied:
		tally.Copied, tally.CopiedBytes = 1, o.Bytes
		r.fills.WithLabelValues("copied").Inc()
		r.bytes.Add(float64(o.Bytes))
	default:
		r.fills.WithLabelValues("present").Inc()
		return
	}
	line := o.Line()
	line.Report.Source = source

	r.mu.Lock()
	defer r.mu.Unlock()
	r.unprinted.Add(tally)
	r.total.Add(tally)
	if len(r.lines) < maxUnprinted {
		r.lines = append(r.lines, line)
	} else {
		r.lost++
		r.dropped.Inc()
	}
}

func (r *Reporter) print(out *stream.Writer, start stream.Start) {
	defer close(r.done)
	ticker := time.NewTicker(printEvery)
	defer ticker.Stop()
	err := out.Start(start)
	for err == nil {
		select {
		case <-ticker.C:
			err = r.flush(out)
		case end := <-r.end:
			if err = r.flush(out); err == nil {
				err = out.End(end)
			}
			if err == nil {
				return
			}
		}
	}
	r.note("%v; fills and failures are no longer printed, and serving goes on", err)
}

func (r *Reporter) flush(out *stream.Writer) error {
	r.mu.Lock()
	lines, tally := r.lines, r.unprinted
	r.lines, r.unprinted = nil, stream.Tally{}
	r.mu.Unlock()
	if len(lines) == 0 {
		return nil
	}
	return out.Batch(lines, &stream.Mark{Listed: int(tally.Copied + tally.Failed), Bytes: tally.CopiedBytes, Tally: tally})
}

// Close ends the stream of a run that finished with err, and returns its totals
// and the number of lines that were never printed.
func (r *Reporter) Close(err error) (total stream.Tally, lost int64) {
	r.end <- stream.EndWith(err)
	select {
	case <-r.done:
	case <-time.After(lastWords):
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.total, r.lost + int64(len(r.lines))
}
