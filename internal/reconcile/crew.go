package reconcile

import (
	"context"
	"fmt"
	"sync"

	"objpipe/internal/store"
)

const (
	// A run is hopeless when this many objects are refused and none succeeds. It
	// is more than a batch, so one forbidden stretch of keys cannot be all of them.
	hopelessRefusals = 1200
	// From this many such refusals on, all waiting batches share the workers, so
	// that the judgement rests on keys from many places.
	doubtfulRefusals = 50
	// Each of these has used up its retries, so a few in a row mean an outage.
	hopelessOutages = 32
)

// A Crew is the workers that all of a run's batches share.
type Crew struct {
	meter   *Meter
	size    int
	work    chan func()
	turn    chan struct{} // held by the one batch that is handing out work
	doubt   chan struct{} // closed while nothing but refusals has been seen
	stopped context.Context
	stop    context.CancelCauseFunc

	mu                sync.Mutex
	succeeded         bool
	refusals, outages int
}

// NewCrew starts size workers. When ctx ends they finish what they hold, and
// take no more.
func NewCrew(ctx context.Context, size int, meter *Meter) *Crew {
	c := &Crew{meter: meter, size: size, work: make(chan func()), turn: make(chan struct{}, 1), doubt: make(chan struct{})}
	c.stopped, c.stop = context.WithCancelCause(ctx)
	for range size {
		go func() {
			for job := range c.work {
				job()
			}
		}()
	}
	return c
}

// Close ends the workers. No batch may be in progress.
func (c *Crew) Close() {
	c.stop(nil)
	close(c.work)
}

// Stop ends the run early because of err.
func (c *Crew) Stop(err error) { c.stop(err) }

// Stopped ends when the run is stopped early; its cause says why.
func (c *Crew) Stopped() context.Context { return c.stopped }

// dispatch hands each task to a worker, in turn with other batches, so that
// batches finish one after another and not all at the end. It gives up when the
// run stops. The caller waits on the groups that groupOf names.
func (c *Crew) dispatch(tasks []*task, groupOf func(*task) *sync.WaitGroup, run func(*task)) {
	if len(tasks) == 0 {
		return
	}
	c.mu.Lock()
	doubt := c.doubt
	c.mu.Unlock()
	select {
	case c.turn <- struct{}{}:
		defer func() { <-c.turn }()
	case <-doubt:
	}
	for _, t := range tasks {
		if c.stopped.Err() != nil {
			return
		}
		group := groupOf(t)
		group.Add(1)
		c.work <- func() {
			defer group.Done()
			run(t)
			c.observe(t)
		}
	}
}

// finish runs work that is owed for tasks already begun, and waits for it. It
// goes ahead of waiting batches, and also when the run has stopped.
func (c *Crew) finish(tasks []*task, run func(*task)) {
	var group sync.WaitGroup
	group.Add(len(tasks))
	for _, t := range tasks {
		c.work <- func() {
			defer group.Done()
			run(t)
			if store.ClassOf(t.Err).JobLevel() {
				c.stop(t.Err)
			}
		}
	}
	group.Wait()
}

// observe watches outcomes for a job-level error.
func (c *Crew) observe(t *task) {
	class := store.ClassOf(t.Err)
	if t.Err == nil {
		c.succeed(1)
		return
	}
	c.meter.Objects.Add(1)
	c.meter.Failed.Add(1)
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case class.JobLevel():
		c.stop(t.Err)
	case class == store.Unavailable || class == store.Throttled:
		if c.outages++; c.outages == max(hopelessOutages, c.size) {
			c.stop(fmt.Errorf("%d objects in a row failed, the last with: %w", c.outages, t.Err))
		}
	case !c.succeeded && !class.Permanent() && class != store.Archived && class != store.Held:
		switch c.refusals++; c.refusals {
		case doubtfulRefusals:
			close(c.doubt)
		case hopelessRefusals:
			c.stop(fmt.Errorf("%d objects failed and none succeeded, the last with: %w", c.refusals, t.Err))
		}
	}
}

func (c *Crew) succeed(n int) {
	if n == 0 {
		return
	}
	c.meter.Objects.Add(int64(n))
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.succeeded && c.refusals >= doubtfulRefusals {
		c.doubt = make(chan struct{})
	}
	c.succeeded, c.outages = true, 0
}
