package s3lab

import (
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"strconv"
	"strings"

	"objpipe/internal/fake/weather"
)

// get answers GET and HEAD.
func (c *Call) get() *Error {
	o := c.bucket.get(c.Key)
	if o == nil {
		return errNoKey
	}
	if class := o.storageClass(); c.Op == OpGet && (class == "GLACIER" || class == "DEEP_ARCHIVE") {
		return &Error{403, "InvalidObjectState"}
	}
	if !c.unchanged(o, "If-Match", "If-Unmodified-Since", true) {
		return errPrecondition
	}
	h := c.W.Header()
	h.Set("Etag", `"`+o.ETag+`"`)
	h.Set("Last-Modified", o.ModTime.Format(http.TimeFormat))
	if c.unchanged(o, "If-None-Match", "If-Modified-Since", false) {
		c.W.WriteHeader(http.StatusNotModified)
		return nil
	}
	part, err := c.wanted(o)
	if err != nil {
		return err
	}
	status, off, n := http.StatusOK, int64(0), o.Size
	if part != nil {
		status, off, n = http.StatusPartialContent, part.off, part.n
		h.Set("Content-Range", fmt.Sprintf("bytes %d-%d/%d", off, off+n-1, o.Size))
	}
	maps.Copy(h, o.Header)
	h.Set("Accept-Ranges", "bytes")
	if len(o.Tags) > 0 && !c.server.dialect.HidesTagCount {
		h.Set("X-Amz-Tagging-Count", strconv.Itoa(len(o.Tags)))
	}
	if c.Op == OpHead || n > o.Size {
		h.Set("Content-Length", strconv.FormatInt(n, 10))
		c.W.WriteHeader(status)
		return nil
	}
	c.server.Count(weather.BytesOut, n)
	c.SendObject(status, o.slice(off, n)...)
	return nil
}

// unchanged judges o by the request's ETag header or, failing that, its time
// header. With neither the answer is otherwise.
func (c *Call) unchanged(o *Object, etagHeader, timeHeader string, otherwise bool) bool {
	if etag := c.R.Header.Get(etagHeader); etag != "" {
		return o.matches(etag)
	}
	if text := c.R.Header.Get(timeHeader); text != "" {
		if since, err := http.ParseTime(text); err == nil {
			return o.ModTime.Unix() <= since.Unix()
		}
	}
	return otherwise
}

func (o *Object) matches(etags string) bool {
	for etag := range strings.SplitSeq(etags, ",") {
		if etag = strings.Trim(etag, `" `); etag == "*" || etag == o.ETag {
			return true
		}
	}
	return false
}

type span struct{ off, n int64 }

var rangePattern = regexp.MustCompile(`^bytes=(?:(\d+)-(\d*)|-(\d+))$`)

// wanted returns the bytes that Range or partNumber ask for, and nil for all.
func (c *Call) wanted(o *Object) (*span, *Error) {
	if c.Query.Has("partNumber") {
		return c.wantedPart(o)
	}
	spec := c.R.Header.Get("Range")
	if spec == "" {
		return nil, nil
	}
	m := rangePattern.FindStringSubmatch(spec)
	if m == nil {
		return nil, c.server.dialect.BadRange
	}
	if o.Size == 0 && spec == "bytes=0-0" && c.server.dialect.RangesEmptyObjects {
		return &span{0, 1}, nil
	}
	first, _ := strconv.ParseInt(m[1], 10, 64)
	last := o.Size - 1
	if n, err := strconv.ParseInt(m[2], 10, 64); err == nil {
		last = min(last, n)
	}
	if n, err := strconv.ParseInt(m[3], 10, 64); err == nil {
		first = max(0, o.Size-n)
	}
	if first > last {
		return nil, errRange
	}
	return &span{first, last - first + 1}, nil
}

func (c *Call) wantedPart(o *Object) (*span, *Error) {
	n, _ := strconv.Atoi(c.Query.Get("partNumber"))
	if n < 1 || n > len(o.parts) {
		return nil, &Error{416, "InvalidPartNumber"}
	}
	if o.multipart {
		c.W.Header().Set("X-Amz-Mp-Parts-Count", strconv.Itoa(len(o.parts)))
	}
	if o.Size == 0 {
		return nil, nil
	}
	part := &span{n: int64(len(o.parts[n-1].data))}
	for _, p := range o.parts[:n-1] {
		part.off += int64(len(p.data))
	}
	return part, nil
}
