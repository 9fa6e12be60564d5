package fs

import (
	"context"
	"crypto/md5"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"hash/fnv"
	"io"
	"iter"
	"os"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"objpipe/internal/store"
	"objpipe/internal/store/tree"
)

var (
	errNotFound = store.Errorf(store.NotFound, "no such file")
	errChanged  = store.Errorf(store.Changed, "the file changed while it was being read")
)

func objectOf(key string, st *unix.Stat_t) store.Object {
	// The change time moves with every write, rename and extended attribute.
	var fields []byte
	for _, n := range []int64{int64(st.Ino), st.Size, st.Mtim.Nano(), st.Ctim.Nano()} {
		fields = binary.BigEndian.AppendUint64(fields, uint64(n))
	}
	stamp := fnv.New64a()
	stamp.Write(fields)
	return store.Object{
		Key: key, Size: st.Size, ETag: "s" + strconv.FormatUint(stamp.Sum64(), 16),
		ModTime: time.Unix(st.Mtim.Unix()).UTC(),
	}
}

// ReadDir implements tree.Reader. Symbolic links and special files are listed,
// so that reading them fails aloud.
func (s *Store) ReadDir(ctx context.Context, dir, _ string) iter.Seq2[[]tree.Entry, error] {
	return func(yield func([]tree.Entry, error) bool) {
		if err := s.readDir(ctx, dir, yield); err != nil {
			yield(nil, s.classify(ctx, "listing "+strconv.Quote("./"+dir), err))
		}
	}
}

func (s *Store) readDir(ctx context.Context, dir string, yield func([]tree.Entry, error) bool) error {
	if holdable := dir == "" || checkKey(dir) == nil; !holdable {
		return nil
	}
	f, err := s.openFolder(dir, false)
	if absent(err) || store.ClassOf(err) == store.Unsupported {
		return s.ready(ctx)
	} else if err != nil {
		return err
	}
	file := f.file()
	defer file.Close()
	for ctx.Err() == nil {
		names, err := file.Readdirnames(store.PageSize)
		if errors.Is(err, io.EOF) || absent(err) {
			return s.ready(ctx)
		} else if err != nil {
			return err
		}
		page := make([]tree.Entry, 0, len(names))
		for _, name := range names {
			switch st, err := f.stat(name); {
			case errors.Is(err, unix.ENOENT):
			case err != nil:
				return err
			case !isFolder(&st):
				page = append(page, tree.Entry{Object: objectOf(dir+name, &st)})
			case name != stagingName:
				page = append(page, tree.Entry{Object: store.Object{Key: dir + name + "/"}, IsDir: true})
			}
		}
		if !yield(page, nil) {
			return nil
		}
	}
	return ctx.Err()
}

// An opened is a regular file, or a folder that answers for a key ending in "/".
type opened struct {
	*os.File
	st unix.Stat_t
}

func (s *Store) open(ctx context.Context, key string) (*opened, error) {
	if err := s.ready(ctx); err != nil {
		return nil, err
	}
	if checkKey(key) != nil {
		return nil, errNotFound
	}
	fd, err := s.openKey(key)
	if absent(err) {
		return nil, errNotFound
	} else if err != nil {
		return nil, err
	}
	file := &opened{File: os.NewFile(uintptr(fd), key)}
	if err = unix.Fstat(fd, &file.st); err == nil && !isRegular(&file.st) && key[len(key)-1] != '/' {
		err = errChanged
	}
	if err != nil {
		file.Close()
		return nil, err
	}
	return file, nil
}

func (s *Store) openKey(key string) (int, error) {
	dir, name := splitKey(key)
	f, err := s.openFolder(dir, false)
	if err != nil || name == "" {
		return int(f), err
	}
	defer f.close()
	// Look first: merely opening a device or a pipe can have effects.
	switch st, err := f.stat(name); {
	case err != nil:
		return -1, err
	case isFolder(&st):
		return -1, unix.ENOENT
	case !isRegular(&st):
		return -1, irregular(key)
	}
	return f.open(name, unix.O_RDONLY|unix.O_NONBLOCK)
}

// describe returns the file's Info, and the MD5 that it once had if only its
// bytes can tell whether it still does.
func (f *opened) describe(key string) (info *store.Info, doubted string, err error) {
	info = &store.Info{Object: objectOf(key, &f.st), Described: true}
	if isFolder(&f.st) {
		// A folder's times move with its files, which is no change to the marker.
		info.Folder, info.Object = true, store.Object{Key: key, ETag: "folder", ModTime: time.Unix(0, 0).UTC()}
		return info, "", nil
	}
	rec, err := loadRecord(int(f.Fd()))
	if err != nil {
		return nil, "", err
	}
	if rec == nil {
		info.Attrs.Headers[store.ContentType] = typeByExtension(key)
		return info, "", nil
	}
	info.Attrs = rec.attrs
	info.Edited = rec.size != f.st.Size || rec.modTime != f.st.Mtim.Nano()
	switch {
	case !info.Edited && f.st.Ctim.Nano() <= rec.sealed:
		info.MD5 = rec.md5
	case rec.size == f.st.Size:
		doubted = rec.md5
	}
	return info, doubted, nil
}

// Stat implements store.Source.
func (s *Store) Stat(ctx context.Context, key string) (_ *store.Info, err error) {
	defer func() { err = s.classify(ctx, "stat", err) }()
	file, err := s.open(ctx, key)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	info, doubted, err := file.describe(key)
	if err != nil || doubted == "" {
		return info, err
	}
	// Times cannot tell touch or chmod from an edit that put the old time back.
	sum := md5.New()
	if _, err := io.Copy(sum, file); err != nil {
		return nil, err
	}
	if info.Edited = hex.EncodeToString(sum.Sum(nil)) != doubted; !info.Edited {
		info.MD5 = doubted
	}
	return info, nil
}

// Read implements store.Source.
func (s *Store) Read(ctx context.Context, obj *store.Info, off int64, buf []byte) (_ *store.Info, err error) {
	defer func() { err = s.classify(ctx, "read", err) }()
	file, err := s.open(ctx, obj.Key)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	info, _, err := file.describe(obj.Key)
	if err != nil {
		return nil, err
	}
	if info.Size != obj.Size || obj.ETag != "" && info.ETag != obj.ETag {
		return nil, errChanged
	}
	if len(buf) == 0 {
		return info, nil
	}
	for len(buf) > 0 {
		n, err := s.bandwidth.Take(ctx, len(buf))
		if err != nil {
			return nil, err
		}
		if _, err := file.ReadAt(buf[:n], off); errors.Is(err, io.EOF) {
			return nil, errChanged
		} else if err != nil {
			return nil, err
		}
		buf, off = buf[n:], off+int64(n)
	}
	if err := unix.Fstat(int(file.Fd()), &file.st); err != nil {
		return nil, err
	}
	if objectOf(obj.Key, &file.st).ETag != info.ETag {
		return nil, errChanged
	}
	return info, nil
}
