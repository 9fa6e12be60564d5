package fs

import (
	"errors"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"objpipe/internal/store"
)

const maxName = 255

// checkKey refuses a key that names no path, or the path of another key.
func checkKey(key string) error {
	for name := range strings.SplitSeq(strings.TrimSuffix(key, "/"), "/") {
		var cause string
		switch {
		case name == "":
			cause = "a leading or doubled slash"
		case name == "." || name == "..":
			cause = `a "." or ".." segment`
		case name == stagingName:
			cause = "the segment " + stagingName + ", where unfinished files are kept"
		case len(name) > maxName:
			cause = "a segment of over 255 bytes"
		case strings.Contains(name, "\x00"):
			cause = "a NUL byte"
		default:
			continue
		}
		return unsupported("a directory cannot hold a key with " + cause)
	}
	return nil
}

func unsupported(cause string) error {
	return store.Errorf(store.Unsupported, "%s; rename the object, leave it out with lsobj --exclude, or copy to an S3 store", cause)
}

func irregular(path string) error {
	return store.Errorf(store.Unsupported, "%q is a symbolic link or a special file, which is never followed, read or replaced; put a real file or folder there, or leave it out with lsobj --exclude", path)
}

// splitKey returns a key's folder, which is "" or ends in "/", and the rest.
func splitKey(key string) (dir, name string) {
	at := strings.LastIndexByte(key, '/') + 1
	return key[:at], key[at:]
}

// A folder is an open directory.
type folder int

func (f folder) close() { unix.Close(int(f)) }

func (f folder) open(name string, flags int) (int, error) {
	for {
		fd, err := unix.Openat(int(f), name, flags|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0o666)
		if !errors.Is(err, unix.EINTR) {
			return fd, err
		}
	}
}

func (f folder) child(name string) (folder, error) {
	fd, err := f.open(name, unix.O_RDONLY|unix.O_DIRECTORY)
	return folder(fd), err
}

// makeChild opens a child, making it if need be.
func (f folder) makeChild(name string) (folder, error) {
	if child, err := f.child(name); !errors.Is(err, unix.ENOENT) {
		return child, err
	}
	if err := unix.Mkdirat(int(f), name, 0o777); err != nil && !errors.Is(err, unix.EEXIST) {
		return -1, err
	}
	return f.child(name)
}

func (f folder) removeIfEmpty(name string) (removed bool) {
	return unix.Unlinkat(int(f), name, unix.AT_REMOVEDIR) == nil
}

func (f folder) stat(name string) (st unix.Stat_t, err error) {
	err = unix.Fstatat(int(f), name, &st, unix.AT_SYMLINK_NOFOLLOW)
	return st, err
}

// file hands the descriptor over to an os.File.
func (f folder) file() *os.File { return os.NewFile(uintptr(f), "folder") }

func isRegular(st *unix.Stat_t) bool { return st.Mode&unix.S_IFMT == unix.S_IFREG }
func isFolder(st *unix.Stat_t) bool  { return st.Mode&unix.S_IFMT == unix.S_IFDIR }

// absent reports whether err says that there is nothing at a path.
func absent(err error) bool {
	return errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR) || errors.Is(err, unix.ENAMETOOLONG)
}

// top is the root. It is never closed.
func (s *Store) top() folder { return folder(s.root.Fd()) }

// openFolder opens dir, whose key has been checked, and with create makes it
// durably. It fails with ENOTDIR if a regular file is in the way.
func (s *Store) openFolder(dir string, create bool) (folder, error) {
	if dir == "" {
		return s.top().child(".")
	}
	at, end := s.top(), 0
	for name := range strings.SplitSeq(dir[:len(dir)-1], "/") {
		end += len(name) + 1
		next, err := s.descend(at, name, dir[:end], create)
		if at != s.top() {
			at.close()
		}
		if err != nil {
			return -1, err
		}
		at = next
	}
	return at, nil
}

func (s *Store) descend(parent folder, name, path string, create bool) (folder, error) {
	child, err := parent.child(name)
	if create && errors.Is(err, unix.ENOENT) {
		s.syncer.rooted.Remove(path)
		child, err = parent.makeChild(name)
	}
	if errors.Is(err, unix.ENOTDIR) || errors.Is(err, unix.ELOOP) {
		if st, statErr := parent.stat(name); statErr == nil && !isRegular(&st) && !isFolder(&st) {
			return -1, irregular(path[:len(path)-1])
		}
	}
	if err == nil && create {
		if err = s.syncer.root(parent, path); err != nil {
			child.close()
		}
	}
	return child, err
}
