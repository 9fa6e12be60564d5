package torture

import (
	"crypto/md5"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"objpipe/internal/testenv"
)

const (
	applicationKey = "application"
	// stragglers are objects that only the source has at cut-over.
	stragglers = 24
	callers    = 4
	callsEach  = 25
)

func fromApplication(r *http.Request) bool {
	return strings.Contains(r.Header.Get("Authorization"), "Credential="+applicationKey+"/")
}

// A call is one of the application's requests. put is set for a PUT.
type call struct {
	method, key string
	put         *version
}

// An application uses the bucket through srvobj, and repeats a request until it is answered.
type application struct {
	*world
	proxy   testenv.Endpoint
	calls   atomic.Int64
	stopped atomic.Bool
}

func (w *world) cutOver() {
	keys := slices.Clone(w.hot[:stragglers])
	for i := range stragglers {
		key := fmt.Sprintf("d%d/late %d+", i%5, i)
		w.set(key, w.smallVersion(), 0)
		keys = append(keys, key)
	}
	addr := testenv.FreeAddr(w.t)
	app := &application{world: w, proxy: testenv.Endpoint{URL: "http://" + addr, AccessKey: applicationKey, SecretKey: applicationKey}}
	proxy := &testenv.Unit{
		Script: "srvobj --buffer 10MiB --tombstones ./gone --listen " + addr + stallTimeout + " | " + errsink,
		Tools:  []string{"srvobj", "srvobj", "errsink"},
	}

	w.serving.Store(true)
	defer w.serving.Store(false)
	var calling sync.WaitGroup
	defer calling.Wait()
	defer app.stopped.Store(true)
	// Each caller has keys of its own, so that the model knows what it must read.
	w.random.Shuffle(len(keys), func(i, j int) { keys[i], keys[j] = keys[j], keys[i] })
	for own := range slices.Chunk(keys, len(keys)/callers) {
		calls := make([]call, callsEach)
		for i := range calls {
			calls[i] = call{method: pick(w.random, http.MethodGet, http.MethodGet, http.MethodPut, http.MethodDelete), key: pick(w.random, own...)}
			if calls[i].method == http.MethodPut {
				calls[i].put = w.newVersion(w.noise(32))
			}
		}
		calling.Go(func() {
			for _, c := range calls {
				app.do(c)
			}
		})
	}
	for step := int64(0); step <= callers*callsEach; step += 5 {
		testenv.WaitFor(w.t, "the application", func() bool {
			if !proxy.Running() && proxy.Process != nil {
				w.ended("the proxy", proxy.Process)
			}
			proxy.Revive(w.t, w.env)
			w.watch(proxy.Process)
			return app.calls.Load() >= step
		})
		w.mischief(proxy)
		time.Sleep(5 * time.Millisecond)
		w.disk.free()
	}
	w.calm()
	proxy.Kill()
	w.ended("the proxy", proxy.Process)
}

func (a *application) do(c call) {
	defer a.calls.Add(1)
	if c.method == http.MethodGet {
		a.read(c.key)
		return
	}
	var (
		next   state
		header http.Header
		body   []byte
	)
	if c.put != nil {
		next, header, body = c.put.state, c.put.header(), c.put.body
	}
	a.with(c.key, func(r *record) {
		r.open = true
		r.tell("the application sends %s %v", c.method, next)
	})
	if reply := a.send(c.method, c.key, header, body); reply.Status/100 != 2 {
		a.breach(2, c.key, "%s got %d %s", c.method, reply.Status, reply.Body)
	}
	a.with(c.key, func(r *record) {
		r.open, r.theirs = false, &next
		r.tell("the application is answered")
	})
}

func (a *application) read(key string) {
	r := a.get(key)
	got, want := absent, r.want()
	reply := a.send(http.MethodGet, key, nil, nil)
	if reply.Status != http.StatusNotFound {
		got = state{md5.Sum(reply.Body), attrsIn(reply.Header, want.tag)} // a GET does not show tags
	}
	if got != want {
		a.breach(4, key, "the application read %v (%d), not %v", got, reply.Status, want)
	}
}

func (a *application) send(method, key string, header http.Header, body []byte) testenv.Reply {
	for {
		reply, err := a.proxy.TryAt(a.dst.Now(), method, testenv.Path("dst", key), header, body)
		if err == nil && reply.Status < 500 && reply.Status != http.StatusTooManyRequests || a.stopped.Load() {
			return reply
		}
		time.Sleep(20 * time.Millisecond)
	}
}

// copyAfterCutOver must bring the stragglers that are left, and fail on nothing
// but the application's newer writes.
func (w *world) copyAfterCutOver() {
	w.finish(lsobj+" | "+cpobj+" --tombstones ./gone", func(r testenv.Result) bool {
		for key, line := range w.reports(r) {
			if line.Class != "conflict" || w.get(key).theirs == nil {
				return false
			}
		}
		return r.Code <= 1
	})
	w.wantEqual(4, "after the copy that follows cut-over", everyKey)
}
