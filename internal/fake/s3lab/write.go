package s3lab

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"encoding/xml"
	"io"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"

	"objpipe/internal/fake/weather"
)

const copySourceHeader = "X-Amz-Copy-Source"

var buffers = sync.Pool{New: func() any { return new(bytes.Buffer) }}

func (c *Call) put() *Error {
	c.bucket.mu.Lock()
	c.bucket.index.Prepare(c.Key)
	c.bucket.mu.Unlock()
	return c.receive(func(body *blob) (string, *Error) {
		return c.commit(c.server.withBody(*c.server.describe(c.Key, c.R.Header), body))
	})
}

// receive reads an upload, checks it, and has keep store it.
func (c *Call) receive(keep func(*blob) (etag string, err *Error)) *Error {
	body, err := c.readBody()
	if err != nil {
		return err
	}
	intact := c.digestAgrees(body.sum[:])
	if !intact && !c.server.dialect.ChecksDigestLate {
		return errDigest
	}
	etag, err := keep(body)
	if err != nil {
		return err
	}
	if !intact {
		return errDigest
	}
	c.W.Header().Set("Etag", `"`+etag+`"`)
	return nil
}

func (c *Call) digestAgrees(sum []byte) bool {
	want := c.R.Header.Get("Content-Md5")
	return want == "" || want == base64.StdEncoding.EncodeToString(sum)
}

func (c *Call) readBody() (*blob, *Error) {
	if c.Fault == weather.Trickle {
		c.TrickleUpload()
	}
	buf := buffers.Get().(*bytes.Buffer)
	defer buffers.Put(buf)
	buf.Reset()
	var err error
	payloadHash := c.R.Header.Get("X-Amz-Content-Sha256")
	if strings.HasPrefix(payloadHash, "STREAMING-") {
		err = unchunk(buf, c.R.Body)
	} else {
		_, err = buf.ReadFrom(c.R.Body)
	}
	if err != nil {
		return nil, c.server.dialect.ShortBody
	}
	c.server.Count(weather.BytesIn, int64(buf.Len()))
	if c.Fault == weather.Flip && buf.Len() > 0 {
		buf.Bytes()[buf.Len()/2] ^= 2
	}
	if len(c.settings.credentials) > 0 && len(payloadHash) == 2*sha256.Size && !c.server.dialect.IgnoresPayloadHash {
		if sum := sha256.Sum256(buf.Bytes()); hex.EncodeToString(sum[:]) != payloadHash {
			return nil, &Error{400, "XAmzContentSHA256Mismatch"}
		}
	}
	return c.server.intern(buf.Bytes()), nil
}

// unchunk decodes an aws-chunked body.
func unchunk(to io.Writer, from io.Reader) error {
	r := bufio.NewReader(from)
	for {
		line, err := r.ReadString('\n')
		if err != nil {
			return err
		}
		field, _, _ := strings.Cut(strings.TrimSpace(line), ";")
		if field == "" {
			continue
		}
		n, err := strconv.ParseInt(field, 16, 64)
		if err != nil || n == 0 {
			return err
		}
		if _, err := io.CopyN(to, r, n); err != nil {
			return err
		}
	}
}

// commit stores o, or deletes the key if o is nil, on the request's conditions.
func (c *Call) commit(o *Object) (etag string, err *Error) {
	stored, err := c.server.change(c.bucket, c.Key, o, c.writeCondition())
	if err == nil && c.LosesReply() {
		c.HangUp()
	}
	if stored != nil {
		etag = stored.ETag
	}
	return etag, err
}

func (c *Call) writeCondition() condition {
	ifMatch, ifAbsent := c.R.Header.Get("If-Match"), c.R.Header.Get("If-None-Match") == "*"
	if ifMatch == "" && !ifAbsent || c.server.Weather().IgnoreIf {
		return nil
	}
	return func(old *Object) *Error {
		switch {
		case old == nil && ifMatch != "":
			return errNoKey
		case old != nil && (ifAbsent || !old.matches(ifMatch)):
			return errPrecondition
		}
		return nil
	}
}

