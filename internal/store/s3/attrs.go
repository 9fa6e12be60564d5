package s3

import (
	"encoding/base64"
	"mime"
	"net/http"
	"net/url"
	"strings"
	"unicode/utf8"

	"objpipe/internal/store"
)

const (
	metaPrefix = "X-Amz-Meta-"
	// stashPrefix starts the user metadata that stands in for a header.
	stashPrefix   = store.ProvenanceName + "-"
	taggingHeader = "X-Amz-Tagging"
	stashedTags   = stashPrefix + "tagging"
	maxTags       = 10
	wayOutOfAttr  = "pass --stash-headers to keep it in user metadata, or change it at the source"
)

// Accepts implements store.Destination.
func (s *Store) Accepts(obj *store.Info) error {
	if err := s.refuseFlaws(s.flawsOf(obj.Key)); err != nil {
		return err
	}
	w := store.Write{Key: obj.Key, Size: obj.Size}
	if obj.Described {
		w.Attrs = obj.Attrs
	}
	return s.spell(w, func(string, string) {})
}

func (s *Store) isFolder(key string) bool {
	return s.dialect.bareFolders && strings.HasSuffix(key, "/")
}

// spell gives set the request headers that store w's attributes, or returns an
// Unsupported error.
func (s *Store) spell(w store.Write, set func(name, value string)) error {
	if s.isFolder(w.Key) {
		return refuseFilledFolder(w)
	}
	metaSize := 0
	setMeta := func(name, value string) error {
		metaSize += len(name) + len(value)
		spelled, err := s.spellMeta(name, value)
		if err == nil {
			set(metaPrefix+name, spelled)
		}
		return err
	}
	stash := func(header, name, value, whyNot string) error {
		if !s.options.StashHeaders {
			return store.Errorf(store.Unsupported, "cannot keep %s %.100q: %s; %s", header, value, whyNot, wayOutOfAttr)
		}
		return setMeta(name, value)
	}

	for name, value := range w.Attrs.Meta {
		if err := setMeta(name, value); err != nil {
			return err
		}
	}
	for i, value := range w.Attrs.Headers {
		if value == "" {
			continue
		}
		name, spelled, whyNot := store.HeaderNames[i], value, ""
		if !travels(value) {
			return store.Errorf(store.Unsupported, "cannot keep %s %.100q: a request would not carry it unchanged; change it at the source", name, value)
		}
		if s.dialect.respell != nil {
			spelled, whyNot = s.dialect.respell(store.Header(i), value, s.client.Now())
		}
		if whyNot != "" {
			if err := stash(name, stashPrefix+strings.ToLower(name), value, whyNot); err != nil {
				return err
			}
		} else if spelled != "" {
			set(name, spelled)
		}
	}
	if len(w.Attrs.Tags) > 0 {
		if tags, whyNot := s.spellTags(w.Attrs.Tags); whyNot == "" {
			set(taggingHeader, tags)
		} else if err := stash("the tags", stashedTags, tags, whyNot); err != nil {
			return err
		}
	}
	if limit := s.dialect.maxMeta; limit > 0 && metaSize > limit {
		return store.Errorf(store.Unsupported, "the user metadata takes %d bytes and the store holds %d; %s", metaSize, limit, wayOutOfMetadata)
	}
	return nil
}

func refuseFilledFolder(w store.Write) error {
	userMeta := len(w.Attrs.Meta)
	if _, ok := w.Attrs.Meta[store.ProvenanceName]; ok {
		userMeta--
	}
	if w.Size > 0 || userMeta > 0 || len(w.Attrs.Tags) > 0 {
		return store.Errorf(store.Unsupported, `the store makes a directory of a key that ends in "/", and would drop its bytes and metadata; %s`, wayOutOfKey)
	}
	return nil
}

func (s *Store) spellMeta(name, value string) (string, error) {
	if name == "" || strings.ContainsFunc(name, func(r rune) bool { return r <= ' ' || r > '~' || strings.ContainsRune(`"(),/:;<=>?@[\]{}`, r) }) {
		return "", store.Errorf(store.Unsupported, "cannot keep the metadata %.100q: no header can have that name; rename it at the source", name)
	}
	if s.dialect.mimeWords && utf8.ValidString(value) && (!isASCII(value) || !travels(value)) {
		return "=?UTF-8?B?" + base64.StdEncoding.EncodeToString([]byte(value)) + "?=", nil
	}
	if s.dialect.mimeWords && decodeWords(value) != value {
		return "", store.Errorf(store.Unsupported, "cannot keep x-amz-meta-%s %.100q: the store would decode it; to allow that, set %s=generic", name, value, s.loc.Variable("DIALECT"))
	}
	if !travels(value) {
		return "", store.Errorf(store.Unsupported, "cannot keep x-amz-meta-%s %.100q: a request would not carry it unchanged; change it at the source", name, value)
	}
	return value, nil
}

// decodeWords undoes RFC 2047, and leaves alone what is not that.
func decodeWords(value string) string {
	if plain, err := new(mime.WordDecoder).DecodeHeader(value); err == nil {
		return plain
	}
	return value
}

// travels reports whether value survives as a header. Stores that keep headers
// as JSON or as text replace bytes that are not UTF-8.
func travels(value string) bool {
	return utf8.ValidString(value) && len(strings.Trim(value, " \t")) == len(value) &&
		!strings.ContainsFunc(value, func(r rune) bool { return r < ' ' && r != '\t' || r == 0x7F })
}

func isASCII(text string) bool {
	return !strings.ContainsFunc(text, func(r rune) bool { return r >= utf8.RuneSelf })
}

func (s *Store) spellTags(tags map[string]string) (spelled, whyNot string) {
	values := url.Values{}
	for name, value := range tags {
		values.Set(name, value)
	}
	if s.noTags.Load() {
		whyNot = "the store has no tags"
	} else if len(tags) > maxTags {
		whyNot = "the store holds ten at most"
	}
	return strings.ReplaceAll(values.Encode(), "+", "%20"), whyNot
}

// readAttrs reads a reply's headers, and puts stashed ones back in their place.
func (s *Store) readAttrs(h http.Header) store.Attrs {
	var attrs store.Attrs
	for i, name := range store.HeaderNames {
		attrs.Headers[i] = strings.Join(h[name], ",")
	}
	for header, values := range h {
		name, ok := strings.CutPrefix(header, metaPrefix)
		if !ok {
			continue
		}
		name, value := strings.ToLower(name), strings.Join(values, ",")
		if s.dialect.mimeWords {
			value = decodeWords(value)
		}
		if !unstash(&attrs, name, value) {
			if attrs.Meta == nil {
				attrs.Meta = map[string]string{}
			}
			attrs.Meta[name] = value
		}
	}
	return attrs
}

func unstash(attrs *store.Attrs, name, value string) bool {
	header, ok := strings.CutPrefix(name, stashPrefix)
	if !ok {
		return false
	}
	for i, known := range store.HeaderNames {
		if strings.EqualFold(header, known) {
			attrs.Headers[i] = value
			return true
		}
	}
	tags, err := url.ParseQuery(value)
	if name != stashedTags || err != nil {
		return false
	}
	attrs.Tags = map[string]string{}
	for name := range tags {
		attrs.Tags[name] = tags.Get(name)
	}
	return true
}
