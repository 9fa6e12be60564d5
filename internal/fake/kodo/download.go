package kodo

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"net/http"
	"net/url"
	"path"
	"strings"

	"objpipe/internal/fake/weather"
)

const downloadRoot = "/_io/"

// DownloadPath, behind the server's URL, stands for a bucket's download domain.
func DownloadPath(bucket string) string { return downloadRoot + bucket }

func (s *Server) download(c *call) {
	rest, isDomain := strings.CutPrefix(c.R.URL.Path, downloadRoot)
	if !isDomain {
		c.fail(http.StatusNotFound)
		return
	}
	if !s.signedDownload(c.R, s.Now()) {
		c.fail(http.StatusUnauthorized)
		return
	}
	bucket, key, _ := strings.Cut(rest, "/")
	if c.modes.IndexPages && strings.HasSuffix(key, "/") {
		key += "index.html"
	}
	o := s.throughCDN(c.modes.CDN, bucket, key)
	switch {
	case o == nil && strings.HasPrefix(key, "/"):
		c.W.Header().Set("Location", DownloadPath(bucket)+"/"+url.PathEscape(key[1:]))
		c.Send(http.StatusMovedPermanently)
	case o == nil:
		c.fail(http.StatusNotFound)
	case o.archived() && o.Restore != Thawed:
		c.reply(http.StatusForbidden, failure{"the object is frozen"})
	default:
		s.serve(c, o)
	}
}

// throughCDN returns the object as the download domain sees it.
func (s *Server) throughCDN(cdn CDN, bucket, key string) *Object {
	o, status := s.lookup(bucket, key)
	switch {
	case cdn == StaleCDN && status != statusNoBucket:
		s.mu.Lock()
		defer s.mu.Unlock()
		cached := s.ensure(bucket).cached
		if cached[key] == nil {
			cached[key] = o
		}
		return cached[key]
	case o == nil:
	case cdn == SlimmingCDN && strings.HasPrefix(o.MimeType, "image/"):
		slim := *o
		slim.Body = o.Body[:len(o.Body)*7/10]
		slim.Hash = Hash(slim.Body)
		return &slim
	case cdn == DamagingCDN && len(o.Body) > 0:
		damaged := *o
		damaged.Body = bytes.Clone(o.Body)
		damaged.Body[0] ^= 0xff
		return &damaged
	}
	return o
}

func (s *Server) serve(c *call, o *Object) {
	h := c.W.Header()
	h["Content-Type"] = []string{o.MimeType}
	h["Etag"] = []string{`"` + o.Hash + `"`}
	h["Last-Modified"] = []string{o.PutTime.UTC().Format(http.TimeFormat)}
	h["Accept-Ranges"] = []string{"bytes"}
	// These two are the server's defaults, and no part of the object.
	h["Cache-Control"] = []string{"public, max-age=31536000"}
	h["Content-Disposition"] = []string{`inline; filename="` + url.PathEscape(path.Base(o.Key)) + `"`}
	for name, value := range o.Meta {
		if header, ok := strings.CutPrefix(name, "!"); ok {
			h.Set(header, value)
		} else {
			h.Set("X-Qn-Meta-"+name, value)
		}
	}

	status, body := http.StatusOK, o.Body
	switch asked := c.R.Header.Get("Range"); {
	case strings.Contains(c.R.Header.Get("Accept-Encoding"), "gzip") && strings.HasPrefix(o.MimeType, "text/"):
		h.Set("Etag", `"`+o.Hash+`.gz"`)
		h.Set("Content-Encoding", "gzip")
		body = compress(body)
	case asked != "" && c.modes.CDN != RangelessCDN:
		var first, last int
		if _, err := fmt.Sscanf(asked, "bytes=%d-%d", &first, &last); err != nil || first < 0 || first > last || first >= len(body) {
			c.reply(http.StatusRequestedRangeNotSatisfiable, failure{"invalid range"})
			return
		}
		last = min(last, len(body)-1)
		h.Set("Content-Range", fmt.Sprintf("bytes %d-%d/%d", first, last, len(body)))
		status, body = http.StatusPartialContent, body[first:last+1]
	}
	s.Count(weather.BytesOut, int64(len(body)))
	c.SendObject(status, body)
}

func compress(data []byte) []byte {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	_, _ = w.Write(data) // a Buffer takes everything
	_ = w.Close()
	return out.Bytes()
}
