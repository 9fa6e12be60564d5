package fs

import (
	"crypto/rand"
	"errors"
	"os"
	"strings"
	"sync"

	"golang.org/x/sys/unix"
)

// stagingName is the folder under the root that holds unfinished files. Having
// them in one place lets the next run find what a killed one left.
const (
	stagingName = ".objpipe-tmp"
	draftSuffix = ".part"
)

// staging counts this store's drafts, so that the folder goes with the last.
type staging struct {
	mu     sync.Mutex
	drafts int
}

// A draft is an unfinished file. Its writer holds a lock on it.
type draft struct {
	*os.File
	folder folder
	name   string
}

// raceAttempts bounds the tries of a step that another writer's tidying can undo.
const raceAttempts = 50

func (s *Store) newDraft() (d *draft, err error) {
	s.staging.mu.Lock()
	s.staging.drafts++
	s.staging.mu.Unlock()
	for range raceAttempts {
		if d, err = s.tryDraft(); !errors.Is(err, unix.ENOENT) {
			break
		}
	}
	if err != nil {
		s.leaveStaging()
	}
	return d, err
}

func (s *Store) tryDraft() (*draft, error) {
	f, err := s.top().makeChild(stagingName)
	if err != nil {
		return nil, err
	}
	name := rand.Text() + draftSuffix
	fd, err := f.open(name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL)
	if err != nil {
		f.close()
		return nil, err
	}
	d := &draft{os.NewFile(uintptr(fd), stagingName+"/"+name), f, name}
	// Where there are no locks, sweep cannot get one either and removes nothing.
	_ = unix.Flock(fd, unix.LOCK_EX)
	if _, err := f.stat(name); err != nil { // swept before it was locked
		d.close()
		return nil, err
	}
	return d, nil
}

func (d *draft) close() {
	d.Close()
	d.folder.close()
}

// discard ends a draft, and removes it unless it has been renamed.
func (s *Store) discard(d *draft) error {
	err := unix.Unlinkat(int(d.folder), d.name, 0)
	d.close()
	s.leaveStaging()
	if errors.Is(err, unix.ENOENT) {
		return nil
	}
	return err
}

func (s *Store) leaveStaging() {
	s.staging.mu.Lock()
	defer s.staging.mu.Unlock()
	if s.staging.drafts--; s.staging.drafts == 0 {
		s.top().removeIfEmpty(stagingName)
	}
}

// sweep removes the drafts whose writers are dead. What it cannot remove does no
// harm but to take space.
func (s *Store) sweep() {
	f, err := s.top().child(stagingName)
	if err != nil {
		return
	}
	file := f.file()
	defer file.Close()
	names, _ := file.Readdirnames(0)
	for _, name := range names {
		if !strings.HasSuffix(name, draftSuffix) {
			continue
		}
		if fd, err := f.open(name, unix.O_WRONLY|unix.O_NONBLOCK); err == nil {
			if unix.Flock(fd, unix.LOCK_EX|unix.LOCK_NB) == nil {
				_ = unix.Unlinkat(int(f), name, 0)
			}
			unix.Close(fd)
		}
	}
	s.top().removeIfEmpty(stagingName)
}
