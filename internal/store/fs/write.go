package fs

import (
	"context"
	"crypto/md5"
	"errors"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"objpipe/internal/store"
)

var (
	errPrecondition = store.Errorf(store.Precondition, "another file is under the key")
	errChecksum     = store.Errorf(store.Checksum, "the bytes to be written do not match their MD5")
)

// sealSlack is how long writing the seal, which itself moves the change time, may take.
const sealSlack = 50 * time.Millisecond

// Accepts implements store.Destination.
func (s *Store) Accepts(obj *store.Info) error { return accepts(obj.Key, obj.Size, obj.Attrs) }

func accepts(key string, size int64, attrs store.Attrs) error {
	if err := checkKey(key); err != nil || !strings.HasSuffix(key, "/") {
		return err
	}
	extra := size > 0 || len(attrs.Tags) > 0
	for name := range attrs.Meta {
		extra = extra || name != store.ProvenanceName
	}
	if extra {
		return unsupported(`a key that ends in "/" becomes a folder, which holds no bytes, metadata or tags`)
	}
	return nil
}

// Put implements store.Destination.
func (s *Store) Put(ctx context.Context, w store.Write, body []byte, sum store.Digest) error {
	if strings.HasSuffix(w.Key, "/") {
		return s.classify(ctx, "mkdir", s.makeFolder(ctx, w))
	}
	u, err := s.begin(ctx, w)
	if err != nil {
		return err
	}
	u.md5 = sum.Hex()
	if err = u.Put(ctx, 1, 0, body, sum); err == nil {
		err = u.Complete(ctx)
	}
	if err != nil {
		_ = u.Abort(ctx) // the next sweep takes what this cannot
	}
	return err
}

func (s *Store) makeFolder(ctx context.Context, w store.Write) error {
	if err := errors.Join(s.ready(ctx), accepts(w.Key, w.Size, w.Attrs)); err != nil {
		return err
	}
	return s.inFolder(w.Key, func(folder) error { return nil })
}

// inFolder makes dir and calls change, again if a Delete prunes it meanwhile.
func (s *Store) inFolder(dir string, change func(folder) error) (err error) {
	for range raceAttempts {
		var f folder
		if f, err = s.openFolder(dir, true); err == nil {
			err = change(f)
			f.close()
		}
		if errors.Is(err, unix.ENOTDIR) {
			return unsupported("a file is in the way of the key's folder, and a directory cannot hold both")
		} else if !errors.Is(err, unix.ENOENT) {
			break
		}
	}
	return err
}

// Begin implements store.Destination.
func (s *Store) Begin(ctx context.Context, w store.Write) (store.Upload, error) {
	u, err := s.begin(ctx, w)
	if err != nil {
		return nil, err
	}
	return u, nil
}

func (s *Store) begin(ctx context.Context, w store.Write) (*upload, error) {
	if err := errors.Join(s.ready(ctx), accepts(w.Key, w.Size, w.Attrs)); err != nil {
		return nil, err
	}
	d, err := s.newDraft()
	if err != nil {
		return nil, s.classify(ctx, "making a file in "+stagingName, err)
	}
	return &upload{store: s, write: w, draft: d, parts: map[int64]int64{}, discard: sync.OnceValue(func() error { return s.discard(d) })}, nil
}

type upload struct {
	store   *Store
	write   store.Write
	draft   *draft
	md5     string
	discard func() error

	mu    sync.Mutex
	parts map[int64]int64 // from offset to size
}

func (u *upload) Put(ctx context.Context, _ int, off int64, body []byte, sum store.Digest) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if md5.Sum(body) != sum {
		return errChecksum
	}
	if _, err := u.draft.WriteAt(body, off); err != nil {
		return u.store.classify(ctx, "write", err)
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	u.parts[off] = int64(len(body))
	return nil
}

func (u *upload) Abort(context.Context) error { return u.discard() }

func (u *upload) Complete(ctx context.Context) error {
	if err := u.complete(ctx); err != nil {
		return u.store.classify(ctx, "write", err)
	}
	return u.discard()
}

func (u *upload) complete(ctx context.Context) error {
	rec, err := u.finishDraft()
	if err != nil {
		return err
	}
	if err := u.store.ready(ctx); err != nil {
		return err
	}
	dir, name := splitKey(u.write.Key)
	return u.store.inFolder(dir, func(f folder) error {
		if err := u.publish(f, name, rec); err != nil {
			return err
		}
		return u.store.syncer.sync(f)
	})
}

// finishDraft gives the draft its time and attributes, and makes it durable.
func (u *upload) finishDraft() (*record, error) {
	var end int64
	for u.parts[end] > 0 {
		end += u.parts[end]
	}
	if t := u.write.ModTime; !t.IsZero() {
		spec, err := unix.TimeToTimespec(t)
		if err == nil {
			err = unix.UtimesNanoAt(int(u.draft.folder), u.draft.name, []unix.Timespec{spec, spec}, unix.AT_SYMLINK_NOFOLLOW)
		}
		if err != nil {
			return nil, err
		}
	}
	var st unix.Stat_t
	if err := unix.Fstat(int(u.draft.Fd()), &st); err != nil {
		return nil, err
	}
	if end != u.write.Size || st.Size != end {
		return nil, store.Errorf(store.Internal, "the parts cover %d bytes of %d", end, u.write.Size)
	}
	// The time is read back, because a file system may round it.
	rec := &record{size: st.Size, modTime: st.Mtim.Nano(), md5: u.md5, attrs: u.write.Attrs}
	if err := rec.save(int(u.draft.Fd())); err != nil {
		return nil, err
	}
	return rec, u.draft.Sync()
}

func (u *upload) publish(f folder, name string, rec *record) error {
	w := u.write
	defer u.store.locks.lock(w.Key)()
	st, err := f.stat(name)
	exists := err == nil
	switch {
	case !exists && !errors.Is(err, unix.ENOENT):
		return err
	case exists && isFolder(&st):
		return unsupported("a folder has the key's name, and a directory cannot hold both")
	case exists && !isRegular(&st):
		return irregular(w.Key)
	case w.IfETag != "" && (!exists || objectOf(w.Key, &st).ETag != w.IfETag):
		return errPrecondition
	case w.IfAbsent:
		err = u.draft.publishNew(f, name)
	default:
		err = unix.Renameat(int(u.draft.folder), u.draft.name, int(f), name)
	}
	switch {
	case errors.Is(err, unix.EEXIST):
		return errPrecondition
	case errors.Is(err, unix.EXDEV):
		return store.Errorf(store.Unsupported, "the key's folder is on another file system than the root; make that mount a destination of its own")
	case err == nil && rec.md5 != "" && unix.Fstat(int(u.draft.Fd()), &st) == nil:
		rec.sealed = st.Ctim.Nano() + int64(sealSlack)
		_ = rec.save(int(u.draft.Fd())) // without a seal, Stat reads the file instead
	}
	return err
}

func (d *draft) link(to folder, name string) error {
	if err := unix.Linkat(int(d.folder), d.name, int(to), name, 0); err != nil {
		return err
	}
	return unix.Unlinkat(int(d.folder), d.name, 0)
}
