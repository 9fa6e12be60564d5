package s3lab

import (
	"encoding/hex"
	"iter"
	"slices"
	"sort"
	"strings"
)

const maxRun = 512

// flat keeps objects in byte order of their keys, as a list of short sorted runs.
type flat struct{ runs [][]*Object }

// seek locates the first object at or after key.
func (b *flat) seek(key string) (run, i int, found bool) {
	run = sort.Search(len(b.runs), func(r int) bool { return b.runs[r][len(b.runs[r])-1].Key >= key })
	if run == len(b.runs) {
		return run, 0, false
	}
	objects := b.runs[run]
	i = sort.Search(len(objects), func(i int) bool { return objects[i].Key >= key })
	return run, i, objects[i].Key == key
}

func (b *flat) Get(key string) *Object {
	if run, i, found := b.seek(key); found {
		return b.runs[run][i]
	}
	return nil
}

func (b *flat) Prepare(string) {}

func (b *flat) Put(o *Object) (*Object, *Error) {
	run, i, found := b.seek(o.Key)
	switch {
	case found:
		b.runs[run][i] = o
		return o, nil
	case len(b.runs) == 0:
		b.runs = [][]*Object{{o}}
		return o, nil
	case run == len(b.runs):
		run, i = run-1, len(b.runs[run-1])
	}
	objects := slices.Insert(b.runs[run], i, o)
	b.runs[run] = objects
	if half := len(objects) / 2; len(objects) > maxRun {
		b.runs = slices.Insert(b.runs, run+1, slices.Clone(objects[half:]))
		b.runs[run] = objects[:half]
	}
	return o, nil
}

func (b *flat) Delete(key string) bool {
	run, i, found := b.seek(key)
	if !found {
		return false
	}
	if b.runs[run] = slices.Delete(b.runs[run], i, i+1); len(b.runs[run]) == 0 {
		b.runs = slices.Delete(b.runs, run, run+1)
	}
	return true
}

func (b *flat) All() iter.Seq[*Object] { return b.from("") }

// from iterates over the objects at or after key.
func (b *flat) from(key string) iter.Seq[*Object] {
	return func(yield func(*Object) bool) {
		run, i, _ := b.seek(key)
		for ; run < len(b.runs); run, i = run+1, 0 {
			for _, o := range b.runs[run][i:] {
				if !yield(o) {
					return
				}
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
		for o := range b.from(next) {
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
