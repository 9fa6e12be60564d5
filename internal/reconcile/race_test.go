package reconcile

import (
	"context"
	"crypto/md5"
	"fmt"
	"iter"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"objpipe/internal/store"
)

var thisSecond = time.Now().Add(time.Hour) // recent for as long as the test runs

// A cell is the one key that a race is about.
type cell struct {
	info *store.Info
	body []byte
}

func (c *cell) set(body []byte, attrs store.Attrs) {
	sum := store.Digest(md5.Sum(body)).Hex()
	// Every version has the same time, as writes within one second do.
	obj := store.Object{Key: "k", Size: int64(len(body)), ETag: sum, MD5: sum, ModTime: thisSecond}
	c.info, c.body = &store.Info{Object: obj, Attrs: attrs, Described: true}, body
}

// A racer is one process's view of a cell. It pauses around every call, so that
// a scheduler decides how processes interleave.
type racer struct {
	store.Destination // calls that a race on one small key never makes
	*cell
	place      string
	pause      func()
	conditions bool
	// wrote is shared by a process's two racers. With blind set, the source
	// repeats its last answer after a write: the second look is gone.
	wrote *bool
	blind bool
	last  *store.Info
}

func (r *racer) Traits() store.Traits      { return store.Traits{Place: r.place, HashETags: true} }
func (r *racer) Accepts(*store.Info) error { return nil }

func (r *racer) Proof(_ context.Context, obj *store.Info) (store.Proof, error) {
	return store.Proof{MD5: true, Want: obj.MD5}, nil
}

func (r *racer) Stat(context.Context, string) (*store.Info, error) {
	r.pause()
	if !r.blind || !*r.wrote {
		r.last = r.info
	}
	if r.last == nil {
		return nil, store.Errorf(store.NotFound, "no such key")
	}
	return r.last, nil
}

func (r *racer) Read(_ context.Context, obj *store.Info, _ int64, buf []byte) (*store.Info, error) {
	r.pause()
	if r.info == nil || r.info.ETag != obj.ETag {
		return nil, store.Errorf(store.Changed, "changed")
	}
	if !obj.Described {
		r.last = r.info
	}
	copy(buf, r.body)
	return r.info, nil
}

func (r *racer) Put(_ context.Context, w store.Write, body []byte, _ store.Digest) error {
	r.pause()
	if r.conditions && (w.IfAbsent && r.info != nil || w.IfETag != "" && (r.info == nil || r.info.ETag != w.IfETag)) {
		return store.Errorf(store.Precondition, "precondition")
	}
	r.set(slices.Clone(body), w.Attrs)
	*r.wrote = true
	return nil
}

func (r *racer) Delete(context.Context, *store.Info) error {
	r.pause()
	r.info, r.body, *r.wrote = nil, nil, true
	return nil
}

// race interleaves a writer, a bulk copy and the copies for each event, doubled
// at random. It returns what is wrong when all have finished, or "".
func race(t *testing.T, seed uint64, blind bool) string {
	random := rand.New(rand.NewPCG(seed, 0))
	src, dst := &cell{}, &cell{}
	src.set([]byte("v0"), store.Attrs{})
	conditions := random.IntN(2) == 0

	var running []func() (struct{}, bool)
	var spawn func(listed *store.Info)
	spawn = func(listed *store.Info) {
		next, _ := iter.Pull(func(yield func(struct{}) bool) {
			pause, wrote := func() { yield(struct{}{}) }, false
			pair, err := NewPair(
				&racer{cell: src, place: "src", pause: pause, wrote: &wrote, blind: blind}, store.Location{},
				&racer{cell: dst, place: "dst", pause: pause, wrote: &wrote, conditions: conditions}, store.Location{}, "")
			if err != nil {
				t.Error(err)
				return
			}
			task := &task{Outcome: Outcome{Key: "k"}, src: listed}
			NewCopier(pair, CopyOptions{Buffers: NewBuffers(0), Delete: true, MaxDelete: 100}).settle(t.Context(), task, roundOptions{})
			if store.ClassOf(task.Err) == store.Changed {
				spawn(nil) // the ledger would hand it out again
			} else if task.Err != nil {
				t.Errorf("seed %d: %v", seed, task.Err)
			}
		})
		running = append(running, next)
	}
	spawn(&store.Info{Object: src.info.Object})

	for writes := 1 + random.IntN(4); writes > 0 || len(running) > 0; {
		i := random.IntN(len(running) + 1)
		switch {
		case i < len(running):
			if _, more := running[i](); !more {
				running = slices.Delete(running, i, i+1)
			}
		case writes > 0:
			writes--
			if random.IntN(3) == 0 {
				src.info, src.body = nil, nil
			} else { // few bodies, so that old ones return and some writes change only metadata
				src.set(fmt.Appendf(nil, "v%d", random.IntN(3)), store.Attrs{Meta: map[string]string{"n": fmt.Sprint(random.IntN(2))}})
			}
			for range 1 + random.IntN(2) {
				spawn(nil)
			}
		}
	}
	switch {
	case src.info == nil && dst.info != nil:
		return "revived"
	case src.info != nil && dst.info == nil:
		return "missing"
	case src.info != nil && (!slices.Equal(src.body, dst.body) || len(src.info.Attrs.Diff(dst.info.Attrs)) > 0):
		return "stale"
	}
	return ""
}

const raceSeeds = 20_000

func TestRacesOnOneKeyEndEqual(t *testing.T) {
	for seed := range uint64(raceSeeds) {
		if wrong := race(t, seed, false); wrong != "" {
			t.Fatalf("seed %d: the destination ended %s", seed, wrong)
		}
	}
}

func TestRacesGoWrongWithoutTheSecondLook(t *testing.T) {
	seen := map[string]bool{}
	for seed := uint64(0); seed < raceSeeds && len(seen) < 4; seed++ {
		seen[race(t, seed, true)] = true
	}
	for _, wrong := range []string{"stale", "revived", "missing"} {
		if !seen[wrong] {
			t.Errorf("no race ended %s, so the test above would not notice the loss of the second look", wrong)
		}
	}
}
