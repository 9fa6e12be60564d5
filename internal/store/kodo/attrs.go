package kodo

import (
	"maps"
	"mime"
	"net/http"
	"path"
	"regexp"
	"slices"
	"strings"

	"objpipe/internal/store"
)

// attrs maps Kodo's metadata to S3's. A name that starts with "!" sets a header.
func (r *statReply) attrs() store.Attrs {
	var a store.Attrs
	a.Headers[store.ContentType] = r.MimeType
	a.Headers[store.ContentDisposition] = r.ContentDisposition
	a.Headers[store.ContentEncoding] = r.ContentEncoding
	a.Headers[store.ContentLanguage] = r.ContentLanguage
	a.Headers[store.CacheControl] = r.CacheControl
	a.Headers[store.Expires] = r.Expires

	for _, spelled := range slices.Sorted(maps.Keys(r.Meta)) {
		value := r.Meta[spelled]
		name, isHeader := strings.CutPrefix(strings.TrimPrefix(strings.ToLower(spelled), "x-qn-meta-"), "!")
		at := slices.IndexFunc(store.HeaderNames[:], func(h string) bool { return strings.EqualFold(h, name) })
		if isHeader && at >= 0 {
			a.Headers[at] = value
			continue
		}
		// A header that S3 cannot set, such as Last-Modified, is kept as metadata.
		if a.Meta == nil {
			a.Meta = make(map[string]string, len(r.Meta))
		}
		if earlier, taken := a.Meta[name]; taken {
			value = earlier + "," + value // as HTTP joins a repeated field
		}
		a.Meta[name] = value
	}
	return a
}

var defaultCacheControl = regexp.MustCompile(`^public, max-age=\d+$`)

// withServedHeaders adds to obj the headers of its download that stat did not
// show and that no server adds by itself. Kodo does not document that stat shows all.
func (s *Store) withServedHeaders(obj *store.Info, served http.Header) *store.Info {
	headers := obj.Attrs.Headers
	for h, name := range store.HeaderNames {
		if value := served.Get(name); headers[h] == "" && value != "" && s.isOwn(store.Header(h), value, obj.Key) {
			headers[h] = value
		}
	}
	if headers == obj.Attrs.Headers {
		return obj
	}
	fuller := *obj
	fuller.Attrs.Headers = headers
	return &fuller
}

// isOwn reports whether a downloaded header must have been set on the object.
func (s *Store) isOwn(h store.Header, value, key string) bool {
	switch h {
	case store.ContentEncoding:
		return value != "identity"
	case store.ContentLanguage:
		return true
	case store.ContentDisposition:
		if strings.HasPrefix(value, "inline") {
			return false
		}
		_, params, _ := mime.ParseMediaType(value)
		return params["filename"] != path.Base(key)
	case store.CacheControl, store.Expires:
		return s.fromOrigin && !defaultCacheControl.MatchString(value) // a CDN sets its own
	default:
		return false
	}
}
