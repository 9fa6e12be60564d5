package main

import (
	"fmt"
	"os"
	"sync/atomic"
	"time"

	urfave "github.com/urfave/cli/v2"

	"objpipe/internal/cli"
	"objpipe/internal/ledger"
	"objpipe/internal/stream"
)

// grace is how long the stages before errsink have to drain after a signal.
const grace = 10 * time.Second

func record(c *urfave.Context) error {
	path, err := ledgerPath(c)
	if err != nil {
		return err
	}
	if cli.IsTerminal(os.Stdin) {
		return cli.Usagef("stdin is a terminal; pipe a stream in, or run errsink status %s", path)
	}
	l, err := ledger.Open(path)
	if err != nil {
		return err
	}
	defer l.Close()

	began := time.Now()
	var progress progressLine
	result, err := l.Record(c.Context, stream.NewReader(os.Stdin), ledger.RecordOptions{
		Cap: c.Int("cap"), Grace: grace, Progress: progress.update,
		Note: func(text string) { cli.Logf("%s", text) },
	})
	progress.stop()
	if result.Job != "" {
		cli.Logf("%s: %s%s", result.Job, describe(&result, time.Since(began)), verdict(&result))
	}
	if err == nil && result.Troubled() {
		return cli.ErrFailures
	}
	return err
}

// A progressLine appears with its first update.
type progressLine struct {
	latest atomic.Pointer[ledger.Result]
	hide   func()
}

func (p *progressLine) update(r ledger.Result) {
	if p.latest.Store(&r); p.hide == nil {
		p.hide = cli.ShowProgress(func(elapsed time.Duration) string { return describe(p.latest.Load(), elapsed) })
	}
}

func (p *progressLine) stop() {
	if p.hide != nil {
		p.hide()
	}
}

func describe(r *ledger.Result, elapsed time.Duration) string {
	return cli.Rates(r.Objects, r.Bytes, elapsed) + "; " + r.String()
}

// verdict says what the run means for its job.
func verdict(r *ledger.Result) (text string) {
	if r.Dropped > 0 {
		text += fmt.Sprintf("; %d marks were dropped as repeats or overlaps", r.Dropped)
	}
	if r.Short > 0 {
		text += fmt.Sprintf("; %d batches lost lines to a filter in the pipe and do not count as finished", r.Short)
	}
	switch {
	case r.DryRun:
		text += "; a dry run, so nothing was recorded"
	case r.Complete:
		text += fmt.Sprintf("; pass %d is complete", r.Pass)
	case r.Pass > 0:
		text += fmt.Sprintf("; pass %d is unfinished", r.Pass)
	}
	return text
}
