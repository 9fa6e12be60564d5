package kodo

import (
	"context"
	"encoding/base64"
	"iter"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/segmentio/encoding/json"

	"objpipe/internal/store"
)

type listedItem struct {
	Key string `json:"key"`
	version
}

// Only an empty Marker ends a listing: a page may be short or empty.
type listPage struct {
	Marker string       `json:"marker"`
	Items  []listedItem `json:"items"`
}

func (s *Store) page(ctx context.Context, prefix, marker string, limit int) (*listPage, error) {
	query := url.Values{"bucket": {s.bucket}, "limit": {strconv.Itoa(limit)}}
	if prefix != "" {
		query.Set("prefix", prefix)
	}
	if marker != "" {
		query.Set("marker", marker)
	}
	page, err := call[listPage](ctx, s.api, "list", http.MethodGet, s.listURL+"/list?"+query.Encode())
	switch {
	case err != nil:
		return nil, err
	case len(page.Items) > store.PageSize:
		return nil, store.Errorf(store.Rejected, "list: a page holds %d keys, more than were asked for", len(page.Items))
	case marker != "" && page.Marker == marker:
		return nil, store.Errorf(store.Disorder, "list: Kodo answers a marker with the same marker, so the listing would never end")
	}
	return page, nil
}

// builtMarker makes a marker that resumes behind key, in Kodo's undocumented format.
func builtMarker(key string) string {
	// JSON holds only UTF-8. A shorter key starts earlier, which loses nothing.
	for i, r := range key {
		if r == '\uFFFD' && !strings.HasPrefix(key[i:], "\uFFFD") {
			key = key[:i]
			break
		}
	}
	quoted, _ := json.Marshal(key) // a string always encodes
	return base64.URLEncoding.EncodeToString([]byte(`{"c":0,"k":` + string(quoted) + `}`))
}

func markerRefused(err error) bool {
	return statusOf(err) == statusBadMarker || statusOf(err) == http.StatusBadRequest
}

// firstPage starts a listing at or before the first key above after.
func (s *Store) firstPage(ctx context.Context, prefix, after string) (*listPage, error) {
	if after > prefix && s.habits.markers != noKey {
		page, err := s.page(ctx, prefix, builtMarker(after), store.PageSize)
		if !markerRefused(err) {
			return page, err
		}
	}
	return s.page(ctx, prefix, "", store.PageSize)
}

// List starts at a built marker where those can be trusted. Elsewhere it follows
// Kodo's own markers from the start of the prefix, and drops the keys below the range.
func (s *Store) List(ctx context.Context, prefix string, r store.Range) iter.Seq2[[]store.Object, error] {
	return func(yield func([]store.Object, error) bool) {
		if r.Empty() || r.EndsBefore(prefix) || r.After > prefix && !strings.HasPrefix(r.After, prefix) {
			return
		}
		scan := scan{prefix: prefix, wanted: r, ignoreLastModify: s.habits.lastModify == onlyInListings}
		page, err := s.firstPage(ctx, prefix, r.After)
		for ; err == nil; page, err = s.page(ctx, prefix, page.Marker, store.PageSize) {
			var objects []store.Object
			if objects, err = scan.take(page.Items); err == nil && s.habits.lastModify == onlyInStat {
				objects, err = s.asStated(ctx, objects)
			}
			if err != nil {
				break
			}
			if !yield(objects, nil) || scan.done || page.Marker == "" {
				return
			}
		}
		yield(nil, err)
	}
}

// A scan picks the wanted keys from consecutive pages, and checks their order.
type scan struct {
	prefix           string
	wanted           store.Range
	ignoreLastModify bool

	last string
	done bool
}

func (c *scan) take(items []listedItem) ([]store.Object, error) {
	objects := make([]store.Object, 0, len(items))
	for _, item := range items {
		switch {
		case item.Key == "" && c.prefix == "" && c.wanted.After == "":
			return nil, store.Errorf(store.Unsupported, "list: the bucket has an object whose key is empty, which no destination can hold; rename or delete it in Kodo")
		case item.Key < c.last:
			return nil, store.Errorf(store.Disorder, "list: Kodo gave %q after %q, which is not byte order", item.Key, c.last)
		case item.Key == c.last: // a marker that includes its own key
			continue
		}
		c.last = item.Key
		c.done = c.wanted.EndsBefore(item.Key) || item.Key == c.wanted.Upto
		if c.wanted.Contains(item.Key) && strings.HasPrefix(item.Key, c.prefix) {
			if c.ignoreLastModify {
				item.LastModify = 0
			}
			objects = append(objects, item.object(item.Key))
		}
	}
	return objects, nil
}

// asStated replaces listed objects by what stat says of them.
func (s *Store) asStated(ctx context.Context, objects []store.Object) ([]store.Object, error) {
	keys := make([]string, len(objects))
	for i, o := range objects {
		keys[i] = o.Key
	}
	replies, err := s.statAll(ctx, keys)
	for i, reply := range replies {
		if reply != nil {
			objects[i] = reply.object(keys[i])
		}
	}
	return objects, err
}
