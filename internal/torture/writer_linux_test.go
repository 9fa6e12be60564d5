package torture

import (
	"bytes"
	"io"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"time"

	"objpipe/internal/fake/s3lab"
	"objpipe/internal/fake/weather"
)

// ambushFor is long enough for an event to overtake a write, and under stallTimeout.
const ambushFor = 300 * time.Millisecond

// change is set during the migration. If reported, an event is owed for it.
func (w *world) change(key string, v *version, reported bool) {
	w.changing.Lock()
	defer w.changing.Unlock()
	w.with(key, func(r *record) { r.hot, r.unreported = true, !reported })
	w.set(key, v, 0)
	if reported {
		w.outbox = append(w.outbox, key)
	}
}

// write makes a quick run of changes to one key, which is what makes them race.
func (w *world) write(key string) {
	for range 1 + w.random.IntN(3) {
		next := pick(w.random, nil, w.smallVersion(), w.smallVersion())
		if now := w.get(key).source; now != nil && w.oneIn(3) {
			next = w.newVersion(now.body)
		}
		w.change(key, next, !w.oneIn(12))
		if w.oneIn(2) {
			w.deliver()
			time.Sleep(time.Duration(w.random.Int64N(int64(25 * time.Millisecond))))
		}
	}
}

var sender = &http.Client{Timeout: 10 * time.Second}

// deliver posts the events that are owed, out of order and some twice, and
// reports whether all have had a 2xx.
func (w *world) deliver() bool {
	w.changing.Lock()
	owed := w.outbox
	w.outbox = nil
	w.changing.Unlock()
	for len(owed) > 0 {
		i := rand.N(len(owed))
		if !w.post(owed[i]) {
			break
		}
		w.with(owed[i], func(r *record) { r.tell("an event is acknowledged") })
		if rand.N(8) > 0 {
			owed = slices.Delete(owed, i, i+1)
		}
	}
	w.changing.Lock()
	defer w.changing.Unlock()
	w.outbox = append(w.outbox, owed...)
	return len(w.outbox) == 0
}

func (w *world) post(key string) bool {
	resp, err := sender.Post("http://"+w.listener+"/to/src", "application/json", bytes.NewReader(w.src.event(key)))
	if err != nil {
		return false
	}
	defer resp.Body.Close()
	return resp.StatusCode/100 == 2
}

// meddle is the destination's hook.
func (w *world) meddle(c *s3lab.Call) bool {
	if fromApplication(c.R) {
		// The application here has neither checksums nor patience of its own.
		if c.Fault == weather.Flip || c.Fault == weather.Stall || c.Fault == weather.Trickle {
			c.Fault = weather.Cut
		}
		return false
	}
	if c.Op != s3lab.OpPut {
		return false
	}
	w.ambush(c)
	if strings.HasPrefix(c.Key, heavyFolder) { // a slow destination lets bytes pile up
		time.Sleep(ambushFor)
	}
	// CubeFS keeps a damaged upload until it is sent again. That may pass only while nobody reads.
	if w.cubefs && c.Fault == weather.Flip && !w.serving.Load() {
		w.with(c.Key, func(r *record) { r.damaging++ })
		defer w.with(c.Key, func(r *record) { r.damaging-- })
	}
	c.Serve()
	return true
}

// ambush holds back the first copy of some keys while the source changes them
// for the last time, so that the old version lands after the event's work.
func (w *world) ambush(c *s3lab.Call) {
	w.changing.Lock()
	next, ok := w.ambushes[c.Key]
	delete(w.ambushes, c.Key)
	w.changing.Unlock()
	if !ok {
		return
	}
	body, err := io.ReadAll(c.R.Body)
	if err != nil {
		panic(http.ErrAbortHandler)
	}
	c.R.Body = io.NopCloser(bytes.NewReader(body))
	w.change(c.Key, next, true)
	w.deliver()
	select {
	case <-time.After(ambushFor):
	case <-c.R.Context().Done():
	}
	if c.R.Context().Err() != nil { // nobody waits for this write, so nobody will look after it
		w.with(c.Key, func(r *record) {
			r.unreported = true
			r.tell("a write lands late")
		})
	}
}
