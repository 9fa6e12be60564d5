// Command bench measures objpipe and its peers side by side, and checks every
// result. scripts/bench builds the tools and runs it with them on PATH.
package main

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"os/signal"
	"regexp"
	"slices"
	"strings"
	"syscall"

	"github.com/dustin/go-humanize"
)

// A row is one kind of work, which several contenders do in turn.
type row struct {
	name string
	// prepare fills the stores and starts the servers that the row needs.
	prepare func(*lab) error
	// contenders has objpipe first. It is compared with the best of the rest.
	contenders []contender
	// target is the ratio to reach, or 0.
	target float64
	unit   string
}

// A contender does a row's work once, checks the result, and says what it cost.
type contender struct {
	name  string
	needs []string
	run   func(*lab) (sample, error)
	// shared names a slow measurement that is made once for all rows.
	shared string
}

// A sample is one run.
type sample struct {
	rate float64
	// detail holds the other figures, ready for printing.
	detail string
}

type bench struct {
	runs   int
	peers  bool
	shared map[string]sample
}

func main() {
	log.SetFlags(0)
	log.SetPrefix("bench: ")
	b := bench{shared: map[string]sample{}}
	flag.IntVar(&b.runs, "runs", 3, "runs of each contender")
	flag.BoolVar(&b.peers, "peers", true, "also run the peers")
	scale := flag.Float64("scale", 1, "multiply the number of objects by this")
	pattern := flag.String("rows", "", "run the rows whose names match this regular expression")
	list := flag.Bool("list", false, "print the rows' names")
	flag.Parse()
	chosen, err := regexp.Compile(*pattern)
	if err != nil || flag.NArg() > 0 || b.runs < 1 || *scale <= 0 {
		flag.Usage()
		os.Exit(2)
	}
	rows := slices.DeleteFunc(allRows(*scale), func(r row) bool { return !chosen.MatchString(r.name) })
	if len(rows) == 0 {
		log.Fatal("no row matches; -list names them")
	}
	if *list {
		for _, r := range rows {
			fmt.Println(r.name)
		}
		return
	}
	if !b.measureAll(rows) {
		os.Exit(1)
	}
}

func (b *bench) measureAll(rows []row) (ok bool) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	fmt.Println("| Row | objpipe | Beside it | Ratio | Target | objpipe's costs |\n|---|---|---|---|---|---|")
	ok = true
	for _, r := range rows {
		if ctx.Err() != nil {
			return false
		}
		if err := b.measure(ctx, r); err != nil {
			log.Printf("%s: %v", r.name, err)
			ok = false
		}
	}
	return ok
}

// measure runs the contenders in turn, so that all meet the same noise.
func (b *bench) measure(ctx context.Context, r row) error {
	var present []contender
	for i, c := range r.contenders {
		lacking := slices.IndexFunc(c.needs, func(name string) bool {
			_, err := exec.LookPath(name)
			return err != nil
		})
		switch {
		case lacking >= 0:
			if log.Printf("%s: %s is left out, as %s is not on PATH", r.name, c.name, c.needs[lacking]); i == 0 {
				return nil
			}
		case i == 0 || b.peers || strings.HasPrefix(c.name, ours):
			present = append(present, c)
		}
	}
	l, err := newLab(ctx)
	if err != nil {
		return err
	}
	defer l.close()
	if err := r.prepare(l); err != nil {
		return err
	}
	samples := make([][]sample, len(present))
	for range b.runs {
		for i, c := range present {
			s, known := b.shared[c.shared]
			if !known {
				if s, err = c.run(l); err != nil {
					return fmt.Errorf("%s: %w", c.name, err)
				}
			}
			if c.shared != "" {
				b.shared[c.shared] = s
			}
			samples[i] = append(samples[i], s)
		}
	}
	report(r, present, samples)
	return nil
}

func report(r row, present []contender, samples [][]sample) {
	var others []string
	var best float64
	for i, c := range present[1:] {
		rate := median(samples[i+1]).rate
		others, best = append(others, c.name+" "+figure(rate)), max(best, rate)
	}
	own := median(samples[0])
	ratio, target := "", ""
	if best > 0 {
		ratio = fmt.Sprintf("%.2fx", own.rate/best)
	}
	if r.target > 0 {
		target = fmt.Sprintf("%gx", r.target)
		if best > 0 && own.rate < r.target*best {
			target += ", short"
		}
	}
	fmt.Printf("| %s | %s %s | %s | %s | %s | %s |\n", r.name, figure(own.rate), r.unit, strings.Join(others, ", "), ratio, target, own.detail)
}

// median is the middle run, and the slower of two.
func median(samples []sample) sample {
	slices.SortFunc(samples, func(a, b sample) int { return cmp.Compare(a.rate, b.rate) })
	return samples[(len(samples)-1)/2]
}

func figure(rate float64) string {
	if rate < 100 {
		return fmt.Sprintf("%.1f", rate)
	}
	return humanize.Comma(int64(rate))
}
