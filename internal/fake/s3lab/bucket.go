package s3lab

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"sync"
)

type bucket struct {
	name  string
	mu    sync.RWMutex
	index Namespace
}

// A Change is a write or a delete of one object.
type Change struct {
	Bucket, Key string
	// Object is nil for a delete.
	Object *Object
}

func (s *Server) newBucket(name string) *bucket {
	return &bucket{name: name, index: s.dialect.NewNamespace()}
}

// bucket returns nil if there is none of that name.
func (s *Server) bucket(name string) *bucket {
	found, _ := s.buckets.Load(name)
	b, _ := found.(*bucket)
	return b
}

func (s *Server) mustBucket(name string) *bucket {
	b := s.bucket(name)
	if b == nil {
		panic(fmt.Sprintf("s3lab: no bucket %q", name))
	}
	return b
}

func (b *bucket) get(key string) *Object {
	b.mu.RLock()
	defer b.mu.RUnlock()
	return b.index.Get(key)
}

func (b *bucket) objects() []*Object {
	b.mu.RLock()
	defer b.mu.RUnlock()
	return slices.Collect(b.index.All())
}

// A condition judges the object that a change would replace, nil if none.
type condition func(old *Object) *Error

// change stores o under key, or deletes the key if o is nil, provided that
// allowed is nil or agrees. It returns what was stored.
func (s *Server) change(b *bucket, key string, o *Object, allowed condition) (stored *Object, err *Error) {
	changed := false
	b.mu.Lock()
	if allowed != nil {
		err = allowed(b.index.Get(key))
	}
	if err == nil && o == nil {
		changed = b.index.Delete(key)
	} else if err == nil {
		stored, err = b.index.Put(o)
		changed = err == nil
	}
	b.mu.Unlock()
	if notify := s.settings.Load().onChange; changed && notify != nil {
		notify(Change{b.name, key, stored})
	}
	return stored, err
}

// MakeBucket makes those of the buckets that are not there.
func (s *Server) MakeBucket(names ...string) {
	for _, name := range names {
		s.buckets.LoadOrStore(name, s.newBucket(name))
	}
}

// RemoveBucket removes a bucket with all its objects.
func (s *Server) RemoveBucket(name string) { s.buckets.Delete(name) }

// Put stores an object as a PUT with these headers would, X-Amz-Tagging
// included, but uncounted and in any weather. It makes the bucket if need be,
// and panics if the dialect cannot hold the key.
func (s *Server) Put(bucket, key string, body []byte, header http.Header) *Object {
	return s.mustStore(bucket, s.withBody(*s.describe(key, header.Clone()), s.intern(body)))
}

// PutParts is Put as a multipart upload. The parts may have any size.
func (s *Server) PutParts(bucket, key string, parts [][]byte, header http.Header) *Object {
	blobs := make([]*blob, len(parts))
	for i, part := range parts {
		blobs[i] = s.intern(part)
	}
	return s.mustStore(bucket, s.withParts(*s.describe(key, header.Clone()), blobs))
}

// Edit replaces an existing object by a copy in which edit has changed the
// ETag, time, headers or tags.
func (s *Server) Edit(bucket, key string, edit func(*Object)) *Object {
	o := *s.Get(bucket, key)
	o.Header, o.Tags = o.Header.Clone(), maps.Clone(o.Tags)
	edit(&o)
	o.ModTime = o.ModTime.UTC()
	return s.mustStore(bucket, &o)
}

func (s *Server) mustStore(bucket string, o *Object) *Object {
	s.MakeBucket(bucket)
	stored, err := s.change(s.mustBucket(bucket), o.Key, o, nil)
	if err != nil {
		panic(fmt.Sprintf("s3lab: storing %q: %v", o.Key, err))
	}
	return stored
}

// Get returns nil if the key is absent. Like Delete, List and Keys, it panics
// if the bucket is.
func (s *Server) Get(bucket, key string) *Object { return s.mustBucket(bucket).get(key) }

// Delete removes the key if it is there.
func (s *Server) Delete(bucket, key string) { _, _ = s.change(s.mustBucket(bucket), key, nil, nil) }

// List returns every object, in the order of listings.
func (s *Server) List(bucket string) []*Object { return s.mustBucket(bucket).objects() }

// Keys returns the keys of List.
func (s *Server) Keys(bucket string) (keys []string) {
	for _, o := range s.List(bucket) {
		keys = append(keys, o.Key)
	}
	return keys
}
