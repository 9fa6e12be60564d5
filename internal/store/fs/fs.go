// Package fs owns a directory as a store. It reaches every file from the root's
// descriptor one name at a time, and follows no symbolic link below the root.
package fs

import (
	"context"
	"errors"
	"iter"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"objpipe/internal/store"
	"objpipe/internal/store/tree"
)

// A Store is an opened directory.
type Store struct {
	path      string
	root      *os.File
	identity  os.FileInfo
	place     string
	bandwidth *store.Bandwidth
	walker    *tree.Walker

	staging staging
	syncer  *syncer
	locks   keyLocks
}

// Open opens the directory at loc. With o.Create it makes a missing one, and
// clears away what killed writers left.
func Open(_ context.Context, loc store.Location, o store.Options) (*Store, error) {
	if o.Create {
		if err := makeRoot(loc.Bucket); err != nil {
			return nil, store.Errorf(store.NoBucket, "cannot make the directory: %w", err)
		}
	}
	root, err := os.OpenFile(loc.Bucket, os.O_RDONLY|unix.O_DIRECTORY, 0)
	if err != nil {
		return nil, store.Errorf(store.NoBucket, "cannot open the directory: %w", errors.Unwrap(err))
	}
	identity, statErr := root.Stat()
	resolved, err := filepath.EvalSymlinks(loc.Bucket)
	if err = errors.Join(statErr, err); err != nil {
		root.Close()
		return nil, store.Errorf(store.NoBucket, "cannot open the directory: %w", err)
	}
	s := &Store{
		path: loc.Bucket, root: root, identity: identity, place: "dir:" + strings.TrimSuffix(resolved, "/") + "/",
		bandwidth: o.Bandwidth, syncer: newSyncer(),
	}
	s.walker = tree.New(s, tree.Options{Parallel: min(o.Conns, parallelFolders)})
	if o.Create {
		s.sweep()
	}
	return s, nil
}

const parallelFolders = 16

// makeRoot is a durable os.MkdirAll.
func makeRoot(path string) error {
	if _, err := os.Lstat(path); !errors.Is(err, os.ErrNotExist) {
		return err
	}
	if err := makeRoot(filepath.Dir(path)); err != nil {
		return err
	}
	if err := os.Mkdir(path, 0o777); err != nil && !errors.Is(err, os.ErrExist) {
		return err
	}
	parent, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	defer parent.Close()
	return parent.Sync()
}

// Traits implements store.Lister.
func (s *Store) Traits() store.Traits {
	return store.Traits{Place: s.place, Exclusive: store.Yes, Tree: true}
}

// List implements store.Lister.
func (s *Store) List(ctx context.Context, prefix string, r store.Range) iter.Seq2[[]store.Object, error] {
	return func(yield func([]store.Object, error) bool) {
		for page, err := range s.walker.List(ctx, prefix, r) {
			if !yield(page, err) || err != nil {
				return
			}
		}
		// Folders that vanish read as empty, which must not hide that the root did.
		if err := s.ready(ctx); err != nil {
			yield(nil, err)
		}
	}
}

// Proof implements store.Source.
func (s *Store) Proof(context.Context, *store.Info) (store.Proof, error) {
	return store.Proof{Local: true}, nil
}

// ready fails if the call is cancelled, or the path no longer leads to the root.
func (s *Store) ready(ctx context.Context) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if now, err := os.Stat(s.path); err != nil || !os.SameFile(now, s.identity) {
		return store.Errorf(store.NoBucket, "the directory was removed, replaced or unmounted")
	}
	return nil
}

// classify turns the failure of what into a store.Error. A lost root explains
// any failure, and comes first.
func (s *Store) classify(ctx context.Context, what string, err error) error {
	if err == nil {
		return nil
	}
	if lost := s.ready(ctx); lost != nil {
		return lost
	}
	if _, classified := errors.AsType[*store.Error](err); classified {
		return err
	}
	class := store.Unavailable
	switch errno, _ := errors.AsType[unix.Errno](err); errno {
	case unix.EACCES, unix.EPERM, unix.EROFS:
		class = store.Denied
	case unix.ENAMETOOLONG, unix.EILSEQ, unix.EFBIG:
		class = store.Unsupported
	case unix.ENOSPC, unix.EDQUOT:
		class = store.Rejected
	}
	return store.Errorf(class, "%s: %w", what, err)
}
