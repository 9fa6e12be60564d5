package kodo

import (
	"cmp"
	"crypto/md5"
	"encoding/hex"
	"slices"
	"strings"
	"time"
)

// Storage classes whose bytes must be thawed before they can be read.
const (
	Archive     = 2
	DeepArchive = 3
)

// The stages of a thaw.
const (
	Frozen = iota
	Thawing
	Thawed
)

// An Object is a key and all that Kodo holds under it. Only Key is required.
type Object struct {
	Key      string
	Body     []byte
	MimeType string
	// Meta has names without the x-qn-meta- prefix; "!Cache-Control" sets a header.
	Meta map[string]string
	// Parts are the sizes of a multipart upload, which gets no MD5.
	Parts []int64
	// Hash and MD5 are computed unless Hash is set.
	Hash, MD5 string

	Class, Restore int
	Disabled       bool
	// PutTime is now unless it is set, and LastModify is PutTime.
	PutTime, LastModify time.Time
}

func (o *Object) complete() {
	if o.Hash == "" {
		o.Hash = Hash(o.Body, o.Parts...)
		if sum := md5.Sum(o.Body); len(o.Parts) == 0 {
			o.MD5 = hex.EncodeToString(sum[:])
		}
	}
	o.MimeType = cmp.Or(o.MimeType, "application/octet-stream")
	o.PutTime = cmp.Or(o.PutTime, time.Now())
	o.LastModify = cmp.Or(o.LastModify, o.PutTime)
}

func (o *Object) archived() bool { return o.Class == Archive || o.Class == DeepArchive }

// A bucket's objects are never modified: a change replaces one. Server.mu guards the rest.
type bucket struct {
	objects []*Object // by key
	rules   []Rule
	// cached holds the first version of each key that a StaleCDN has served.
	cached map[string]*Object
}

func (b *bucket) find(key string) (int, bool) {
	return slices.BinarySearchFunc(b.objects, key, func(o *Object, key string) int { return strings.Compare(o.Key, key) })
}

func (b *bucket) get(key string) *Object {
	if at, ok := b.find(key); ok {
		return b.objects[at]
	}
	return nil
}

func (b *bucket) put(o *Object) {
	if at, ok := b.find(o.Key); ok {
		b.objects[at] = o
	} else {
		b.objects = slices.Insert(b.objects, at, o)
	}
}

func (b *bucket) remove(key string) {
	if at, ok := b.find(key); ok {
		b.objects = slices.Delete(b.objects, at, at+1)
	}
}

// ensure returns the bucket, which it makes if need be. The caller holds s.mu.
func (s *Server) ensure(name string) *bucket {
	if s.buckets[name] == nil {
		s.buckets[name] = &bucket{cached: map[string]*Object{}}
	}
	return s.buckets[name]
}

// lookup returns an object, or else the status that says what is missing.
func (s *Server) lookup(bucket, key string) (*Object, int) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	b := s.buckets[bucket]
	if b == nil {
		return nil, statusNoBucket
	}
	if o := b.get(key); o != nil {
		return o, 0
	}
	return nil, statusNoEntry
}

// MakeBucket makes the buckets that are not there. Put and AddRule do so too.
func (s *Server) MakeBucket(names ...string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, name := range names {
		s.ensure(name)
	}
}

// DeleteBucket removes a bucket with all that it holds, and sends no event.
func (s *Server) DeleteBucket(name string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.buckets, name)
}

// Put uploads body under the key.
func (s *Server) Put(bucket, key string, body []byte) {
	s.PutObject(bucket, Object{Key: key, Body: body})
}

// PutObject uploads o, whose slices and map the caller must then leave alone.
func (s *Server) PutObject(bucket string, o Object) {
	o.complete()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.ensure(bucket).put(&o)
	name := "put"
	if len(o.Parts) > 0 {
		name = "mkfile"
	}
	s.notify(newEvent(name, bucket, &o))
}

// Get returns the object under the key.
func (s *Server) Get(bucket, key string) (Object, bool) {
	if o, _ := s.lookup(bucket, key); o != nil {
		return *o, true
	}
	return Object{}, false
}

// Keys returns the bucket's keys in order.
func (s *Server) Keys(bucket string) []string {
	s.mu.RLock()
	defer s.mu.RUnlock()
	var keys []string
	if b := s.buckets[bucket]; b != nil {
		for _, o := range b.objects {
			keys = append(keys, o.Key)
		}
	}
	return keys
}

// with runs change, under the lock, on a copy of an object, and reports whether there is one.
func (s *Server) with(name, key string, change func(*bucket, *Object)) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	b := s.buckets[name]
	if b == nil || b.get(key) == nil {
		return false
	}
	o := *b.get(key)
	change(b, &o)
	return true
}

// Delete removes the key. Like the changes below, it reports whether the key was there.
func (s *Server) Delete(name, key string) bool {
	return s.with(name, key, func(b *bucket, o *Object) {
		b.remove(key)
		s.notify(newEvent("delete", name, o))
	})
}

// Copy copies an object, within its bucket or to another.
func (s *Server) Copy(bucket, key, toBucket, toKey string) bool {
	return s.transfer("copy", bucket, key, toBucket, toKey)
}

// Move renames an object, within its bucket or to another.
func (s *Server) Move(bucket, key, toBucket, toKey string) bool {
	return s.transfer("move", bucket, key, toBucket, toKey)
}

func (s *Server) transfer(verb, name, key, toBucket, toKey string) bool {
	return s.with(name, key, func(b *bucket, o *Object) {
		e := newEvent(verb, name, o)
		e.DestBucket, e.DestKey = toBucket, toKey
		if verb == "move" {
			b.remove(key)
		}
		now := time.Now()
		o.Key, o.PutTime, o.LastModify = toKey, now, now
		s.ensure(toBucket).put(o)
		s.notify(e)
	})
}

// SetDisabled withdraws an object from readers, or gives it back.
func (s *Server) SetDisabled(name, key string, disabled bool) bool {
	return s.with(name, key, func(b *bucket, o *Object) {
		o.Disabled = disabled
		b.put(o)
		s.notify(newEvent(map[bool]string{true: "disable", false: "enable"}[disabled], name, o))
	})
}

// SetMeta replaces an object's metadata. That moves lastModify, and sends no event.
func (s *Server) SetMeta(name, key string, meta map[string]string) bool {
	return s.with(name, key, func(b *bucket, o *Object) {
		o.Meta, o.LastModify = meta, time.Now()
		b.put(o)
	})
}

// FinishThaws completes the thaws that were asked for, and returns how many.
func (s *Server) FinishThaws(bucket string) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	b, n := s.ensure(bucket), 0
	for i, o := range b.objects {
		if o.Restore == Thawing {
			thawed := *o
			thawed.Restore = Thawed
			b.objects[i], n = &thawed, n+1
			s.notify(newEvent("restore:completed", bucket, o))
		}
	}
	return n
}
