package s3lab

import (
	"maps"
	"strings"
)

// A Diff counts how a copy departs from its source.
type Diff struct {
	Same    int `json:"same"`
	Missing int `json:"missing"`
	Content int `json:"content"`
	Headers int `json:"headers"`
	Extra   int `json:"extra"`
}

// Clean reports whether nothing differs.
func (d Diff) Clean() bool { return d == Diff{Same: d.Same} }

// Diff compares two buckets of this server.
func (s *Server) Diff(src, dst string) Diff { return Compare(s.List(src), s.List(dst)) }

// Compare is Diff for the Lists of any two servers. Headers that only the copy
// has are no difference, and nor is the spacing of Cache-Control.
func Compare(src, dst []*Object) (d Diff) {
	copies := make(map[string]*Object, len(dst))
	for _, o := range dst {
		copies[o.Key] = o
	}
	for _, o := range src {
		switch copied := copies[o.Key]; {
		case copied == nil:
			d.Missing++
		case copied.MD5() != o.MD5():
			d.Content++
		case !copied.covers(o):
			d.Headers++
		default:
			d.Same++
		}
	}
	d.Extra = len(dst) - (len(src) - d.Missing)
	return d
}

func (o *Object) covers(original *Object) bool {
	for name := range original.Header {
		want, got := original.Header.Get(name), o.Header.Get(name)
		switch name {
		case "X-Amz-Storage-Class", "X-Amz-Server-Side-Encryption": // each store's own choice
			continue
		case "Cache-Control":
			want, got = strings.ReplaceAll(want, " ", ""), strings.ReplaceAll(got, " ", "")
		}
		if want != got {
			return false
		}
	}
	return maps.Equal(o.Tags, original.Tags)
}
