package s3

import (
	"bytes"
	"context"
	"net/http"
	"net/url"
	"sync"

	"github.com/aws/smithy-go/encoding/httpbinding"

	"objpipe/internal/store"
	"objpipe/internal/store/httpx"
)

const (
	// Content-MD5 guards the body, so it is not hashed a second time.
	unsignedPayload = "UNSIGNED-PAYLOAD"
	// maxDocument is well above a page of the longest keys, fully escaped.
	maxDocument = 16 << 20
)

var (
	payloadHeader = []string{unsignedPayload}
	agentHeader   = []string{"objpipe"}
	buffers       = sync.Pool{New: func() any { return new(bytes.Buffer) }}
)

// A call is one request to the bucket, or to a key in it.
type call struct {
	method, key, query string
	// header is given away: the request is built in it.
	header http.Header
	body   []byte
	// observe sees the reply, whatever its status.
	observe func(*http.Response)
}

// send signs and sends c. A reply that is no success comes back as a classified
// error with a *fault in its chain.
func (s *Store) send(a *httpx.Attempt, c call) (*http.Response, error) {
	ctx, to := a.Context(), s.route.Load()
	creds, err := s.credentials.Retrieve(ctx)
	if err != nil {
		return nil, httpx.Again(store.Errorf(store.Credentials, "the credentials could not be renewed"))
	}
	path := to.path
	if c.key != "" || path == "" {
		path += "/" + c.key
	}
	if c.header == nil {
		c.header = make(http.Header)
	}
	c.header["X-Amz-Content-Sha256"] = payloadHeader
	c.header["User-Agent"] = agentHeader
	req := (&http.Request{
		Method: c.method,
		URL:    &url.URL{Scheme: to.scheme, Host: to.host, Path: path, RawPath: httpbinding.EscapePath(path, false), RawQuery: c.query},
		Host:   to.host,
		Header: c.header,
	}).WithContext(ctx)
	a.SetBody(req, c.body)
	skew := s.client.Skew()
	if err := s.signer.SignHTTP(ctx, creds, req, unsignedPayload, "s3", to.region, s.client.Now()); err != nil {
		return nil, err
	}
	if s.dialect.inflates && c.key != "" && c.query == "" {
		req.Header.Set("Accept-Encoding", "gzip") // unsigned, since the store's front end alters it
	}
	resp, err := a.RoundTrip(req)
	if err != nil {
		return nil, err
	}
	if c.observe != nil {
		c.observe(resp)
	}
	if resp.StatusCode/100 != 2 {
		return nil, s.refused(resp, to, skew)
	}
	if !s.accepted.Load() {
		s.accepted.Store(true)
	}
	return resp, nil
}

// fetch sends c and hands its XML reply to parse, which must not keep the bytes.
// A success that holds an error, or that parse refuses, is a failure.
func (s *Store) fetch(a *httpx.Attempt, c call, parse func(doc []byte) error) error {
	resp, err := s.send(a, c)
	if err != nil {
		return err
	}
	buf := buffers.Get().(*bytes.Buffer)
	defer buffers.Put(buf)
	buf.Reset()
	if err := httpx.ReadAll(buf, resp, maxDocument); err != nil {
		return err
	}
	if err := parse(buf.Bytes()); err != nil {
		// Unless its code says otherwise, a late error is the server's own fault.
		if f := parseFault(http.StatusInternalServerError, buf.Bytes()); f.code != "" {
			return s.classify(f)
		}
		return store.Errorf(store.Unavailable, "the reply is cut off or is not S3's: %w", err)
	}
	return nil
}

// ask makes a call that has no headers of its own, and whose reply has no body
// that matters.
func (s *Store) ask(ctx context.Context, method, key, query string) (*http.Response, error) {
	var resp *http.Response
	err := s.client.Do(ctx, method, func(a *httpx.Attempt) (err error) {
		resp, err = s.send(a, call{method: method, key: key, query: query})
		return err
	})
	return resp, err
}

// first is Header.Get for a name that is already canonical.
func first(h http.Header, name string) string {
	if values := h[name]; len(values) > 0 {
		return values[0]
	}
	return ""
}
