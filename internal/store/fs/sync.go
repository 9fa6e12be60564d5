package fs

import (
	"hash/crc32"
	"sync"

	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/sys/unix"
)

const rememberedFolders = 1 << 14

// A syncer makes changes to folders durable. Writers to one folder share a sync.
type syncer struct {
	// rooted holds folders whose entry in their parent is known to be durable.
	rooted *lru.Cache[string, struct{}]

	mu     sync.Mutex
	latest map[inode]*commit
}

type inode struct{ device, number uint64 }

// A commit is one sync of a folder. It takes in writers until it starts.
type commit struct {
	started bool
	done    chan struct{}
	err     error
}

func newSyncer() *syncer {
	rooted, _ := lru.New[string, struct{}](rememberedFolders) // fails only on a size below 1
	return &syncer{rooted: rooted, latest: map[inode]*commit{}}
}

// root makes sure that the folder at path survives a crash, whoever made it.
func (s *syncer) root(parent folder, path string) error {
	if _, known := s.rooted.Get(path); known {
		return nil
	}
	err := s.sync(parent)
	if err == nil {
		s.rooted.Add(path, struct{}{})
	}
	return err
}

// sync returns once a sync of f that began after the call has ended.
func (s *syncer) sync(f folder) error {
	var st unix.Stat_t
	if err := unix.Fstat(int(f), &st); err != nil {
		return err
	}
	id := inode{uint64(st.Dev), st.Ino} //nolint:unconvert // Dev is narrower on some systems

	s.mu.Lock()
	previous := s.latest[id]
	if previous != nil && !previous.started {
		s.mu.Unlock()
		<-previous.done
		return previous.err
	}
	own := &commit{done: make(chan struct{})}
	s.latest[id] = own
	s.mu.Unlock()
	if previous != nil {
		<-previous.done
	}

	s.mu.Lock()
	own.started = true
	s.mu.Unlock()
	own.err = unix.Fsync(int(f))
	close(own.done)

	s.mu.Lock()
	defer s.mu.Unlock()
	if s.latest[id] == own {
		delete(s.latest, id)
	}
	return own.err
}

// keyLocks keep this process's writers apart between checking a key and changing it.
type keyLocks [256]sync.Mutex

func (l *keyLocks) lock(key string) (unlock func()) {
	mu := &l[crc32.ChecksumIEEE([]byte(key))%uint32(len(l))]
	mu.Lock()
	return mu.Unlock
}
