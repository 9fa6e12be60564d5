package store

import (
	"maps"
	"net/http"
	"slices"
	"strings"
)

// A Header is one of the standard headers that travel with an object.
type Header int

// The standard headers, which index Attrs.Headers.
const (
	ContentType Header = iota
	ContentDisposition
	ContentEncoding
	ContentLanguage
	CacheControl
	Expires
	headerCount
)

// HeaderNames holds each Header's canonical HTTP name.
var HeaderNames = [headerCount]string{
	"Content-Type", "Content-Disposition", "Content-Encoding", "Content-Language", "Cache-Control", "Expires",
}

// ProvenanceName is the user metadata in which a copy records where it came from.
const ProvenanceName = "objpipe"

// Attrs is all that an object carries besides its bytes. Values are plain text,
// with any wire encoding undone.
type Attrs struct {
	Headers [headerCount]string
	// Meta is user metadata, by lower-case name without a provider's prefix.
	Meta map[string]string
	Tags map[string]string
}

// A Mismatch is one attribute in which a copy departs from its original.
type Mismatch struct {
	Name, Original, Copy string
}

// Diff lists the attributes in which copied departs from a. Provenance, other
// spellings of one meaning, and a store's default Content-Type do not count.
func (a Attrs) Diff(copied Attrs) []Mismatch {
	var found []Mismatch
	for i, want := range a.Headers {
		h, got := Header(i), copied.Headers[i]
		if want != got && meaning(h, want) != meaning(h, got) && (h != ContentType || want != "") {
			found = append(found, Mismatch{HeaderNames[h], want, got})
		}
	}
	found = append(found, diffMap("meta:", a.Meta, copied.Meta)...)
	found = slices.DeleteFunc(found, func(m Mismatch) bool { return m.Name == "meta:"+ProvenanceName })
	return append(found, diffMap("tag:", a.Tags, copied.Tags)...)
}

func diffMap(label string, want, got map[string]string) []Mismatch {
	names := slices.AppendSeq(slices.Collect(maps.Keys(want)), maps.Keys(got))
	slices.Sort(names)
	var found []Mismatch
	for _, name := range slices.Compact(names) {
		if want[name] != got[name] {
			found = append(found, Mismatch{label + name, want[name], got[name]})
		}
	}
	return found
}

// meaning reduces a header's value to one spelling.
func meaning(h Header, value string) string {
	switch h {
	case CacheControl, ContentEncoding, ContentLanguage:
		items := strings.Split(strings.ToLower(value), ",")
		for i := range items {
			items[i] = strings.TrimSpace(items[i])
		}
		return strings.Join(slices.DeleteFunc(items, func(s string) bool { return s == "" }), ",")
	case Expires:
		if t, err := http.ParseTime(value); err == nil {
			return t.UTC().Format(http.TimeFormat)
		}
	}
	return value
}
