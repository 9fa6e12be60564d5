package s3lab

import (
	"encoding/hex"
	"iter"
	"strings"

	"objpipe/internal/fake/ordered"
)

// flat is the namespace in which every key stands for itself.
type flat struct{ ordered.Map[*Object] }

func (b *flat) Prepare(string) {}

func (b *flat) Put(o *Object) (*Object, *Error) {
	b.Set(o.Key, o)
	return o, nil
}

func (b *flat) All() iter.Seq[*Object] {
	return func(yield func(*Object) bool) {
		for _, o := range b.From("") {
			if !yield(o) {
				return
			}
		}
	}
}

// lowestKey returns the lowest key that the query may list.
func lowestKey(q ListQuery) (string, *Error) {
	if q.Token != "" {
		key, err := hex.DecodeString(q.Token)
		if err != nil {
			return "", errArgument
		}
		return string(key), nil
	}
	if q.Delimiter != "" && strings.HasSuffix(q.Marker, q.Delimiter) && q.Marker != q.Prefix {
		return max(q.Prefix, q.Marker+"\xff"), nil
	}
	return max(q.Prefix, max(q.StartAfter, q.Marker)+"\x00"), nil
}

func (b *flat) List(q ListQuery) (Page, *Error) {
	next, err := lowestKey(q)
	if err != nil {
		return Page{}, err
	}
	page := Page{Objects: make([]*Object, 0, q.Limit)}
	for again := true; again; {
		again = false
		for _, o := range b.From(next) {
			if !strings.HasPrefix(o.Key, q.Prefix) {
				break
			}
			if len(page.Objects)+len(page.Prefixes) == q.Limit {
				page.Truncated, page.NextToken = true, hex.EncodeToString([]byte(o.Key))
				break
			}
			if i := strings.Index(o.Key[len(q.Prefix):], q.Delimiter); q.Delimiter != "" && i >= 0 {
				page.NextMarker = o.Key[:len(q.Prefix)+i+len(q.Delimiter)]
				page.Prefixes, next, again = append(page.Prefixes, page.NextMarker), page.NextMarker+"\xff", true
				break
			}
			page.Objects, page.NextMarker = append(page.Objects, o), o.Key
		}
	}
	return page, nil
}
