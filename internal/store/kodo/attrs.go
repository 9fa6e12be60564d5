package kodo

import (
	"maps"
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
