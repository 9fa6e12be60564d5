package torture

import (
	"crypto/md5"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"objpipe/internal/fake/s3lab"
	"objpipe/internal/fake/weather"
	"objpipe/internal/testenv"
)

const (
	hotKeys = 60
	mib     = 1 << 20
	// One seed in so many has more bytes than the tools may hold.
	heavyEvery  = 16
	heavyFolder = "heavy/"
)

var (
	oddKeys = []string{
		"a 1", "a+1", "a%20", "a%2Fb", "caf\u00e9", "cafe\u0301", "测试(1)!*'.txt", `"<&>`, " padded ", "q?x=1#y", "back\\slash",
		"a\x1fb", "foo/x", "foo.conda", "foo0", "lead", "a/b", "~last", "!first",
	}
	// A tree cannot hold these, or would take them for others.
	flatKeys = []string{"/lead", "a//b", "line\nbreak", "e/"}
)

// A world is one seed's stores, model and tools.
type world struct {
	*model
	t      *testing.T
	random *rand.Rand
	src    *source
	dst    *testenv.Fake
	cubefs bool
	env    []string
	// climate is each side's weather between storms.
	climate map[*weather.Station]weather.Conditions

	// hot keys are the writer's. Each obstacle is a key that no pass can copy.
	hot, obstacles []string
	// changing makes a change to the source, the model and the outbox one step.
	changing sync.Mutex
	outbox   []string
	ambushes map[string]*version

	serving     atomic.Bool
	disk        *disk
	credentials []s3lab.Credential
	listener    string
	peaks       map[string]int64
	diary       []string
}

func pick[T any](random *rand.Rand, from ...T) T { return from[random.IntN(len(from))] }

func (w *world) oneIn(n int) bool { return w.random.IntN(n) == 0 }

func stamp() string { return time.Now().Format("05.000 ") }

func (w *world) note(format string, args ...any) {
	w.diary = append(w.diary, stamp()+fmt.Sprintf(format, args...))
}

func newWorld(t *testing.T, seed uint64) *world {
	w := &world{
		model: &model{records: map[string]*record{}}, t: t, random: rand.New(rand.NewPCG(seed, 0)),
		ambushes: map[string]*version{}, peaks: map[string]int64{}, listener: testenv.FreeAddr(t), disk: newDisk(t),
	}
	// Any nine seeds in a row have every pair of stores.
	from, to := slices.Sorted(maps.Keys(sources))[seed%3], []string{"s3", "s3 without conditions", "cubefs"}[(seed+seed/3)%3]
	w.src = sources[from](t, func(r *http.Request) { w.breach(5, r.URL.Path, "the source was sent a %s", r.Method) })
	if w.cubefs = to == "cubefs"; w.cubefs {
		w.dst = testenv.CubeFS(t, "dst")
	} else {
		w.dst = testenv.Lab(t, "dst")
	}
	here, there := w.drawClimate(), w.drawClimate()
	there.IgnoreIf = to != "s3"
	w.climate = map[*weather.Station]weather.Conditions{w.src.Station: here, &w.dst.Station: there}
	w.calm()
	w.env = slices.Concat(w.src.env, w.renewableCredentials(), []string{
		"OBJPIPE_SRC=" + w.src.location, "OBJPIPE_DST=s3://new@dst", "LEDGER=" + w.disk.dir + "/m.db",
	})
	w.populate(seed%heavyEvery == 0)
	w.dst.OnChange(w.committed)
	w.dst.SetHook(w.meddle)
	w.note("%s %+v to %s %+v, %d keys, obstacles %q", from, here, to, there, len(w.keys()), w.obstacles)
	return w
}

func (w *world) drawClimate() weather.Conditions {
	return weather.Conditions{
		Latency: pick(w.random, 0, 0, 2*time.Millisecond), FaultRate: pick(w.random, 0, 0.01, 0.03, 0.08), Seed: w.random.Uint64() | 1,
		Faults:      pick(w.random, weather.QuickFaults, weather.AllFaults, []weather.Fault{weather.Flip, weather.Cut, weather.Short}),
		ClockOffset: pick(w.random, 0, 0, 3*time.Minute, 40*time.Minute, -40*time.Minute),
	}
}

