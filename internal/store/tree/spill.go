package tree

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"objpipe/internal/store"
)

// A spill is an unlinked temporary file of entries, made on the first write.
type spill struct {
	file *os.File
	size int64
}

// An extent is the entries of one write.
type extent struct {
	offset, size int64
	count        int
}

// The layout of the fixed header of a stored entry. Key, ETag and MD5 follow it.
const (
	atSize, atSeconds, atNanos = 0, 8, 16
	atKey, atETag, atMD5       = 20, 24, 28
	atFlags, headerSize        = 32, 33

	flagDir, flagDisabled = 1, 2
)

var order = binary.LittleEndian

func spillError(err error) error {
	return fmt.Errorf("sorting a large folder in a temporary file (TMPDIR says where): %w", err)
}

func (s *spill) write(entries []Entry) (extent, error) {
	if s.file == nil {
		file, err := os.CreateTemp("", "objpipe-sort-")
		if err != nil {
			return extent{}, spillError(err)
		}
		s.file = file
		if err := os.Remove(file.Name()); err != nil {
			return extent{}, spillError(err)
		}
	}
	var buf []byte
	for i := range entries {
		buf = appendEntry(buf, &entries[i])
	}
	if _, err := s.file.Write(buf); err != nil {
		return extent{}, spillError(err)
	}
	at := extent{s.size, int64(len(buf)), len(entries)}
	s.size += at.size
	return at, nil
}

func (s *spill) close() {
	if s.file != nil {
		s.file.Close()
	}
}

func appendEntry(buf []byte, e *Entry) []byte {
	var h [headerSize]byte
	order.PutUint64(h[atSize:], uint64(e.Size))
	order.PutUint64(h[atSeconds:], uint64(e.ModTime.Unix()))
	order.PutUint32(h[atNanos:], uint32(e.ModTime.Nanosecond()))
	order.PutUint32(h[atKey:], uint32(len(e.Key)))
	order.PutUint32(h[atETag:], uint32(len(e.ETag)))
	order.PutUint32(h[atMD5:], uint32(len(e.MD5)))
	if e.IsDir {
		h[atFlags] |= flagDir
	}
	if e.Disabled {
		h[atFlags] |= flagDisabled
	}
	return append(append(append(append(buf, h[:]...), e.Key...), e.ETag...), e.MD5...)
}

// A cursor reads an extent back.
type cursor struct {
	entry Entry
	err   error

	in     *bufio.Reader
	left   int
	header [headerSize]byte
	text   []byte
}

func (s *spill) open(at extent) *cursor {
	return &cursor{in: bufio.NewReader(io.NewSectionReader(s.file, at.offset, at.size)), left: at.count}
}

// advance loads the next entry. It returns false at the end, or with err set.
func (c *cursor) advance() bool {
	h := c.header[:]
	if c.left == 0 || !c.fill(h) {
		return false
	}
	c.left--
	keyEnd := int(order.Uint32(h[atKey:]))
	etagEnd := keyEnd + int(order.Uint32(h[atETag:]))
	end := etagEnd + int(order.Uint32(h[atMD5:]))
	if c.text = slices.Grow(c.text[:0], end)[:end]; !c.fill(c.text) {
		return false
	}
	text := string(c.text)
	c.entry = Entry{
		Object: store.Object{
			Key: text[:keyEnd], ETag: text[keyEnd:etagEnd], MD5: text[etagEnd:],
			Size:     int64(order.Uint64(h[atSize:])),
			ModTime:  time.Unix(int64(order.Uint64(h[atSeconds:])), int64(order.Uint32(h[atNanos:]))).UTC(),
			Disabled: h[atFlags]&flagDisabled != 0,
		},
		IsDir: h[atFlags]&flagDir != 0,
	}
	return true
}

func (c *cursor) fill(buf []byte) bool {
	if _, err := io.ReadFull(c.in, buf); err != nil {
		c.err = spillError(err)
	}
	return c.err == nil
}
