package s3lab

import (
	"crypto/rand"
	"encoding/xml"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"
)

type upload struct {
	bucket  string
	object  *Object // without content
	started time.Time
	parts   sync.Map // part number to *blob
}

// OpenUploads counts the multipart uploads that were neither completed nor aborted.
func (s *Server) OpenUploads() (n int) {
	for range s.uploads.Range {
		n++
	}
	return n
}

func (c *Call) multipart() *Error {
	s := c.server
	if c.Query.Has("uploads") && c.R.Method == http.MethodGet {
		return c.listUploads()
	}
	if c.Query.Has("uploads") {
		id := rand.Text()
		s.uploads.Store(id, &upload{bucket: c.Bucket, object: s.describe(c.Key, c.R.Header), started: s.Now()})
		return c.xml("<InitiateMultipartUploadResult>%s<UploadId>%s</UploadId></InitiateMultipartUploadResult>", c.names(), id)
	}
	id := c.Query.Get("uploadId")
	found, _ := s.uploads.Load(id)
	u, ok := found.(*upload)
	if !ok || u.bucket != c.Bucket || u.object.Key != c.Key {
		return &Error{404, "NoSuchUpload"}
	}
	switch {
	case c.R.Method == http.MethodPut && c.R.Header.Get(copySourceHeader) == "":
		return c.putPart(u)
	case c.R.Method == http.MethodPost:
		return c.complete(id, u)
	case c.R.Method == http.MethodDelete:
		s.uploads.Delete(id)
		c.W.WriteHeader(http.StatusNoContent)
		return nil
	}
	return errNotImplemented
}

// names spells the bucket and key as AWS does in multipart replies: a control
// character becomes a reference that XML 1.0 forbids.
func (c *Call) names() string {
	var key strings.Builder
	for _, r := range c.Key {
		if r < ' ' {
			fmt.Fprintf(&key, "&#x%X;", r)
		} else {
			key.WriteString(escapeXML(string(r)))
		}
	}
	return "<Bucket>" + escapeXML(c.Bucket) + "</Bucket><Key>" + key.String() + "</Key>"
}

func (c *Call) listUploads() *Error {
	var list strings.Builder
	for id, found := range c.server.uploads.Range {
		if u := found.(*upload); u.bucket == c.Bucket && strings.HasPrefix(u.object.Key, c.Query.Get("prefix")) {
			fmt.Fprintf(&list, "<Upload><Key>%s</Key><UploadId>%s</UploadId><Initiated>%s</Initiated></Upload>",
				escapeXML(u.object.Key), id, u.started.Format(xmlTime))
		}
	}
	return c.xml("<ListMultipartUploadsResult>%s<IsTruncated>false</IsTruncated></ListMultipartUploadsResult>", list.String())
}

func (c *Call) putPart(u *upload) *Error {
	n, _ := strconv.Atoi(c.Query.Get("partNumber"))
	if n < 1 || n > 10_000 {
		return errArgument
	}
	return c.receive(func(part *blob) (string, *Error) {
		u.parts.Store(n, part)
		if c.LosesReply() {
			c.HangUp()
		}
		return part.etag, nil
	})
}

func (c *Call) complete(id string, u *upload) *Error {
	var request struct {
		Part []struct {
			PartNumber int
			ETag       string
		}
	}
	if xml.NewDecoder(c.R.Body).Decode(&request) != nil || len(request.Part) == 0 {
		return errXML
	}
	var parts []*blob
	for i, p := range request.Part {
		found, _ := u.parts.Load(p.PartNumber)
		part, ok := found.(*blob)
		switch {
		case i > 0 && p.PartNumber <= request.Part[i-1].PartNumber:
			return &Error{400, "InvalidPartOrder"}
		case !ok || part.etag != strings.Trim(p.ETag, `"`):
			return &Error{400, "InvalidPart"}
		case len(part.data) < c.server.dialect.MinPart && i < len(request.Part)-1:
			return &Error{400, "EntityTooSmall"}
		}
		parts = append(parts, part)
	}
	o, err := c.server.change(c.bucket, c.Key, c.server.withParts(*u.object, parts), c.writeCondition())
	if err != nil {
		return err
	}
	c.server.uploads.Delete(id)
	if c.LosesReply() {
		c.HangUp()
	}
	return c.xml("<CompleteMultipartUploadResult>%s<ETag>&quot;%s&quot;</ETag></CompleteMultipartUploadResult>", c.names(), o.ETag)
}
