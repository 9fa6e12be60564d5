package torture

import (
	"crypto/md5"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"

	"objpipe/internal/fake/s3lab"
)

// attrs is one of each kind of thing that an object carries besides its bytes.
type attrs struct{ contentType, cacheControl, note, tag string }

func (a attrs) header() http.Header {
	h := http.Header{"Content-Type": {a.contentType}, "X-Amz-Meta-Note": {a.note}}
	if a.cacheControl != "" {
		h.Set("Cache-Control", a.cacheControl)
	}
	if a.tag != "" {
		h.Set("X-Amz-Tagging", "t="+a.tag)
	}
	return h
}

// A state is what a key holds. The zero value is nothing.
type state struct {
	sum [md5.Size]byte
	attrs
}

var absent state

func (s state) String() string {
	if s == absent {
		return "nothing"
	}
	return fmt.Sprintf("%.4x %v", s.sum, s.attrs)
}

func stateOf(o *s3lab.Object) state {
	if o == nil {
		return absent
	}
	return state{o.MD5(), attrsIn(o.Header, o.Tags["t"])}
}

func attrsIn(h http.Header, tag string) attrs {
	return attrs{h.Get("Content-Type"), h.Get("Cache-Control"), h.Get("X-Amz-Meta-Note"), tag}
}

// A version is one write of a key.
type version struct {
	state
	body []byte
	// part is the size of its parts, or 0 for an upload in one piece.
	part int
	// opaque means that the source has no checksum for it.
	opaque bool
}

// A record is all that the model knows of one key.
type record struct {
	// source is the current version, nil while there is none; history has every one.
	source  *version
	history []state
	// theirs is what somebody else last did to the key at the destination, if anything.
	theirs *state
	// open means that the application is changing the key at this moment.
	open bool
	// hot means that the key has changed since the migration began.
	hot bool
	// unreported means that no event is owed for its state: only a last pass must mend it.
	unreported bool
	// damaging counts the uploads under way that the destination itself is damaging.
	damaging int
	// story tells what happened to the key, for a failure's message.
	story []string
}

func (r *record) atSource() state {
	if r.source == nil {
		return absent
	}
	return r.source.state
}

// want is what the destination should come to hold.
func (r *record) want() state {
	if r.theirs != nil {
		return *r.theirs
	}
	return r.atSource()
}

func (r *record) tell(format string, args ...any) {
	r.story = append(r.story, stamp()+fmt.Sprintf(format, args...))
}

// A model is what the buckets should hold. It uses none of objpipe's code.
type model struct {
	mu       sync.Mutex
	records  map[string]*record
	breaches []string
}

// with runs f on a key's record, under the lock.
func (m *model) with(key string, f func(*record)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.records[key] == nil {
		m.records[key] = &record{}
	}
	f(m.records[key])
}

func (m *model) get(key string) (r record) {
	m.with(key, func(found *record) { r = *found })
	return r
}

func (m *model) keys() []string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Sorted(maps.Keys(m.records))
}

// breach notes a broken promise. Servers call it too, so it cannot fail the test itself.
func (m *model) breach(promise int, key, format string, args ...any) {
	m.mu.Lock()
	defer m.mu.Unlock()
	text := fmt.Sprintf("promise %d is broken: %q: ", promise, key) + fmt.Sprintf(format, args...)
	if r := m.records[key]; r != nil {
		text += "\n\t" + strings.Join(r.story[max(0, len(r.story)-16):], "\n\t")
	}
	m.breaches = append(m.breaches, text)
}

func (m *model) broken() []string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Clone(m.breaches)
}

// committed judges each change at the destination as it happens.
func (m *model) committed(c s3lab.Change) {
	got := stateOf(c.Object)
	m.with(c.Key, func(r *record) { r.tell("the destination gets %v", got) })
	r := m.get(c.Key)
	byObjpipe := c.Object != nil && c.Object.Header.Get("X-Amz-Meta-Objpipe") != ""
	switch {
	case r.open && !byObjpipe, r.theirs != nil && got == *r.theirs:
	case r.theirs != nil && *r.theirs == absent:
		m.breach(4, c.Key, "revived after the application deleted it")
	case r.theirs != nil:
		m.breach(5, c.Key, "somebody else's object was replaced by %v", got)
	// S3 gives tags in a request of their own, so for a moment a copy can have a
	// neighbouring version's. wantEqual allows no such thing.
	case got == absent, r.damaging > 0, slices.ContainsFunc(r.history, func(s state) bool { s.tag = got.tag; return s == got }):
	case slices.ContainsFunc(r.history, func(s state) bool { return s.sum == got.sum }):
		m.breach(1, c.Key, "written with attributes that these bytes never had: %v", got)
	default:
		m.breach(6, c.Key, "written with bytes that the source never held: %v", got)
	}
}
