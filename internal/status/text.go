package status

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"math"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/dustin/go-humanize"

	"objpipe/internal/cli"
	"objpipe/internal/stream"
)

// WriteTable prints the report for a person: a row for each job, then what needs more words.
func (r *Report) WriteTable(out io.Writer) error {
	if len(r.Jobs) == 0 && r.Unreadable == 0 {
		_, err := fmt.Fprintln(out, "The ledger has no jobs yet.")
		return err
	}
	w := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	row := func(cells ...string) {
		for i, cell := range cells {
			cells[i] = cli.Printable(cmp.Or(cell, "-"))
		}
		fmt.Fprintln(w, strings.Join(cells, "\t"))
	}
	row("JOB", "KIND", "STATE", "PASS", "OBJECTS", "SIZE", "DONE", "RATE", "LEFT", "RESULT")
	for _, j := range r.Jobs {
		result := slices.DeleteFunc([]string{j.ResultText(), j.DepthText(), j.EventText()}, func(part string) bool { return part == "" })
		row(j.Name, j.KindText(), string(j.State), j.PassText(), humanize.Comma(j.Objects), size(j.Bytes),
			j.DoneText(), j.RateText(), j.LeftText(), strings.Join(result, "; "))
	}
	fmt.Fprintln(w)
	for _, j := range r.Jobs {
		for _, note := range []string{j.FailureText(), j.ErrorText()} {
			if note != "" {
				row(j.Name + ": " + note)
			}
		}
	}
	if r.Unreadable > 0 {
		row(humanize.Comma(r.Unreadable) + " event bodies could not be understood; see errsink unreadable")
	}
	row(fmt.Sprintf("%d of %d ready for cut-over", r.ReadyCount(), len(r.Buckets)))
	return w.Flush()
}

// ReadyCount counts the buckets that are ready for cut-over.
func (r *Report) ReadyCount() (n int) {
	for _, b := range r.Buckets {
		if b.Ready {
			n++
		}
	}
	return n
}

// The *Text methods spell a job's figures for the table and the page, and
// return "" where there is nothing to say.

// KindText is the kind, with a verification's depth.
func (j *Job) KindText() string {
	if j.compared() && j.Kind != Keys {
		return j.Stage
	}
	return string(j.Kind)
}

// PassText is the number of the pass.
func (j *Job) PassText() string {
	if j.Pass == 0 {
		return ""
	}
	return humanize.Comma(j.Pass)
}

// DoneText is the share of the objects that has been tried.
func (j *Job) DoneText() string {
	if j.Progress == nil {
		return ""
	}
	return fmt.Sprintf("%s%.0f%%", j.Progress.about(), math.Floor(j.Progress.Fraction*100))
}

// LeftText is the time that the pass still needs.
func (j *Job) LeftText() string {
	if j.Progress == nil || j.Progress.SecondsLeft == 0 {
		return ""
	}
	return j.Progress.about() + duration(j.Progress.SecondsLeft)
}

func (p *Progress) about() string {
	if p.Estimate {
		return "~"
	}
	return ""
}

// RateText is the current speed.
func (j *Job) RateText() string {
	if !j.Running {
		return ""
	}
	return rate(j.ObjectRate)
}

// ResultText lists what became of the objects.
func (j *Job) ResultText() string {
	if j.Kind == Listing {
		return ""
	}
	return stream.Tally(j.Tally).String()
}

// DepthText says how deeply a verification looked.
func (j *Job) DepthText() string {
	if !j.compared() {
		return ""
	}
	return fmt.Sprintf("%s by checksum, %s by content, %s with headers",
		humanize.Comma(j.ByChecksum), humanize.Comma(j.ByContent), humanize.Comma(j.ByHeaders))
}

// EventText describes the spool.
func (j *Job) EventText() string {
	e := j.Events
	if e == nil {
		return ""
	}
	text := "events: " + humanize.Comma(e.Waiting) + " waiting"
	if e.Waiting > 0 {
		text += " (the oldest for " + duration(e.OldestSeconds) + ")"
	}
	return text + ", " + humanize.Comma(e.Parked) + " parked"
}

// ClassText lists the open failures and differences.
func (j *Job) ClassText() string {
	var parts []string
	for _, class := range mostFirst(j.Classes) {
		parts = append(parts, humanize.Comma(j.Classes[class])+" "+class)
	}
	return strings.Join(parts, ", ")
}

// FailureText is ClassText, and how many of them errsink errors can print.
func (j *Job) FailureText() string {
	if len(j.Classes) == 0 {
		return ""
	}
	return j.ClassText() + " (" + humanize.Comma(j.Stored) + " stored)"
}

// ErrorText is why the latest run stopped early.
func (j *Job) ErrorText() string {
	if j.Error == "" {
		return ""
	}
	return fmt.Sprintf("the last run stopped (%s): %s", j.ErrorClass, j.Error)
}

func mostFirst(counts map[string]int64) []string {
	return slices.SortedFunc(maps.Keys(counts), func(a, b string) int { return cmp.Or(cmp.Compare(counts[b], counts[a]), cmp.Compare(a, b)) })
}

func size(bytes int64) string { return humanize.IBytes(uint64(max(bytes, 0))) }

func rate(perSecond float64) string { return humanize.Comma(int64(math.Round(perSecond))) + "/s" }

func duration(seconds float64) string {
	const day = 24 * 60 * 60
	switch {
	case seconds >= 2*day:
		return humanize.CommafWithDigits(seconds/day, 1) + "d"
	case seconds >= 600:
		return strings.TrimSuffix((time.Duration(seconds) * time.Second).Round(time.Minute).String(), "0s")
	}
	return (time.Duration(math.Ceil(seconds)) * time.Second).String()
}
