package s3

import (
	"context"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"
)

// A store that lists depth first gives "a/x" before "a.txt". Within one page that
// shows. But a listing that stops, or starts again, inside "a/" may never be
// shown "a.txt", and one that starts behind "a.txt" may never be shown "a/x". So
// a store whose order is not known is asked about the folders in which its pages
// end: the first few, and then one for every few pages.
const (
	freeFolderChecks    = 16
	pagesPerFolderCheck = 8
	maxCheckedFolders   = 4096
)

// An orderWatch decides which folders to ask about.
type orderWatch struct {
	mu sync.Mutex
	// proven means that the store has put some "a.txt" before its "a/x".
	proven, sought bool
	pages, checks  int
	checked        map[string]bool
}

// choose takes the folders, without their closing slash, in which a page ended.
func (w *orderWatch) choose(folders []string, truncated bool, upto string) (seek bool, chosen []string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.proven {
		return false, nil
	}
	seek, w.sought = !w.sought, true
	if !truncated {
		return seek, nil
	}
	if w.pages++; w.checked == nil || len(w.checked) > maxCheckedFolders {
		w.checked = map[string]bool{}
	}
	for _, folder := range folders {
		affordable := w.checks < freeFolderChecks+w.pages/pagesPerFolderCheck
		if !w.checked[folder] && (affordable || besideFolder(upto, folder)) {
			w.checks++
			w.checked[strings.Clone(folder)] = true
			chosen = append(chosen, folder)
		}
	}
	return seek, chosen
}

// forget makes the next listing repeat the checks, which have not all passed.
func (w *orderWatch) forget() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.sought, w.checks, w.checked = false, 0, nil
}

// besideFolder reports whether key is to folder as "a.txt" is to "a".
func besideFolder(key, folder string) bool {
	return key > folder && key < folder+"/"
}

// checkOrder looks for the disorder that page p, of a listing that ends at upto, cannot show.
func (s *Store) checkOrder(ctx context.Context, prefix, upto string, p page) error {
	if s.dialect.ordered || len(p.objects) == 0 {
		return nil
	}
	last := p.objects[len(p.objects)-1].Key
	folders := foldersOf(last, len(prefix))
	if len(folders) == 0 || s.flawsOf(last)&^(backslash|reservedFolder) != 0 {
		return nil
	}
	seek, chosen := s.order.choose(folders, p.truncated, upto)
	var group errgroup.Group
	if seek {
		group.Go(func() error { return s.checkSeek(ctx, folders[0], last) })
	}
	for _, folder := range chosen {
		group.Go(func() error { return s.checkNeighbours(ctx, folder) })
	}
	err := group.Wait()
	if err != nil {
		s.order.forget()
	}
	return err
}

// checkSeek starts a listing just below a folder, which must not skip its key.
func (s *Store) checkSeek(ctx context.Context, folder, key string) error {
	start := folder + "."
	p, err := s.page(ctx, pageQuery{prefix: folder, after: start, limit: 2})
	if err != nil || len(p.objects) == 0 && p.truncated || len(p.objects) > 0 && p.objects[0].Key <= key {
		return err
	}
	// It may have been deleted meanwhile.
	if p, err = s.page(ctx, pageQuery{prefix: key, limit: 2}); err != nil || len(p.objects) == 0 || p.objects[0].Key != key {
		return err
	}
	return s.disorder("leaves out %q when it lists from %q", key, start)
}

// checkNeighbours looks for a name beside the folder, which must be listed before it.
func (s *Store) checkNeighbours(ctx context.Context, folder string) error {
	neighbour, err := s.neighbourOf(ctx, folder)
	if err != nil || neighbour == "" {
		return err
	}
	p, err := s.page(ctx, pageQuery{prefix: folder, limit: 2})
	if err != nil || len(p.objects) == 0 {
		return err
	}
	next := p.objects[0].Key
	if next == folder {
		next = p.objects[len(p.objects)-1].Key
	}
	if next < folder+"/" {
		s.order.mu.Lock()
		defer s.order.mu.Unlock()
		s.order.proven = s.order.proven || next != folder
		return nil
	}
	// It may have been deleted meanwhile.
	if still, err := s.neighbourOf(ctx, folder); err != nil || still != neighbour {
		return err
	}
	return s.disorder("lists %q before %q", next, neighbour)
}

// neighbourOf returns a key beside the folder, or "".
func (s *Store) neighbourOf(ctx context.Context, folder string) (string, error) {
	p, err := s.page(ctx, pageQuery{prefix: folder, delimited: true, limit: 4})
	if err != nil {
		return "", err
	}
	// A neighbouring folder counts only if it holds a key.
	if i := slices.IndexFunc(p.folders, func(name string) bool { return besideFolder(name, folder) }); i >= 0 {
		inner, err := s.page(ctx, pageQuery{prefix: p.folders[i], limit: 2})
		if err != nil {
			return "", err
		}
		p.objects = append(p.objects, inner.objects...)
	}
	for _, o := range p.objects {
		if besideFolder(o.Key, folder) {
			return o.Key, nil
		}
	}
	return "", nil
}