func (w *world) noise(size int) []byte {
	body := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte(fmt.Appendf(nil, "%032x", w.random.Uint64()))).Read(body)
	return body
}

// newVersion gives body attributes that no other version has.
func (w *world) newVersion(body []byte) *version {
	v := &version{body: body, state: state{md5.Sum(body), attrs{
		contentType: pick(w.random, "image/jpeg", "text/plain"), note: fmt.Sprintf("%08x", w.random.Uint32()),
	}}}
	if w.src.hasCacheControl {
		v.cacheControl = pick(w.random, "", "no-store", "max-age=60")
	}
	if w.src.hasTags {
		v.tag = pick(w.random, "", "", "", "red", "blue")
	}
	return v
}

// smallVersion mostly has one size, so that sizes cannot tell versions apart.
func (w *world) smallVersion() *version {
	return w.newVersion(w.noise(pick(w.random, 32, 32, 32, 32, 32, 32, 0, 1, 3000, 70_000)))
}

// set writes a key at the source, or deletes it for nil. The model hears first,
// so that it knows every version that a tool can have read.
func (w *world) set(key string, v *version, age time.Duration) {
	w.with(key, func(r *record) {
		if r.source = v; v != nil {
			r.history = append(r.history, v.state)
		}
		r.tell("the source gets %v", r.atSource())
	})
	if v == nil {
		w.src.remove(key)
	} else {
		w.src.put(key, v, w.src.Now().Add(-age))
	}
}

// populate fills both sides. A heavy source holds far more than the tools' memory.
func (w *world) populate(heavy bool) {
	const old = 24 * time.Hour
	plain := func(i int) string { return fmt.Sprintf("d%d/%04d", i%5, i) }
	var keys []string
	for i := range pick(w.random, 100, 100, 150, 200, 300, 1300) {
		keys = append(keys, plain(i))
	}
	for _, key := range slices.Concat(oddKeys, flatKeys) {
		switch {
		case !w.src.holds(key):
		case !w.cubefs || !slices.Contains(flatKeys, key):
			keys = append(keys, key)
		case w.oneIn(6):
			w.set(key, w.newVersion(w.noise(32)), old)
			w.obstacles = append(w.obstacles, key)
		}
	}
	w.random.Shuffle(len(keys), func(i, j int) { keys[i], keys[j] = keys[j], keys[i] })
	w.hot = keys[:hotKeys]
	for i, key := range keys {
		v := w.smallVersion()
		switch {
		case i < hotKeys/3: // yet to be created
			continue
		case i < hotKeys:
		case i < hotKeys+6:
			w.ambushes[key] = pick(w.random, nil, w.smallVersion(), w.newVersion(v.body))
		default:
			v.opaque = w.oneIn(20)
		}
		w.set(key, v, old)
	}

	if w.oneIn(5) {
		v := w.newVersion(w.noise(pick(w.random, 5*mib+9, 11*mib)))
		v.part, v.opaque = pick(w.random, 0, 4*mib, 5*mib, 5*mib), w.oneIn(5)
		w.set("d0/large", v, old)
	}
	if heavy {
		v := w.newVersion(w.noise(4 * mib))
		for i := range 48 {
			w.set(fmt.Sprint(heavyFolder, i), v, old)
		}
	}

	for i := range 4 {
		key := plain(7*i) + " theirs"
		v := w.newVersion(w.noise(32))
		h := v.header()
		if i == 1 { // the application's own copy of another key's copy
			h.Set("X-Amz-Meta-Objpipe", fmt.Sprintf("1:%s:32:1:1:%x:x", strings.Repeat("0", 24), v.sum))
		}
		w.dst.Put("dst", key, v.body, h)
		w.with(key, func(r *record) { r.theirs = &v.state })
		w.outbox = append(w.outbox, key)
		if w.oneIn(10) {
			w.set(key, w.newVersion(w.noise(32)), old)
			w.obstacles = append(w.obstacles, key)
		}
	}
}
