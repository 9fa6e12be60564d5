package upyun

import (
	"cmp"
	"crypto/md5"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode/utf8"
)

// A File is a path and all that Upyun holds under it. Only Key is required.
type File struct {
	Key         string
	Body        []byte
	ContentType string
	// Meta has names without the x-upyun-meta- prefix; "secret" is the file's secret.
	Meta map[string]string
	// MD5 is computed unless it is set. NoMD5 withholds it, as an upload in parts may.
	MD5   string
	NoMD5 bool
	// ModTime is now unless it is set.
	ModTime time.Time
}

// A node is a file, which never changes, or a folder, whose children Server.mu guards.
type node struct {
	name     string
	created  time.Time
	file     *File
	children []*node // by name
}

func (n *node) find(name string) (int, bool) {
	return slices.BinarySearchFunc(n.children, name, func(c *node, name string) int { return strings.Compare(c.name, name) })
}

// walk returns the node at a path below n, or nil.
func (n *node) walk(path string) *node {
	for n != nil && path != "" {
		var name string
		name, path, _ = strings.Cut(path, "/")
		at, ok := n.find(name)
		if !ok {
			return nil
		}
		n = n.children[at]
	}
	return n
}

// Holds reports whether a file can have this key.
func Holds(key string) bool {
	return utf8.ValidString(key) && !strings.ContainsAny(key, "\r\n\t") &&
		!slices.ContainsFunc(strings.Split(key, "/"), func(name string) bool { return name == "" || name == "." || name == ".." })
}

// insert puts a file or, for nil, a folder at the path, and makes the folders above it.
func (n *node) insert(path string, file *File, now time.Time) error {
	if !Holds(path) {
		return fmt.Errorf("no file or folder can have the path %q", path)
	}
	for rest := path; rest != ""; {
		child := &node{created: now}
		if child.name, rest, _ = strings.Cut(rest, "/"); rest == "" {
			child.file = file
		}
		switch at, exists := n.find(child.name); {
		case !exists:
			n.children = slices.Insert(n.children, at, child)
		case (n.children[at].file == nil) != (child.file == nil):
			return fmt.Errorf("path %q: a file and a folder cannot share a name", path)
		case child.file != nil:
			child.created = n.children[at].created
			n.children[at] = child
		default:
			child = n.children[at]
		}
		n = child
	}
	return nil
}

func (f *File) complete() {
	if f.MD5 == "" {
		sum := md5.Sum(f.Body)
		f.MD5 = hex.EncodeToString(sum[:])
	}
	f.ContentType = cmp.Or(f.ContentType, "application/octet-stream")
	f.ModTime = cmp.Or(f.ModTime, time.Now())
}

// root returns the bucket, which it makes if need be. The caller holds s.mu.
func (s *Server) root(bucket string) *node {
	if s.buckets[bucket] == nil {
		s.buckets[bucket] = &node{created: time.Now()}
	}
	return s.buckets[bucket]
}

// MakeBucket makes the buckets that are not there. Put does so too.
func (s *Server) MakeBucket(names ...string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, name := range names {
		s.root(name)
	}
}

// DeleteBucket removes a bucket with all that it holds.
func (s *Server) DeleteBucket(name string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.buckets, name)
}

// Put uploads body under the key. It fails for a key that the tree cannot hold.
func (s *Server) Put(bucket, key string, body []byte) error {
	return s.PutFile(bucket, File{Key: key, Body: body})
}

// PutFile uploads f, whose body and map the caller must then leave alone.
func (s *Server) PutFile(bucket string, f File) error {
	f.complete()
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.root(bucket).insert(f.Key, &f, f.ModTime)
}

// MakeFolder makes an empty folder at a path, which has no trailing slash.
func (s *Server) MakeFolder(bucket, path string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.root(bucket).insert(path, nil, time.Now())
}

// Delete removes a file or a whole folder, and reports whether it was there.
// The folder above it stays, even if it is then empty.
func (s *Server) Delete(bucket, path string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	cut := strings.LastIndex(path, "/") + 1
	parent := s.buckets[bucket].walk(path[:cut])
	if parent == nil {
		return false
	}
	at, ok := parent.find(path[cut:])
	if ok {
		parent.children = slices.Delete(parent.children, at, at+1)
	}
	return ok
}

// Get returns the file under the key.
func (s *Server) Get(bucket, key string) (File, bool) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if n := s.buckets[bucket].walk(key); n != nil && n.file != nil {
		return *n.file, true
	}
	return File{}, false
}

// Keys returns the keys of the bucket's files in byte order.
func (s *Server) Keys(bucket string) (keys []string) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	for open := []*node{cmp.Or(s.buckets[bucket], &node{})}; len(open) > 0; open = open[1:] {
		if f := open[0].file; f != nil {
			keys = append(keys, f.Key)
		}
		open = append(open, open[0].children...)
	}
	slices.Sort(keys)
	return keys
}
