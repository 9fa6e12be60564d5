package kodo

import (
	"maps"
	"net/http"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/segmentio/encoding/json"

	"objpipe/internal/fake/weather"
)

const (
	maxBatch = 1000
	maxKey   = 750
)

// appendFields writes the JSON fields that listing and stat share. As in Kodo, a zero may be left out.
func (o *Object) appendFields(out []byte, lastModify bool) []byte {
	number := func(name string, n int64) {
		if n != 0 {
			out = strconv.AppendInt(append(out, name...), n, 10)
		}
	}
	out = json.AppendEscape(append(out, `"hash":`...), o.Hash, 0)
	out = json.AppendEscape(append(out, `,"mimeType":`...), o.MimeType, 0)
	if o.MD5 != "" {
		out = json.AppendEscape(append(out, `,"md5":`...), o.MD5, 0)
	}
	number(`,"fsize":`, int64(len(o.Body)))
	number(`,"putTime":`, o.PutTime.UnixNano()/100)
	number(`,"type":`, int64(o.Class))
	if lastModify {
		number(`,"lastModify":`, o.LastModify.UnixNano()/100)
	}
	if o.Disabled {
		number(`,"status":`, 1)
	}
	return out
}

func (o *Object) appendStat(out []byte, modes Modes, needParts bool) []byte {
	out = o.appendFields(append(out, '{'), modes.NoLastModify != OpStat)
	if o.Restore != Frozen {
		out = strconv.AppendInt(append(out, `,"restoreStatus":`...), int64(o.Restore), 10)
	}
	meta := o.Meta
	if modes.HideHeaders {
		meta = maps.Clone(meta)
		maps.DeleteFunc(meta, func(name, _ string) bool { return strings.HasPrefix(name, "!") })
	}
	// Strings and numbers always encode.
	if len(meta) > 0 {
		out, _ = json.Append(append(out, `,"x-qn-meta":`...), meta, 0)
	}
	if needParts && !modes.NoParts && len(o.Parts) > 0 {
		out, _ = json.Append(append(out, `,"parts":`...), o.Parts, 0)
	}
	return append(out, '}')
}

func decodeEntry(entry string) (bucket, key string, ok bool) {
	raw, err := b64.DecodeString(entry)
	bucket, key, _ = strings.Cut(string(raw), ":")
	return bucket, key, err == nil && utf8.Valid(raw) && len(key) <= maxKey
}

// statOp returns the object that /stat/ENTRY names, or else a status.
func (s *Server) statOp(op string) (*Object, int) {
	entry, isStat := strings.CutPrefix(op, "/stat/")
	bucket, key, ok := decodeEntry(entry)
	if !isStat || !ok {
		return nil, http.StatusBadRequest
	}
	return s.lookup(bucket, key)
}

func (s *Server) stat(c *call) {
	o, status := s.statOp(c.R.URL.Path)
	if o == nil {
		c.fail(status)
		return
	}
	c.send(http.StatusOK, o.appendStat(nil, c.modes, c.form.Get("needparts") == "true"))
}

func (s *Server) batch(c *call) {
	ops := c.form["op"]
	if c.R.Method != http.MethodPost || len(ops) == 0 || len(ops) > maxBatch {
		c.fail(http.StatusBadRequest)
		return
	}
	overall, body := http.StatusOK, append(make([]byte, 0, 320*len(ops)), '[')
	for i, op := range ops {
		o, status := s.statOp(op)
		if c.Fault == weather.Short && i%2 == 0 { // operations can fail one by one
			o, status = nil, statusThrottled
		}
		if o == nil {
			overall = statusPartly
			body = append(body, `{"code":`+strconv.Itoa(status)+`,"data":{"error":"`+messages[status]+`"}},`...)
			continue
		}
		body = append(o.appendStat(append(body, `{"code":200,"data":`...), c.modes, false), "},"...)
	}
	body[len(body)-1] = ']'
	c.send(overall, body)
}

// restore starts a thaw, which lasts until FinishThaws.
func (s *Server) restore(c *call) {
	entry, days, _ := strings.Cut(strings.TrimPrefix(c.R.URL.Path, "/restoreAr/"), "/freezeAfterDays/")
	name, key, ok := decodeEntry(entry)
	if n, _ := strconv.Atoi(days); !ok || n < 1 || n > 7 || c.R.Method != http.MethodPost {
		c.fail(http.StatusBadRequest)
		return
	}
	var started bool
	found := s.with(name, key, func(b *bucket, o *Object) {
		if started = o.archived() && o.Restore == Frozen; started {
			o.Restore = Thawing
			b.put(o)
		}
	})
	switch {
	case !found:
		c.fail(statusNoEntry)
	case !started:
		c.reply(http.StatusBadRequest, failure{"archive already restored"})
	default:
		c.send(http.StatusOK, nil)
	}
}