func (c *Call) delete() *Error {
	_, err := c.commit(nil)
	if err == nil {
		c.W.WriteHeader(http.StatusNoContent)
	}
	return err
}

func (c *Call) deleteMany() *Error {
	var request struct {
		Quiet  bool
		Object []struct{ Key string }
	}
	if xml.NewDecoder(c.R.Body).Decode(&request) != nil || len(request.Object) > 1000 {
		return errXML
	}
	var results strings.Builder
	for _, o := range request.Object {
		key := "<Key>" + escapeXML(o.Key) + "</Key>"
		if c.refuses(o.Key) {
			results.WriteString("<Error>" + key + "<Code>" + errDenied.Code + "</Code></Error>")
			continue
		}
		_, _ = c.server.change(c.bucket, o.Key, nil, nil) // fails only on a condition
		if !request.Quiet || c.server.dialect.IgnoresQuiet {
			results.WriteString("<Deleted>" + key + "</Deleted>")
		}
	}
	return c.xml("<DeleteResult>%s</DeleteResult>", results.String())
}

// copySource finds the object that a server-side copy reads.
func (c *Call) copySource() (*Object, *Error) {
	path, _, _ := strings.Cut(c.R.Header.Get(copySourceHeader), "?")
	path, err := url.PathUnescape(path)
	if err != nil {
		return nil, errArgument
	}
	name, key, _ := strings.Cut(strings.TrimPrefix(path, "/"), "/")
	b := c.server.bucket(name)
	if b == nil {
		return nil, errNoBucket
	}
	o := b.get(key)
	if o == nil {
		return nil, errNoKey
	}
	if !c.unchanged(o, copySourceHeader+"-If-Match", copySourceHeader+"-If-Unmodified-Since", true) {
		return nil, errPrecondition
	}
	return o, nil
}

func (c *Call) copyObject() *Error {
	from, err := c.copySource()
	if err != nil {
		return err
	}
	o := c.server.describe(c.Key, c.R.Header)
	if c.R.Header.Get("X-Amz-Metadata-Directive") != "REPLACE" {
		o.Header = from.Header
	}
	if c.R.Header.Get("X-Amz-Tagging-Directive") != "REPLACE" {
		o.Tags = from.Tags
	}
	o = c.server.withBody(*o, c.server.intern(from.Bytes()))
	etag, err := c.commit(o)
	if err != nil {
		return err
	}
	return c.xml("<CopyObjectResult><ETag>&quot;%s&quot;</ETag><LastModified>%s</LastModified></CopyObjectResult>",
		etag, o.ModTime.Format(xmlTime))
}

type tagging struct {
	XMLName xml.Name `xml:"Tagging"`
	Tags    []tag    `xml:"TagSet>Tag"`
}

type tag struct{ Key, Value string }

func (c *Call) tagging() *Error {
	o := c.bucket.get(c.Key)
	if o == nil {
		return errNoKey
	}
	var set tagging
	switch c.R.Method {
	case http.MethodGet:
		for _, name := range slices.Sorted(maps.Keys(o.Tags)) {
			set.Tags = append(set.Tags, tag{name, o.Tags[name]})
		}
		body, _ := xml.Marshal(set) // strings always marshal
		return c.xml("%s", body)
	case http.MethodPut:
		if xml.NewDecoder(c.R.Body).Decode(&set) != nil {
			return errXML
		}
	}
	tagged := *o
	tagged.Tags = map[string]string{}
	for _, t := range set.Tags {
		tagged.Tags[t.Key] = t.Value
	}
	_, err := c.server.change(c.bucket, c.Key, &tagged, func(now *Object) *Error {
		if now != o {
			return &Error{409, "OperationAborted"}
		}
		return nil
	})
	if err == nil && c.R.Method == http.MethodDelete {
		c.W.WriteHeader(http.StatusNoContent)
	}
	return err
}
