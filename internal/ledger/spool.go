package ledger

// The spool holds, for each source, the keys that events have named and that no
// pipeline has applied yet:
//
//	spool := l.NewSpool(limit)                    // the listener, for any number of sources
//	err := spool.Append(ctx, Event{Source, Key})  // nil: on disk, so answer 2xx
//
//	f, err := l.Follow(ctx, start, FollowOptions{}) // one for each source, in any process
//	w.Start(f.Plan.Start)
//	for {
//		b, err := f.Take(ctx)
//		w.Batch(b.Lines, b.Mark)
//	}
//
// Record, in errsink, settles what was taken when its mark arrives.

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"objpipe/internal/stream"
)

// DefaultSpoolLimit is how many keys of one source may wait to be applied.
const DefaultSpoolLimit = 10_000_000

// ErrSpoolFull is in the chain of Append's error when a source is at its limit.
var ErrSpoolFull = errors.New("the spool is full")

// An Event says that a key may have changed.
type Event struct {
	// Source is the store.Location.String() of the source whose follower is to look.
	Source string
	Key    string
}

// A Spool accepts events. It is safe for concurrent use, and needs no closing.
type Spool struct {
	l     *Ledger
	limit int64

	mu      sync.Mutex
	waiting []*appendCall
	writing bool
	// lull merges the inbox once a burst is over.
	lull *time.Timer
}

type appendCall struct {
	events []Event
	// refusal is why this call was left out of its group.
	refusal error
	done    chan error
}

// NewSpool returns a Spool that holds up to limit keys for each source, not
// counting parked ones; 0 means DefaultSpoolLimit.
func (l *Ledger) NewSpool(limit int64) *Spool {
	if limit == 0 {
		limit = DefaultSpoolLimit
	}
	s := &Spool{l: l, limit: limit}
	s.lull = time.AfterFunc(time.Hour, s.mergeInLull)
	s.lull.Stop()
	return s
}

// Append stores all of the events or none, and returns nil once they are on
// disk. Concurrent calls share a commit. After any error the sender should try
// again; if ctx ended the wait, the events may be stored all the same.
//
// An event for a key that is waiting merges with it. One for a key that is
// backing off or parked makes it due at once. One for a key that has been handed
// out has it handed out again as soon as the earlier batch is settled, so a key
// is never in two batches at once.
func (s *Spool) Append(ctx context.Context, events ...Event) error {
	if len(events) == 0 {
		return nil
	}
	for _, e := range events {
		if e.Key == "" || len(e.Key) > stream.MaxKey { // it would stop every follower that printed it
			return fmt.Errorf("an event's key must have 1 to %d bytes, not %d", stream.MaxKey, len(e.Key))
		}
	}
	call := &appendCall{events: events, done: make(chan error, 1)}
	s.mu.Lock()
	s.waiting = append(s.waiting, call)
	if !s.writing {
		s.writing = true
		go s.write()
	}
	s.mu.Unlock()
	select {
	case err := <-call.done:
		return err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// write commits groups of calls until none is waiting.
func (s *Spool) write() {
	for more := true; more; {
		var group []*appendCall
		err := s.l.update(context.Background(), func(t *tx) {
			group = s.takeWaiting() // with the lock in hand, so that the group is as large as can be
			s.store(t, group)
		})
		if group == nil {
			group = s.takeWaiting()
		}
		for _, call := range group {
			call.done <- errors.Join(err, call.refusal)
		}
		s.l.appended.raise()
		s.mu.Lock()
		more = len(s.waiting) > 0
		s.writing = more
		s.mu.Unlock()
	}
}

func (s *Spool) takeWaiting() []*appendCall {
	s.mu.Lock()
	defer s.mu.Unlock()
	group := s.waiting
	s.waiting = nil
	return group
}

// An intake is one source's share of a group.
type intake struct {
	source
	keys []string
}

func (s *Spool) store(t *tx, group []*appendCall) {
	intakes := map[string]*intake{}
	for _, call := range group {
		for _, e := range call.events {
			in := intakes[e.Source]
			if in == nil {
				in = &intake{source: t.source(e.Source)}
				if in.pending+mergeStep > s.limit && t.mergeInbox(in.id) { // repeats must not fill the spool
					in.source = t.source(e.Source)
				}
				intakes[e.Source] = in
			}
			if in.keys = append(in.keys, e.Key); in.pending+int64(len(in.keys)) > s.limit && call.refusal == nil {
				call.refusal = fmt.Errorf("%w: it may hold %d keys of %s; see that the source's follower is running, or raise the limit", ErrSpoolFull, s.limit, e.Source)
			}
		}
		if call.refusal != nil {
			for _, e := range call.events {
				in := intakes[e.Source]
				in.keys = in.keys[:len(in.keys)-1]
			}
		}
	}
	for _, in := range intakes {
		if len(in.keys) == 0 {
			continue
		}
		a := arrival{source: in.id, at: t.now, n: int64(len(in.keys)), keys: hexList(in.keys)}
		if len(group) < burst {
			t.addPending(in.id, t.merge(a))
			continue
		}
		t.exec(`INSERT INTO inbox (source, at, n, keys) VALUES (?, ?, ?, ?)`, a.source, a.at, a.n, a.keys)
		t.addPending(in.id, a.n)
		s.lull.Reset(lullAfter)
	}
}

// source is a row of the sources table.
type source struct {
	id int64
	// pending counts the source's events that are not parked, with all of those in the inbox.
	pending, lastSeq int64
	// follower numbers the one Follower that may take events.
	follower int64
}

// source returns src's row, which it adds if there is none.
func (t *tx) source(src string) (s source) {
	if !t.query(`SELECT id, pending, last_seq, follower FROM sources WHERE src = ?`, src).into(&s.id, &s.pending, &s.lastSeq, &s.follower) {
		t.query(`INSERT INTO sources (src) VALUES (?) RETURNING id`, src).into(&s.id)
	}
	return s
}

func (t *tx) addPending(source, n int64) {
	if n != 0 {
		t.exec(`UPDATE sources SET pending = pending + ? WHERE id = ?`, n, source)
	}
}

// A signal wakes the goroutines of this process that wait for it.
type signal struct {
	mu     sync.Mutex
	raised chan struct{}
}

func (s *signal) next() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.raised == nil {
		s.raised = make(chan struct{})
	}
	return s.raised
}

func (s *signal) raise() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.raised != nil {
		close(s.raised)
		s.raised = nil
	}
}
