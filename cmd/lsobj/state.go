package main

import (
	"context"
	"os"
	"time"

	"objpipe/internal/cli"
	"objpipe/internal/ledger"
	"objpipe/internal/store"
)

var passModes = map[string]ledger.PassMode{"auto": ledger.PassAuto, "new": ledger.PassNew, "finish": ledger.PassFinish}

// An errsink hears of a run only after the stages between have opened their
// stores, so it is given time: more while the listing goes on anyway.
const (
	patienceWhileListing = 10 * time.Second
	patienceAtEnd        = 3 * time.Second
	askEvery             = 25 * time.Millisecond
)

// A job is what this run has to list.
type job struct {
	ledger.Plan
	close func()
}

func plan(ctx context.Context, o *options) (job, error) {
	if o.state == "" {
		return job{ledger.Plan{Start: o.start, Todo: []store.Range{o.start.Scope}}, func() {}}, nil
	}
	book, err := ledger.Open(o.state)
	if err != nil {
		return job{}, err
	}
	p, err := book.Plan(ctx, o.start, passModes[o.pass])
	if err != nil {
		book.Close()
		return job{}, err
	}
	switch {
	case p.NewPass:
		cli.Logf("job %s is complete; starting a new pass, number %d", p.Start.Job, p.Start.Pass)
	case o.pass == "new":
		cli.Logf("job %s: starting a new pass, number %d", p.Start.Job, p.Start.Pass)
	case len(p.Todo) == 0:
		cli.Logf("job %s is complete; there is nothing to list", p.Start.Job)
	}
	watch, giveUp := context.WithTimeout(ctx, patienceWhileListing)
	done := make(chan struct{})
	go func() {
		defer close(done)
		if !heard(watch, book, p) && ctx.Err() == nil {
			cli.Logf("nothing is being saved so far: no errsink has reported to %[1]s; end the pipeline with \"| errsink %[1]s\"", o.state)
		}
	}()
	return job{p, func() {
		patience := time.Duration(0)
		if cli.IsPipe(os.Stdout) {
			patience = patienceAtEnd
		}
		os.Stdout.Close() // the stages downstream need not wait with us
		time.AfterFunc(patience, giveUp)
		<-done
		book.Close()
	}}, nil
}

// heard waits until an errsink on this ledger has seen the run's start.
func heard(ctx context.Context, book *ledger.Ledger, p ledger.Plan) bool {
	for {
		if ok, err := book.Heard(ctx, p); ok && err == nil {
			return true
		}
		select {
		case <-ctx.Done():
			return false
		case <-time.After(askEvery):
		}
	}
}
