package main

import (
	"bytes"
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"objpipe/internal/fake/kodo"
	"objpipe/internal/fake/weather"
	"objpipe/internal/testenv"
)

const (
	hotKeys = 300
	// Of every coldStride keys one is hot, and only the bulk pass copies the others.
	coldStride = 3
	writers    = 3
	// A key cools off after every stepsPerKey runs of writes.
	stepsPerKey = 3
	sentinel    = "zz-last-write"
)

// A world is a source that sends events to addr, and a destination.
type world struct {
	env      []string
	addr     string
	src, dst string
	// subscribe turns the events on.
	subscribe func()
	put       func(key string, body []byte)
	remove    func(key string)
	// move is nil where the source has no such call.
	move func(from, to string)
	// sent reports whether the sender has had a 2xx for all of its events.
	sent func() bool
	// The readers use none of objpipe's code, and give nil for an absent key.
	atSource, atDestination func(key string) []byte
}

func chaosKey(i int) string { return fmt.Sprintf("d%d/%04d a+b%%20中.bin", i%7, i) }

// chaosBody gives every version one size, so that sizes cannot tell them apart.
func chaosBody(random *rand.Rand) []byte { return fmt.Appendf(nil, "%032x", random.Uint64()) }

func TestKillsWithMinIO(t *testing.T) {
	t.Parallel()
	testenv.Seeds(t, "0", func(t *testing.T, seed uint64) {
		addr, queue := testenv.FreeAddr(t), t.TempDir()
		minio := testenv.MinIO(t, "MINIO_NOTIFY_WEBHOOK_ENABLE_LAB=on", "MINIO_NOTIFY_WEBHOOK_ENDPOINT_LAB=http://"+addr+"/events",
			"MINIO_NOTIFY_WEBHOOK_AUTH_TOKEN_LAB="+token, "MINIO_NOTIFY_WEBHOOK_QUEUE_DIR_LAB="+queue)
		minio.MakeBucket("src", "dst")
		write := func(method, key string, body []byte) {
			if reply, err := minio.Try(method, testenv.Path("src", key), nil, body); err != nil || reply.Status/100 != 2 {
				t.Errorf("%s %s: %d, %v", method, key, reply.Status, err)
			}
		}
		reader := func(bucket string) func(string) []byte {
			return func(key string) []byte {
				reply := minio.Do(t, http.MethodGet, testenv.Path(bucket, key), nil, nil)
				if reply.Status == http.StatusNotFound {
					return nil
				} else if reply.Status != http.StatusOK {
					t.Fatalf("GET %s: %d", key, reply.Status)
				}
				return reply.Body
			}
		}
		chaos(t, seed, &world{
			env: minio.Env("m"), addr: addr, src: "s3://m@src", dst: "s3://m@dst",
			subscribe: func() { minio.Notify("src", "arn:minio:sqs::LAB:webhook") },
			put:       func(key string, body []byte) { write(http.MethodPut, key, body) },
			remove:    func(key string) { write(http.MethodDelete, key, nil) },
			sent: func() bool {
				queued, err := filepath.Glob(filepath.Join(queue, "*", "*"))
				return err == nil && len(queued) == 0
			},
			atSource: reader("src"), atDestination: reader("dst"),
		})
	})
}

func TestKillsWithKodoIntoCubeFS(t *testing.T) {
	t.Parallel()
	testenv.Seeds(t, "0", func(t *testing.T, seed uint64) {
		addr, src, dst := testenv.FreeAddr(t), testenv.Kodo(t, "src"), testenv.CubeFS(t, "dst")
		src.SetModes(kodo.Modes{Delivery: kodo.Delivery{Shuffled: true, Doubled: true}})
		// Slow writes give events time to overtake them.
		dst.SetWeather(weather.Conditions{Latency: 5 * time.Millisecond})
		env := slices.Concat(src.Env("old"), dst.Env("new"))
		chaos(t, seed+1, &world{
			env: env, addr: addr, src: "kodo://old@src", dst: "s3://new@dst",
			subscribe: func() {
				testenv.Sh(t, slices.Concat(env, tokenEnv), "evtail subscribe kodo://old@src --url http://"+addr).Want(t, 0)
			},
			put:    func(key string, body []byte) { src.Put("src", key, body) },
			remove: func(key string) { src.Delete("src", key) },
			move:   func(from, to string) { src.Move("src", from, "src", to) },
			sent: func() bool {
				ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
				defer cancel()
				return src.Drain(ctx) == nil
			},
			atSource: func(key string) []byte {
				o, _ := src.Get("src", key)
				return o.Body
			},
			atDestination: func(key string) []byte {
				if o := dst.Get("dst", key); o != nil {
					return o.Bytes()
				}
				return nil
			},
		})
	})
}

