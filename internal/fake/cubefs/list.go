package cubefs

import (
	"cmp"
	"math"
	"slices"
	"strings"

	"objpipe/internal/fake/s3lab"
)

// List walks depth first, and loses keys for the real server's two reasons:
// only the top directory is read past Limit+1 entries, and the marker is
// compared in byte order, which is not the order of the walk.
func (v *volume) List(q s3lab.ListQuery) (s3lab.Page, *s3lab.Error) {
	marker := cmp.Or(q.Token, q.StartAfter, q.Marker)
	if marker != "" && !strings.HasPrefix(marker, q.Prefix) {
		return s3lab.Page{}, refusal(400, "InvalidArgument")
	}
	names := strings.Split(q.Prefix, "/")
	top, stem := v.find(names[:len(names)-1]), names[len(names)-1]
	if top == nil {
		return s3lab.Page{}, nil
	}
	w := walk{query: q, seen: map[string]bool{}}
	w.directory(top, strings.TrimSuffix(q.Prefix, stem), marker, stem, math.MaxInt)

	page := w.page
	slices.Sort(page.Prefixes)
	if n := len(page.Objects); page.Truncated && n > 0 {
		page.NextMarker = page.Objects[n-1].Key // even if many prefixes came after it
	}
	page.NextToken = page.NextMarker
	return page, nil
}

type walk struct {
	query s3lab.ListQuery
	page  s3lab.Page
	seen  map[string]bool // the page's prefixes
}

// directory visits at most budget entries whose names start with stem. marker
// is empty or lies under path.
func (w *walk) directory(dir *node, path, marker, stem string, budget int) {
	first, _, _ := strings.Cut(strings.TrimPrefix(marker, path), "/")
	for name, child := range dir.children.From(max(first, stem)) {
		if budget--; budget < 0 || w.page.Truncated || !strings.HasPrefix(name, stem) {
			return
		}
		if child.file != nil {
			w.file(child.file, marker)
			continue
		}
		if sub := path + name + "/"; strings.HasPrefix(marker, sub) {
			w.directory(child, sub, marker, "", w.query.Limit+1)
		} else if !w.rolledUp(sub) {
			w.directory(child, sub, "", "", w.query.Limit+1)
		}
	}
}

func (w *walk) file(o *s3lab.Object, marker string) {
	if o.Key >= marker && !w.rolledUp(o.Key) && o.Key != marker && w.hasRoomFor(o.Key) {
		w.page.Objects = append(w.page.Objects, o)
	}
}

// rolledUp reports whether the path falls under a common prefix, and lists that.
func (w *walk) rolledUp(path string) bool {
	q := w.query
	i := strings.Index(path[len(q.Prefix):], q.Delimiter)
	if q.Delimiter == "" || i < 0 {
		return false
	}
	if prefix := path[:len(q.Prefix)+i+len(q.Delimiter)]; !w.seen[prefix] && w.hasRoomFor(prefix) {
		w.seen[prefix], w.page.Prefixes = true, append(w.page.Prefixes, prefix)
	}
	return true
}

// hasRoomFor ends the page at entry if it is full.
func (w *walk) hasRoomFor(entry string) bool {
	if len(w.page.Objects)+len(w.page.Prefixes) >= w.query.Limit {
		w.page.Truncated, w.page.NextMarker = true, entry
	}
	return !w.page.Truncated
}
