package status

import (
	"cmp"
	_ "embed"
	"fmt"
	"html/template"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"objpipe/internal/cli"
	"objpipe/internal/ledger"
	"objpipe/internal/stream"
)

const examplesPerJob = 3

//go:embed page.html
var pageText string

var pageTemplate = template.Must(template.New("page").Funcs(template.FuncMap{
	"comma": humanize.Comma, "size": size, "duration": duration, "printable": cli.Printable,
	"jobs":     func(b *Bucket) []*Job { return b.jobs },
	"examples": func(j *Job) []stream.Line { return j.examples },
}).Parse(pageText))

// A page is a report with the sums and plots that the template shows.
type page struct {
	*Report
	Nonce string
	// Ordered has the buckets that need a person first, then the busy ones.
	Ordered []*Bucket
	Plots   []plot

	Copied, CopiedBytes, Open, Waiting, Parked int64
	Lag                                        float64
	Errors                                     int
	Classes                                    map[string]int64
	ClassOrder                                 []string
}

func newPage(r *Report, nonce string) *page {
	p := &page{Report: r, Nonce: nonce, Ordered: slices.Clone(r.Buckets), Classes: map[string]int64{}}
	slices.SortStableFunc(p.Ordered, func(a, b *Bucket) int { return cmp.Compare(b.urgency(), a.urgency()) })
	var objectRate, byteRate float64
	for _, j := range r.Jobs {
		p.Copied += j.Copied
		p.CopiedBytes += j.CopiedBytes
		objectRate += j.ObjectRate
		byteRate += j.ByteRate
		for class, n := range j.Classes {
			p.Classes[class] += n
			p.Open += n
		}
		if j.State == Error {
			p.Errors++
		}
		if e := j.Events; e != nil {
			p.Waiting += e.Waiting
			p.Parked += e.Parked
			p.Lag = max(p.Lag, e.OldestSeconds)
		}
	}
	p.ClassOrder = mostFirst(p.Classes)
	p.Plots = []plot{
		newPlot("Objects", objectRate, r.history, func(s ledger.Sample) int64 { return s.Objects }, rate),
		newPlot("Bytes copied", byteRate, r.history, func(s ledger.Sample) int64 { return s.Bytes }, func(n float64) string { return size(int64(n)) + "/s" }),
	}
	return p
}

func (b *Bucket) urgency() (level int) {
	if b.Ready {
		return 0
	}
	level = 1
	for _, j := range b.jobs {
		switch {
		case j.State == Error:
			level = max(level, 4)
		case len(j.Classes) > 0:
			level = max(level, 3)
		case j.Running && j.Kind != Follow:
			level = max(level, 2)
		}
	}
	return level
}

// A plot is an area in a box that is Width wide and 100 high.
type plot struct {
	Title, Now, Peak, Span, Points string
	Width                          int
}

func newPlot(title string, now float64, history []ledger.Sample, value func(ledger.Sample) int64, spell func(float64) string) plot {
	// A young migration fills the box too.
	const leastSamples = 24
	first := slices.IndexFunc(history, func(s ledger.Sample) bool { return s.Objects > 0 })
	history = history[max(0, min(first, len(history)-leastSamples)):]
	var peak int64
	for _, s := range history {
		peak = max(peak, value(s))
	}
	var points strings.Builder
	for i, s := range history {
		y := 100 - 100*float64(value(s))/float64(max(peak, 1))
		fmt.Fprintf(&points, "%d,%.1f %d,%.1[2]f ", i, y, i+1)
	}
	period := ledger.SampleEvery.Seconds()
	return plot{
		Title: title, Now: spell(now), Peak: spell(float64(peak) / period), Span: duration(period * float64(len(history))),
		Points: fmt.Sprintf("0,100 %s%d,100", &points, len(history)), Width: len(history),
	}
}
