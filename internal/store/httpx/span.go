package httpx

import (
	"fmt"
	"net/http"

	"objpipe/internal/store"
)

// A Span is Len bytes, from offset Off, of an object of Size bytes.
type Span struct {
	Off, Len, Size int64
}

func (s Span) whole() bool { return s.Off == 0 && s.Len == s.Size }

func (s Span) bounds() string { return fmt.Sprintf("%d-%d", s.Off, s.Off+s.Len-1) }

// Ask sets a request's Range, unless the span is the whole object.
func (s Span) Ask(h http.Header) {
	if !s.whole() {
		h.Set("Range", "bytes="+s.bounds())
	}
}

// Check fails unless a successful reply claims to hold the span. The class is
// Checksum if it holds part or all of an object of another size.
func (s Span) Check(resp *http.Response) error {
	switch held := resp.Header.Get("Content-Range"); {
	case !s.whole() && resp.StatusCode != http.StatusPartialContent && resp.ContentLength == s.Size:
		return store.Errorf(store.Rejected, "the whole object came where a range was asked for")
	case !s.whole() && held != fmt.Sprintf("bytes %s/%d", s.bounds(), s.Size):
		return store.Errorf(store.Checksum, "the reply's range is %.64q, not bytes %s of %d", held, s.bounds(), s.Size)
	case resp.ContentLength >= 0 && resp.ContentLength != s.Len:
		return store.Errorf(store.Checksum, "the reply has %d bytes, not %d", resp.ContentLength, s.Len)
	}
	return nil
}
