package kodo

import (
	"cmp"
	"math/rand/v2"
	"net/http"
	"strconv"
	"strings"

	"github.com/segmentio/encoding/json"

	"objpipe/internal/fake/weather"
)

const maxPage = 1000

// A marker's C is 0 in Kodo's samples. Where a mode must tell the server's own
// markers from built ones, it issues them with 1.
type marker struct {
	C int    `json:"c"`
	K string `json:"k"`
}

// start returns the index at which a marker resumes, and whether it is accepted.
func (b *bucket) start(text string, mode Markers) (int, bool) {
	if text == "" {
		return 0, true
	}
	var m marker
	if raw, err := b64.DecodeString(text); err != nil || json.Unmarshal(raw, &m) != nil {
		return 0, false
	}
	at, exists := b.find(m.K)
	if m.C == 0 {
		switch {
		case mode == MarkersRefused, mode == MarkersRealOnly && !exists:
			return 0, false
		case mode == MarkersIgnored:
			return 0, true
		case mode == MarkersInclusive:
			return at, true
		case mode == MarkersSkip:
			return min(at+1, len(b.objects)), true
		}
	}
	if exists {
		at++
	}
	return at, true
}

func (s *Server) list(c *call) {
	limit, err := strconv.Atoi(cmp.Or(c.form.Get("limit"), "1000"))
	if err != nil || limit < 1 || limit > maxPage || c.form.Get("delimiter") != "" {
		c.fail(http.StatusBadRequest)
		return
	}
	if c.Fault == weather.Short {
		limit = min(limit, weather.ShortPage)
	}
	page, more, status := s.page(c, limit)
	if status != 0 {
		c.fail(status)
		return
	}
	if c.Fault == weather.Short && c.form.Get("marker") == "" && rand.N(2) == 0 {
		// A page may be empty and still have a marker.
		c.send(http.StatusOK, []byte(`{"marker":"`+b64.EncodeToString([]byte(`{"c":1,"k":""}`))+`"}`))
		return
	}

	body := append(make([]byte, 0, 256*len(page)+64), '{')
	if more {
		next := marker{K: page[len(page)-1].Key}
		if c.modes.Markers != "" {
			next.C = 1
		}
		raw, _ := json.Marshal(next) // a string and a number always encode
		body = append(b64.AppendEncode(append(body, `"marker":"`...), raw), `",`...)
	}
	body = append(body, `"items":[`...)
	for i, o := range page {
		if i > 0 {
			body = append(body, ',')
		}
		body = json.AppendEscape(append(body, `{"key":`...), o.Key, json.EscapeHTML)
		body = append(o.appendFields(append(body, ','), c.modes.NoLastModify != OpList), '}')
	}
	c.send(http.StatusOK, append(body, "]}"...))
}

func (s *Server) page(c *call, limit int) (page []*Object, more bool, status int) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	b := s.buckets[c.form.Get("bucket")]
	if b == nil {
		return nil, false, statusNoBucket
	}
	at, ok := b.start(c.form.Get("marker"), c.modes.Markers)
	if !ok {
		return nil, false, statusBadMarker
	}
	prefix := c.form.Get("prefix")
	first, _ := b.find(prefix)
	for _, o := range b.objects[max(at, first):] {
		if !strings.HasPrefix(o.Key, prefix) {
			break
		}
		if len(page) == limit {
			return page, true, 0
		}
		page = append(page, o)
	}
	return page, false, 0
}
