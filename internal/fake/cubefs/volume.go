package cubefs

import (
	"iter"
	"net/http"
	"strings"
	"time"

	"objpipe/internal/fake/ordered"
	"objpipe/internal/fake/s3lab"
)

const (
	directoryType = "application/directory"
	// directorySize stands for the size of a directory's inode, which means nothing.
	directorySize = 4096
)

var errModeConflict = refusal(409, "ObjectModeConflict")

// A volume is a bucket. As up to CubeFS 3.5.3, a directory outlives its last file.
type volume struct{ root node }

// A node is a file or, if file is nil, a directory.
type node struct {
	file     *s3lab.Object
	children ordered.Map[*node]
	made     time.Time
}

// asJSON is text after its trip to a metadata node: each stray byte is U+FFFD.
func asJSON(text string) string { return string([]rune(text)) }

// splitKey drops empty components, which is why distinct keys can be one file.
func splitKey(key string) (names []string, isDir bool) {
	return strings.FieldsFunc(asJSON(key), func(r rune) bool { return r == '/' }), strings.HasSuffix(key, "/")
}

// find returns nil if there is nothing at the path.
func (v *volume) find(names []string) *node {
	n := &v.root
	for _, name := range names {
		if n = n.children.Get(name); n == nil {
			return nil
		}
	}
	return n
}

// makeDirs returns nil if a file is in the way.
func (v *volume) makeDirs(names []string) *node {
	dir := &v.root
	for _, name := range names {
		next := dir.children.Get(name)
		if next == nil {
			next = &node{made: time.Now().UTC()}
			dir.children.Set(name, next)
		}
		if dir = next; dir.file != nil {
			return nil
		}
	}
	return dir
}

func (n *node) asDirectory(key string) *s3lab.Object {
	return &s3lab.Object{
		Key: key, ETag: emptyMD5, Size: directorySize, ModTime: n.made, Header: http.Header{"Content-Type": {directoryType}},
	}
}

func (v *volume) Get(key string) *s3lab.Object {
	names, isDir := splitKey(key)
	switch n := v.find(names); {
	case n == nil || isDir != (n.file == nil):
		return nil
	case isDir:
		return n.asDirectory(key)
	default:
		return n.file
	}
}

// Prepare makes the key's parents, which stay even if the body never arrives.
func (v *volume) Prepare(key string) {
	if names, _ := splitKey(key); len(names) > 0 {
		v.makeDirs(names[:len(names)-1])
	}
}

func (v *volume) Put(o *s3lab.Object) (*s3lab.Object, *s3lab.Error) {
	names, isDir := splitKey(o.Key)
	if isDir || o.Header.Get("Content-Type") == directoryType {
		dir := v.makeDirs(names)
		if dir == nil {
			return nil, errModeConflict
		}
		return dir.asDirectory(o.Key), nil
	}
	last := len(names) - 1
	dir := v.makeDirs(names[:last])
	if dir == nil {
		return nil, errModeConflict
	}
	if old := dir.children.Get(names[last]); old != nil && old.file == nil {
		return nil, errModeConflict
	}
	file := *o
	file.Key, file.Header, file.ModTime = strings.Join(names, "/"), xattrs(o.Header), o.ModTime.Truncate(time.Second)
	dir.children.Set(names[last], &node{file: &file})
	return &file, nil
}

// xattrs returns the headers that CubeFS has a place for.
func xattrs(h http.Header) http.Header {
	kept := make(http.Header, len(h))
	for name, values := range h {
		switch name {
		case "Content-Encoding", "Content-Language", "X-Amz-Storage-Class", "X-Amz-Server-Side-Encryption":
		default:
			kept[name] = []string{asJSON(strings.Join(values, ","))}
		}
	}
	return kept
}

func (v *volume) Delete(key string) bool {
	names, isDir := splitKey(key)
	n := v.find(names)
	if n == nil || len(names) == 0 || isDir != (n.file == nil) || !n.children.Empty() {
		return false
	}
	last := len(names) - 1
	return v.find(names[:last]).children.Delete(names[last])
}

func (v *volume) All() iter.Seq[*s3lab.Object] {
	return func(yield func(*s3lab.Object) bool) { v.root.each(yield) }
}

func (n *node) each(yield func(*s3lab.Object) bool) bool {
	for _, child := range n.children.From("") {
		if !child.each(yield) {
			return false
		}
	}
	return n.file == nil || yield(n.file)
}