// chaos writes, follows, copies and kills, and then compares the two
// sides. An even seed has one evtail listen and print, and an odd one has two.
func chaos(t *testing.T, seed uint64, w *world) {
	testenv.Bin(t)
	random := rand.New(rand.NewPCG(seed, 0))
	env := slices.Concat(w.env, tokenEnv, []string{"OBJPIPE_SRC=" + w.src, "OBJPIPE_DST=" + w.dst, "ADDR=" + w.addr})
	for i := range hotKeys * coldStride {
		if i%(2*coldStride) != 0 { // half of the hot keys are yet to be created
			w.put(chaosKey(i), chaosBody(random))
		}
	}
	w.subscribe()

	const apply = ` | cpobj --delete | errsink m.db`
	bulk := &testenv.Unit{Script: `lsobj --state m.db` + apply, Tools: []string{"lsobj", "cpobj", "errsink"}}
	follower := &testenv.Unit{Script: `evtail --state m.db --listen $ADDR` + apply, Tools: []string{"evtail", "cpobj", "errsink"}}
	following := []*testenv.Unit{follower}
	if seed%2 == 1 {
		follower.Script = `evtail --state m.db` + apply
		following = append(following, &testenv.Unit{Script: `evtail --state m.db --listen $ADDR $OBJPIPE_SRC s3://other`, Tools: []string{"evtail"}})
	}
	units := append(slices.Clone(following), bulk)

	heat := &heat{}
	var writing sync.WaitGroup
	defer writing.Wait()
	defer heat.steps.Store(hotKeys * stepsPerKey) // stops the writers if the test fails
	for writer := range writers {
		writing.Go(func() { churn(w, rand.New(rand.NewPCG(seed, uint64(writer+1))), heat) })
	}
	lastPass := hotKeys - random.IntN(hotKeys/2)
	tend := func() {
		for _, u := range following {
			u.Revive(t, env)
		}
		if heat.hot() <= lastPass && bulk.Process != nil {
			bulk.Script = `lsobj --state m.db --pass finish` + apply
			heat.bulkDone.Store(bulk.Exited() && bulk.Wait().Code == 0)
		}
		if !heat.bulkDone.Load() {
			bulk.Revive(t, env)
		}
	}
	kills := 0
	testenv.WaitFor(t, "the writers and the bulk pass", func() bool {
		tend()
		// On a slow machine the pass would never finish if it were never spared.
		if u := units[random.IntN(len(units))]; random.IntN(3) == 0 && (u != bulk || heat.hot() > hotKeys/2) && u.Strike(random, syscall.SIGKILL) {
			kills++
		}
		return heat.hot() <= 0
	})
	writing.Wait()
	// A sender queues an event a moment after the write, so its queue may be
	// empty too early. It is not once a later write has come through.
	w.put(sentinel, []byte("last"))
	testenv.WaitFor(t, "the sender to finish", func() bool {
		tend()
		return w.atDestination(sentinel) != nil && w.sent()
	})
	for _, u := range following {
		u.Kill()
	}
	// A key that failed once and then went through makes a drain exit 1.
	if r := testenv.Sh(t, env, `evtail --state m.db --drain`+apply); r.Code != 0 {
		t.Logf("the first drain: %s", r)
		testenv.Sh(t, env, `evtail --state m.db --drain`+apply).Want(t, 0)
	}
	t.Logf("%d kills\n%s", kills, testenv.Sh(t, env, `errsink status m.db`).Stdout)
	compare(t, w)
}

// heat says how many keys are still being written. They cool off one by one, so
// that the final state shows races from the whole run, not only its last moment.
// Half stay hot until the bulk pass is done, so that no pass can mend what their
// events miss.
type heat struct {
	steps    atomic.Int64
	bulkDone atomic.Bool
}

func (h *heat) hot() int { return hotKeys - int(h.steps.Load())/stepsPerKey }

func churn(w *world, random *rand.Rand, heat *heat) {
	for hot := heat.hot(); hot > 0; hot = heat.hot() {
		if hot > hotKeys/2 || heat.bulkDone.Load() {
			heat.steps.Add(1)
		}
		// Writes to a key come in quick runs, which is what makes them race.
		key := chaosKey(random.IntN(hot) * coldStride)
		for range 1 + random.IntN(3) {
			switch n := random.IntN(10); {
			case n < 3:
				w.remove(key)
			case n == 3 && w.move != nil:
				w.move(key, chaosKey(random.IntN(hot)*coldStride))
			default:
				w.put(key, chaosBody(random))
			}
			time.Sleep(time.Duration(random.Int64N(int64(10 * time.Millisecond))))
		}
	}
}

func compare(t *testing.T, w *world) {
	for i := range hotKeys * coldStride {
		key := chaosKey(i)
		switch want, got := w.atSource(key), w.atDestination(key); {
		case bytes.Equal(want, got):
		case want == nil:
			t.Errorf("%q is revived", key)
		case got == nil:
			t.Errorf("%q is missing", key)
		default:
			t.Errorf("%q is stale", key)
		}
	}
}
