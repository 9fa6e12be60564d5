// Package s3lab owns the fake S3 server: an in-memory, path-style store that
// costs little CPU, counts requests and misbehaves on demand. Tests drive it
// through Server's methods, scripts through the verbs under /_lab/. A Dialect
// turns it into another store that speaks S3.
package s3lab

import (
	"net/http"
	"strings"
	"sync"
	"sync/atomic"

	"objpipe/internal/fake/weather"
)

// A Server is an http.Handler. Serve it without a ServeMux, which cleans paths.
type Server struct {
	weather.Station

	dialect Dialect
	verbs   map[string]weather.Verb
	buckets sync.Map // name to *bucket
	uploads sync.Map // id to *upload
	blobs   sync.Map // MD5 to *blob

	settingsMu sync.Mutex
	settings   atomic.Pointer[settings]
}

// settings are replaced whole, so that requests read them without a lock.
type settings struct {
	serverHeader []string
	credentials  []Credential
	hook         Hook
	onChange     func(Change)
	refuse       func(bucket, key string) bool
}

// New returns a server that behaves as AWS does. It has no buckets, and takes
// any credentials until Authorize is called.
func New() *Server { return NewDialect(AWS()) }

// NewDialect is New for a store with other habits.
func NewDialect(d Dialect) *Server {
	s := &Server{dialect: d}
	s.verbs = map[string]weather.Verb{
		"fill": s.fillVerb, "diff": s.diffVerb, "refuse": s.refuseVerb, "uploads": s.uploadsVerb,
	}
	s.settings.Store(&settings{})
	s.SetServerHeader(d.Name)
	return s
}

func (s *Server) configure(edit func(*settings)) {
	s.settingsMu.Lock()
	defer s.settingsMu.Unlock()
	next := *s.settings.Load()
	edit(&next)
	s.settings.Store(&next)
}

// SetServerHeader sets the Server header of every reply; "" sends none.
func (s *Server) SetServerHeader(name string) {
	s.configure(func(c *settings) {
		if c.serverHeader = nil; name != "" {
			c.serverHeader = []string{name}
		}
	})
}

// Authorize makes the server check signatures and take only these credentials.
// With none it takes every request again.
func (s *Server) Authorize(credentials ...Credential) {
	s.configure(func(c *settings) { c.credentials = credentials })
}

// SetHook replaces the hook; nil removes it.
func (s *Server) SetHook(hook Hook) { s.configure(func(c *settings) { c.hook = hook }) }

// OnChange has f called after each write or delete of an object, by request or
// by method but not by Fill, and before any reply. f may call the server.
func (s *Server) OnChange(f func(Change)) { s.configure(func(c *settings) { c.onChange = f }) }

// Refuse answers 403 AccessDenied to each request that would write or delete a
// key that chosen picks; nil lifts that.
func (s *Server) Refuse(chosen func(bucket, key string) bool) {
	s.configure(func(c *settings) { c.refuse = chosen })
}

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if s.ServeVerb(w, r, s.verbs) {
		return
	}
	c := &Call{Query: r.URL.Query(), server: s, settings: s.settings.Load()}
	c.Bucket, c.Key, _ = strings.Cut(strings.TrimPrefix(r.URL.Path, "/"), "/")
	if s.dialect.Unroutable != nil && s.dialect.Unroutable(c.Key) {
		c.Key = ""
	}
	c.Op, c.handle = route(r, c)
	c.Exchange = s.Begin(c.Op, w, r)
	if name := c.settings.serverHeader; name != nil {
		w.Header()["Server"] = name
	}
	if hook := c.settings.hook; hook == nil || !hook(c) {
		c.Serve()
	}
}

// The kinds of request: the values of Call.Op, and the names of their counts.
const (
	OpList       = weather.List
	OpGet        = "get"
	OpHead       = "head"
	OpPut        = "put"
	OpCopy       = "copy"
	OpDelete     = "delete"
	OpDeleteMany = "delete_many"
	OpMultipart  = "multipart"
	OpTags       = "tags"
	OpMakeBucket = "mkbucket"
	OpOther      = "other"
)

func route(r *http.Request, c *Call) (string, func(*Call) *Error) {
	method, has := r.Method, c.Query.Has
	switch {
	case has("tagging") && c.Key != "":
		return OpTags, (*Call).tagging
	case has("location"):
		return OpOther, answer("<LocationConstraint></LocationConstraint>")
	case has("versioning") && method == http.MethodGet:
		return OpOther, answer("<VersioningConfiguration></VersioningConfiguration>")
	case has("delete") && method == http.MethodPost:
		return OpDeleteMany, (*Call).deleteMany
	case has("uploads"), has("uploadId"):
		return OpMultipart, (*Call).multipart
	case has("acl"), has("tagging"), has("object-lock"), has("versions"), has("versioning"), has("policy"):
	case c.Key == "" && method == http.MethodPut:
		return OpMakeBucket, (*Call).makeBucket
	case c.Key == "" && method == http.MethodGet:
		return OpList, (*Call).list
	case c.Key == "" && method == http.MethodDelete:
		return OpOther, (*Call).deleteBucket
	case c.Key == "" && method == http.MethodHead:
		return OpOther, func(*Call) *Error { return nil }
	case method == http.MethodGet:
		return OpGet, (*Call).get
	case method == http.MethodHead:
		return OpHead, (*Call).get
	case method == http.MethodPut && r.Header.Get(copySourceHeader) != "":
		return OpCopy, (*Call).copyObject
	case method == http.MethodPut:
		return OpPut, (*Call).put
	case method == http.MethodDelete:
		return OpDelete, (*Call).delete
	}
	return OpOther, func(*Call) *Error { return errNotImplemented }
}

func answer(body string) func(*Call) *Error {
	return func(c *Call) *Error { return c.xml("%s", body) }
}

func (c *Call) makeBucket() *Error {
	if c.server.bucket(c.Bucket) != nil {
		return c.server.dialect.BucketExists
	}
	c.server.MakeBucket(c.Bucket)
	return nil
}

func (c *Call) deleteBucket() *Error {
	if len(c.bucket.objects()) > 0 {
		return &Error{409, "BucketNotEmpty"}
	}
	c.server.RemoveBucket(c.Bucket)
	c.W.WriteHeader(http.StatusNoContent)
	return nil
}
