package s3

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"objpipe/internal/store"
)

const (
	maxKnownFolders = 1 << 14
	clashPause      = 10 * time.Millisecond
	clashAdvice     = "a file and a folder cannot share a name here; " + wayOutOfKey
)

// A clashGuard protects a store that, given "a/b", turns the file "a" into a
// folder and reports success. Its zero value is ready for use.
type clashGuard struct {
	mu sync.Mutex
	// writing holds the keys that are being written.
	writing []string
	// folders holds names that have lately been written into.
	folders map[string]bool
}

// enter fails while a key above or below key is being written. Otherwise it
// returns the names above key that may be files.
func (g *clashGuard) enter(key string) (unknown []string, ok bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if slices.ContainsFunc(g.writing, func(other string) bool { return inside(key, other) || inside(other, key) }) {
		return nil, false
	}
	g.writing = append(g.writing, key)
	delete(g.folders, key)
	return slices.DeleteFunc(foldersOf(key, 0), func(name string) bool { return g.folders[name] }), true
}

func (g *clashGuard) leave(key string, written bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	i := slices.Index(g.writing, key)
	g.writing = slices.Delete(g.writing, i, i+1)
	if !written {
		return
	}
	if g.folders == nil || len(g.folders) > maxKnownFolders {
		g.folders = map[string]bool{}
	}
	for _, name := range foldersOf(strings.Clone(key), 0) {
		g.folders[name] = true
	}
}

func inside(key, name string) bool {
	return len(key) > len(name) && key[len(name)] == '/' && strings.HasPrefix(key, name)
}

// foldersOf returns the folders above key, outermost first and without their
// closing slash, whose names are at least so long.
func foldersOf(key string, shortest int) (folders []string) {
	for i := max(shortest, 1); i < len(key); i++ {
		if key[i] == '/' {
			folders = append(folders, key[:i])
		}
	}
	return folders
}

// commit runs write, which makes key appear, unless that would destroy another object.
func (s *Store) commit(ctx context.Context, key string, write func() error) (err error) {
	if !s.dialect.overrunsFiles {
		return write()
	}
	rivals, ok := s.clashes.enter(key)
	for ; !ok; rivals, ok = s.clashes.enter(key) {
		select {
		case <-time.After(clashPause):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	defer func() { s.clashes.leave(key, err == nil) }()
	if !strings.HasSuffix(key, "/") {
		rivals = append(rivals, key+"/")
	}
	for _, rival := range rivals {
		if _, err := s.ask(ctx, http.MethodHead, rival, ""); err == nil {
			return store.Errorf(store.Unsupported, "the store holds %q, and %s", rival, clashAdvice)
		} else if faultOf(err).status != http.StatusNotFound {
			return err
		}
	}
	return write()
}
