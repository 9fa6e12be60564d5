package tree_test

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"objpipe/internal/store"
	"objpipe/internal/store/tree"
)

// model is a tree in memory that records how it is read.
type model struct {
	sorted   bool
	pageSize int
	latency  time.Duration
	folders  map[string][]tree.Entry

	mu     sync.Mutex
	opened []string
	pages  int
}

func bare(e tree.Entry) string { return strings.TrimSuffix(e.Key, "/") }

func object(key string) store.Object {
	return store.Object{Key: key, Size: int64(len(key)), ETag: "e" + key, MD5: "m", ModTime: time.Unix(7, 9).UTC(), Disabled: len(key)%2 == 0}
}

func newModel(keys []string, sorted bool, pageSize int) *model {
	m := &model{sorted: sorted, pageSize: pageSize, folders: map[string][]tree.Entry{}}
	known := map[string]bool{}
	for _, key := range keys {
		dir := ""
		for i := range len(key) {
			if sub := key[:i+1]; key[i] == '/' {
				if !known[sub] {
					known[sub] = true
					m.folders[dir] = append(m.folders[dir], tree.Entry{Object: store.Object{Key: sub}, IsDir: true})
				}
				dir = sub
			}
		}
		m.folders[dir] = append(m.folders[dir], tree.Entry{Object: object(key)})
	}
	rng := rand.New(rand.NewPCG(1, 2))
	for _, entries := range m.folders {
		if sorted {
			slices.SortFunc(entries, func(a, b tree.Entry) int { return strings.Compare(bare(a), bare(b)) })
		} else {
			rng.Shuffle(len(entries), func(i, j int) { entries[i], entries[j] = entries[j], entries[i] })
		}
	}
	return m
}

func (m *model) ReadDir(_ context.Context, dir, after string) iter.Seq2[[]tree.Entry, error] {
	return func(yield func([]tree.Entry, error) bool) {
		m.mu.Lock()
		m.opened = append(m.opened, dir)
		m.mu.Unlock()
		if strings.Contains(after, "/") {
			yield(nil, fmt.Errorf("%q is no bare name", after))
			return
		}
		entries := m.folders[dir]
		for m.sorted && after != "" && len(entries) > 0 && bare(entries[0]) <= dir+after {
			entries = entries[1:]
		}
		for {
			time.Sleep(m.latency)
			m.mu.Lock()
			m.pages++
			m.mu.Unlock()
			n := min(len(entries), m.pageSize)
			if !yield(slices.Clone(entries[:n]), nil) || n == len(entries) {
				return
			}
			entries = entries[n:]
		}
	}
}

func (m *model) walker() *tree.Walker { return tree.New(m, tree.Options{Sorted: m.sorted}) }

func list(t *testing.T, w *tree.Walker, prefix string, r store.Range) (keys []string) {
	t.Helper()
	for page, err := range w.List(t.Context(), prefix, r) {
		if err != nil || len(page) > store.PageSize {
			t.Errorf("a page of %d, error %v", len(page), err)
		}
		for _, o := range page {
			if o != object(o.Key) {
				t.Errorf("listed %+v, want %+v", o, object(o.Key))
			}
			keys = append(keys, o.Key)
		}
	}
	return keys
}

func numbered(format string, n int) []string {
	keys := make([]string, n)
	for i := range keys {
		keys[i] = fmt.Sprintf(format, i)
	}
	return keys
}

func TestListMatchesSortedModel(t *testing.T) {
	letters := []string{"a", "a", "a", "0", "-", ".", " ", "/", "/", "~", "中", "\x01", "\xff"}
	for seed := range uint64(600) {
		rng := rand.New(rand.NewPCG(seed, 0))
		word := func() (s string) {
			for range rng.IntN(7) {
				s += letters[rng.IntN(len(letters))]
			}
			return s
		}
		var keys []string
		for range rng.IntN(120) {
			key := word()
			clashes := func(k string) bool { return k == key || strings.HasPrefix(k, key+"/") || strings.HasPrefix(key, k+"/") }
			if key != "" && key[0] != '/' && !strings.Contains(key, "//") && !slices.ContainsFunc(keys, clashes) {
				keys = append(keys, key)
			}
		}
		slices.Sort(keys)
		bound := func() string {
			if len(keys) == 0 || rng.IntN(3) == 0 {
				return word()
			}
			key := keys[rng.IntN(len(keys))]
			return key[:len(key)-rng.IntN(2)*rng.IntN(len(key)+1)]
		}
		m := newModel(keys, seed%3 > 0, 1+rng.IntN(5))
		w := m.walker()
		for range 30 {
			prefix, r := "", store.Range{After: bound(), Upto: bound()}
			if rng.IntN(3) == 0 {
				prefix = bound()
			}
			if r.Empty() {
				r.After, r.Upto = r.Upto, r.After
			}
			want := slices.DeleteFunc(slices.Clone(keys), func(k string) bool { return !r.Contains(k) || !strings.HasPrefix(k, prefix) })
			m.opened = nil
			if got := list(t, w, prefix, r); !slices.Equal(got, want) {
				t.Fatalf("seed %d, prefix %q, range %q:\n got %q\nwant %q", seed, prefix, r, got, want)
			}
			for _, dir := range m.opened {
				_, exists := m.folders[dir]
				if r.EndsBefore(dir) || dir < r.After && !strings.HasPrefix(r.After, dir) ||
					!strings.HasPrefix(dir, prefix) && !strings.HasPrefix(prefix, dir) ||
					!exists && dir != "" && slices.ContainsFunc([]string{"//", "/./", "/../"}, func(s string) bool { return strings.HasSuffix("/"+dir, s) }) {
					t.Fatalf("seed %d, prefix %q, range %q: opened %q", seed, prefix, r, dir)
				}
			}
		}
	}
}

