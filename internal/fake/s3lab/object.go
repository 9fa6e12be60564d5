package s3lab

import (
	"bytes"
	"crypto/md5"
	"encoding/hex"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"
)

// A blob is immutable content, shared by every object that holds the same bytes.
type blob struct {
	data []byte
	sum  [md5.Size]byte
	etag string
}

// intern returns the blob with data's content. It does not keep data.
func (s *Server) intern(data []byte) *blob {
	sum := md5.Sum(data)
	b, ok := s.blobs.Load(sum)
	if !ok {
		b, _ = s.blobs.LoadOrStore(sum, &blob{bytes.Clone(data), sum, hex.EncodeToString(sum[:])})
	}
	return b.(*blob)
}

// An Object is not modified once it is in a bucket; see Server.Edit.
type Object struct {
	Key     string
	ETag    string // without quotes
	Size    int64
	ModTime time.Time
	// Header holds the content headers, X-Amz-Meta-*, and the storage class and
	// encryption headers, as they were sent.
	Header http.Header
	Tags   map[string]string
	ACL    string

	parts     []*blob
	multipart bool
}

// Bytes returns a copy of the content.
func (o *Object) Bytes() []byte { return bytes.Join(o.slice(0, o.Size), nil) }

// slice returns n bytes of the content from off, without copying them.
func (o *Object) slice(off, n int64) (chunks [][]byte) {
	for _, p := range o.parts {
		size := int64(len(p.data))
		if off < size && n > 0 {
			take := min(size-off, n)
			chunks = append(chunks, p.data[off:off+take])
			n -= take
		}
		off = max(0, off-size)
	}
	return chunks
}

// MD5 returns the content's digest, however it was uploaded.
func (o *Object) MD5() (sum [md5.Size]byte) {
	if len(o.parts) == 1 {
		return o.parts[0].sum
	}
	h := md5.New()
	for _, p := range o.parts {
		h.Write(p.data)
	}
	h.Sum(sum[:0])
	return sum
}

func (o *Object) storageClass() string {
	if class := o.Header["X-Amz-Storage-Class"]; len(class) > 0 {
		return class[0]
	}
	return "STANDARD"
}

var keptHeaders = []string{
	"Content-Type", "Content-Disposition", "Content-Encoding", "Content-Language", "Cache-Control", "Expires",
	"X-Amz-Storage-Class", "X-Amz-Server-Side-Encryption",
}

// describe starts an object with what S3 keeps of a request's headers.
func (s *Server) describe(key string, from http.Header) *Object {
	o := &Object{Key: key, Header: http.Header{}}
	for name, values := range from {
		switch name = http.CanonicalHeaderKey(name); {
		case strings.HasPrefix(name, "X-Amz-Meta-"), slices.Contains(keptHeaders, name):
			o.Header[name] = values
		case name == "X-Amz-Acl":
			o.ACL = values[0]
		case name == "X-Amz-Tagging":
			tags, _ := url.ParseQuery(values[0])
			o.Tags = map[string]string{}
			for tag := range tags {
				o.Tags[tag] = tags.Get(tag)
			}
		}
	}
	if codings, ok := strings.CutPrefix(o.Header.Get("Content-Encoding"), "aws-chunked"); ok {
		o.Header.Del("Content-Encoding")
		if codings = strings.TrimLeft(codings, ", "); codings != "" {
			o.Header.Set("Content-Encoding", codings)
		}
	}
	if o.Header.Get("Content-Type") == "" {
		o.Header.Set("Content-Type", s.dialect.DefaultType)
	}
	return o
}

// withBody returns o as written now, in one piece.
func (s *Server) withBody(o Object, body *blob) *Object {
	o.ETag, o.Size, o.ModTime = body.etag, int64(len(body.data)), s.Now()
	o.parts, o.multipart = []*blob{body}, false
	return &o
}

// withParts returns o as written now, in parts.
func (s *Server) withParts(o Object, parts []*blob) *Object {
	sums := make([][md5.Size]byte, len(parts))
	for i, p := range parts {
		sums[i] = p.sum
		o.Size += int64(len(p.data))
	}
	o.ETag, o.ModTime = s.dialect.PartsETag(sums), s.Now()
	o.parts, o.multipart = parts, true
	return &o
}
