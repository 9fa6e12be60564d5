package fs

import (
	"context"

	"golang.org/x/sys/unix"

	"objpipe/internal/store"
)

// Delete implements store.Destination. It also removes the folders that this
// leaves empty, since each would block a file of its name.
func (s *Store) Delete(ctx context.Context, obj *store.Info) error {
	if err := s.ready(ctx); err != nil {
		return err
	}
	if holdable := checkKey(obj.Key) == nil; !holdable {
		return nil
	}
	dir, name := splitKey(obj.Key)
	if name != "" {
		if err := s.unlink(dir, name, obj); err != nil && !absent(err) {
			return s.classify(ctx, "delete", err)
		}
	}
	for dir != "" && s.prune(dir) {
		dir, _ = splitKey(dir[:len(dir)-1])
	}
	return s.ready(context.WithoutCancel(ctx))
}

func (s *Store) unlink(dir, name string, obj *store.Info) error {
	f, err := s.openFolder(dir, false)
	if err != nil {
		return err
	}
	defer f.close()
	unlock := s.locks.lock(obj.Key)
	st, err := f.stat(name)
	switch {
	case err != nil:
	case isFolder(&st):
		err = unix.ENOENT
	case !isRegular(&st) || obj.ETag != "" && objectOf(obj.Key, &st).ETag != obj.ETag:
		err = errPrecondition
	default:
		err = unix.Unlinkat(int(f), name, 0)
	}
	unlock()
	if err != nil {
		return err
	}
	return s.syncer.sync(f)
}

// prune removes dir if it is empty.
func (s *Store) prune(dir string) (removed bool) {
	above, name := splitKey(dir[:len(dir)-1])
	parent, err := s.openFolder(above, false)
	if err != nil {
		return false
	}
	defer parent.close()
	if removed = parent.removeIfEmpty(name); removed {
		s.syncer.rooted.Remove(dir)
	}
	return removed
}
