package torture

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"objpipe/internal/testenv"
)

const (
	stallTimeout = " --stall-timeout 700ms"
	lsobj        = "lsobj" + stallTimeout
	cpobj        = "cpobj --buffer 10MiB --delete" + stallTimeout
	cmpobj       = "cmpobj --buffer 10MiB --headers --settle 10ms" + stallTimeout
	errsink      = "errsink $LEDGER"
	apply        = " | " + cpobj + " | " + errsink

	// steps is the length of each stretch of writing and mischief.
	steps = 30
	// tries bounds the runs of a command that nothing but the weather disturbs.
	tries = 4
)

func TestMigration(t *testing.T) {
	testenv.Bin(t)
	testenv.Seeds(t, "1-3", func(t *testing.T, seed uint64) {
		t.Parallel()
		w := newWorld(t, seed)
		defer func() { t.Logf("%s\npeak MiB: %v", strings.Join(w.diary, "\n"), w.peaks) }()
		w.followAndCopy()
		w.drain()
		w.verify()
		w.lastPass()
		w.verify()
		w.cutOver()
		w.copyAfterCutOver()
	})
}

// A live is the part of a migration during which the source is being written.
type live struct {
	*world
	follower, bulk *testenv.Unit
	// spared means that no more pipes are cut, so that the bulk pass can end.
	spared, copied bool
	failedPasses   int
}

// followAndCopy writes during the bulk pass, and again after it, when no pass
// can hide the loss of an event.
func (w *world) followAndCopy() {
	l := &live{
		world:    w,
		follower: &testenv.Unit{Tools: []string{"evtail", "cpobj", "errsink"}},
		bulk:     &testenv.Unit{Tools: []string{"lsobj", "cpobj", "errsink"}},
	}
	// Keys cool off one by one, so that the end shows races from the whole run.
	for step := range steps {
		l.step(w.hot[step:], l.follower, l.bulk)
	}
	w.calm()
	l.spared = true
	l.until("the bulk pass", func() bool { return w.deliver() && l.copied })
	l.spared = false
	for step := range steps {
		l.step(w.hot[steps+step:], l.follower)
	}
	w.calm()
	l.until("the last events", w.deliver)
	l.follower.Kill()
	w.ended("the follower", l.follower.Process)
}

func (l *live) step(hot []string, targets ...*testenv.Unit) {
	l.tend()
	l.write(pick(l.random, hot...))
	l.write(hot[0])
	// Waiting for the listener paces the run by the machine's speed.
	l.until("the listener", func() bool { return l.deliver() || l.disk.full })
	l.mischief(targets...)
}

func (l *live) until(what string, holds func() bool) {
	testenv.WaitFor(l.t, what, func() bool {
		l.tend()
		return holds()
	})
}

// tend starts again what has ended, as a supervisor would.
func (l *live) tend() {
	if !l.follower.Running() {
		if l.follower.Process != nil {
			l.ended("the follower", l.follower.Process)
		}
		l.restart(l.follower, "evtail --state $LEDGER --listen "+l.listener)
	}
	l.watch(l.follower.Process)
	if l.copied {
		return
	}
	if !l.bulk.Running() {
		if l.bulk.Process != nil {
			l.judgePass(l.ended("the bulk pass", l.bulk.Process))
		}
		if !l.copied {
			l.restart(l.bulk, lsobj+" --state $LEDGER --pass finish")
		}
	}
	l.watch(l.bulk.Process)
}

// restart now and then puts in a pipe that closes after some bytes.
func (l *live) restart(u *testenv.Unit, producer string) {
	stages := []string{producer, cpobj, errsink}
	// How often units restart is up to the machine, so this must not draw on the seed.
	if !l.spared && rand.N(5) == 0 {
		stages = slices.Insert(stages, 1+rand.N(2), fmt.Sprintf("dd bs=1 status=none count=%d", rand.N(3000)))
	}
	u.Script = strings.Join(stages, " | ")
	l.note("starting %s", u.Script)
	u.Revive(l.t, l.env)
}

func (l *live) judgePass(r testenv.Result) {
	switch {
	case r.Code == 0:
		for _, key := range l.obstacles {
			l.breach(1, key, "the pass exited 0, though this key cannot have been copied")
		}
		// The follower may be in the middle of a key that has changed.
		l.wantEqual(1, "after exit 0", func(r record) bool { return !r.hot })
		l.copied = true
	case r.Code == 1 && len(l.obstacles) > 0:
		for _, key := range l.obstacles {
			l.change(key, nil, true)
		}
		l.obstacles = nil
	case l.spared:
		if l.failedPasses++; l.failedPasses > tries {
			l.breach(2, "", "the bulk pass does not carry on: %s", r)
		}
	}
}

// run runs a command to its end.
func (w *world) run(script string) testenv.Result {
	p := testenv.Start(w.t, w.env, script)
	testenv.WaitFor(w.t, script, func() bool {
		w.watch(p)
		return p.Exited()
	})
	return w.ended(script, p)
}

// finish kills a command once or not at all, and then runs it until it is done.
func (w *world) finish(script string, done func(testenv.Result) bool) testenv.Result {
	if w.oneIn(3) {
		p := testenv.Start(w.t, w.env, script)
		time.Sleep(time.Duration(w.random.Int64N(int64(200 * time.Millisecond))))
		p.Kill()
		w.ended(script, p)
	}
	for range tries {
		if r := w.run(script); done(r) {
			return r
		}
	}
	w.breach(2, "", "%s does not carry on", script)
	w.stopIfBroken()
	return testenv.Result{}
}

func succeeded(r testenv.Result) bool { return r.Code == 0 }

func (w *world) drain() {
	w.finish("evtail --state $LEDGER --drain"+apply, succeeded)
	w.wantEqual(3, "after the drain", func(r record) bool { return !r.unreported })
}

func (w *world) lastPass() {
	w.finish(lsobj+" --state $LEDGER"+apply, succeeded)
	w.wantEqual(4, "after the last pass", everyKey)
}

// verify checks that cmpobj reports the model's differences and no others.
func (w *world) verify() {
	r := w.finish(lsobj+" | "+cmpobj+pick(w.random, "", "", "", " --sample 10%"), func(r testenv.Result) bool {
		return r.Code <= 1 && !strings.Contains(r.Stdout, `"class"`)
	})
	reported, wrong := w.reports(r), w.differences()
	for _, key := range w.keys() {
		_, differs := wrong[key]
		differs = differs || w.get(key).theirs != nil // an extra key
		if _, said := reported[key]; said != differs || differs && r.Code == 0 {
			w.breach(1, key, "cmpobj exited %d and reported %+v; that the key differs is %t", r.Code, reported[key], differs)
		}
	}
	w.stopIfBroken()
}