func TestSortedRangeCostsFewRequests(t *testing.T) {
	keys := numbered("d/img-%06d.jpg", 20_000)
	m := newModel(append(keys, "d/img/x"), true, store.PageSize)
	got := list(t, m.walker(), "", store.Range{After: keys[9_999], Upto: keys[10_999]})
	if !slices.Equal(got, keys[10_000:11_000]) || m.pages > 3 {
		t.Errorf("%d keys in %d requests: %q", len(got), m.pages, m.opened)
	}
}

func TestHugeUnsortedFolderIsReadOnceForManyRanges(t *testing.T) {
	t.Setenv("TMPDIR", t.TempDir())
	synctest.Test(t, func(t *testing.T) {
		keys := slices.Concat(numbered("d/%06d", 30_000), numbered("d/sub/%06d", 2_000))
		m := newModel(keys, false, 700)
		m.folders["d/"] = append(m.folders["d/"], m.folders["d/"][:5]...)
		w := m.walker()
		batch := func(i int) {
			if got := list(t, w, "", store.Range{After: keys[i], Upto: keys[i+900]}); !slices.Equal(got, keys[i+1:i+901]) {
				t.Errorf("batch at %d has %d keys", i, len(got))
			}
		}
		reads := func(when string, want int) {
			t.Helper()
			if got := len(slices.DeleteFunc(slices.Clone(m.opened), func(dir string) bool { return dir != "d/" })); got != want {
				t.Errorf("%s: read %d times, want %d", when, got, want)
			}
		}
		var wg sync.WaitGroup
		for i := 0; i+900 < len(keys); i += 900 {
			wg.Go(func() { batch(i) })
		}
		wg.Wait()
		reads("every range once", 1)
		batch(0)
		reads("a range again", 2)
		time.Sleep(time.Minute)
		batch(900)
		reads("a minute later", 3)
		if !slices.Equal(list(t, w, "", store.Range{}), keys) {
			t.Error("the whole listing differs")
		}
	})
}

func TestFoldersAreReadAheadWithinBounds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var keys []string
		for _, dir := range numbered("%02d/", 50) {
			keys = append(keys, numbered(dir+"%03d/f", 100)...)
		}
		m := newModel(keys, true, store.PageSize)
		m.latency = time.Second
		began := time.Now()
		if got := list(t, m.walker(), "", store.Range{}); !slices.Equal(got, keys) || time.Since(began) > 400*time.Second {
			t.Errorf("%d keys in %v, from %d requests", len(got), time.Since(began), m.pages)
		}
		m.pages = 0
		for range m.walker().List(t.Context(), "", store.Range{}) {
			time.Sleep(time.Hour)
			break
		}
		if m.pages > 1400 {
			t.Errorf("the first page cost %d requests", m.pages)
		}
	})
}

type failing struct {
	*model
	dir string
}

var errBroken = errors.New("broken")

func (f failing) ReadDir(ctx context.Context, dir, after string) iter.Seq2[[]tree.Entry, error] {
	if dir == f.dir {
		return func(yield func([]tree.Entry, error) bool) { yield(nil, errBroken) }
	}
	return f.model.ReadDir(ctx, dir, after)
}

func drain(ctx context.Context, w *tree.Walker) (n int, err error) {
	for page, pageErr := range w.List(ctx, "", store.Range{}) {
		n, err = n+len(page), pageErr
	}
	return n, err
}

func TestErrorsEndTheListing(t *testing.T) {
	keys := []string{"a/1", "b/1", "c/1", "c/2"}
	for _, sorted := range []bool{false, true} {
		w := tree.New(failing{newModel(keys, sorted, 1), "b/"}, tree.Options{Sorted: sorted})
		if n, err := drain(t.Context(), w); n != 1 || !errors.Is(err, errBroken) {
			t.Errorf("a failing folder: %d keys, then %v", n, err)
		}
		m := newModel(keys, sorted, 1)
		m.folders["a/"] = m.folders["b/"]
		if _, err := drain(t.Context(), m.walker()); store.ClassOf(err) != store.Disorder {
			t.Errorf("a key from another folder: %v", err)
		}
	}
	m := newModel(keys, true, 1)
	slices.Reverse(m.folders["c/"])
	if _, err := drain(t.Context(), m.walker()); store.ClassOf(err) != store.Disorder {
		t.Errorf("descending names: %v", err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := drain(ctx, m.walker()); !errors.Is(err, context.Canceled) {
		t.Errorf("cancelled: %v", err)
	}
}
