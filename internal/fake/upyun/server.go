// Package upyun owns the fake of Upyun's storage service: an in-memory tree of
// folders behind its REST API, which checks signatures and has a mode for each
// behaviour that Upyun leaves undocumented. Tests drive it through Server's
// methods, scripts through the verbs under /_lab/.
package upyun

import (
	"crypto/hmac"
	"crypto/md5"
	"crypto/sha1"
	"encoding/base64"
	"fmt"
	"net/http"
	"net/url"
	"path"
	"strings"
	"sync"
	"sync/atomic"
	"time"
	"unicode/utf8"

	"objpipe/internal/fake/weather"
)

// The kinds of request, which name their counts.
const (
	OpList     = weather.List
	OpHead     = "head"
	OpDownload = "get"
)

// Error codes start with their HTTP status.
const (
	codeNotUTF8      = 40000030
	codeBadCursor    = 40001005
	codeBadRange     = 40001161
	codeBadDate      = 40100016
	codeDateSkewed   = 40100002
	codeBadSignature = 40100005
	codeNoBucket     = 40100012
	codeNoPermission = 40100017
	codeBadName      = 40300001
	codeNotFound     = 40400001
	codeTooMany      = 42900001
	codeFault        = 50300044
)

var messages = map[int]string{
	codeNotUTF8: "path is not utf8", codeBadCursor: "invalid iter", codeBadRange: "invalid range",
	codeBadDate: "invalid date value in header", codeDateSkewed: "date offset error", codeBadSignature: "signature error",
	codeNoBucket: "bucket not exist", codeNoPermission: "user need permission", codeBadName: "invalid characters in path",
	codeNotFound: "file or directory not found", codeTooMany: "too many requests", codeFault: "server error",
}

// Modes choose among the behaviours that Upyun leaves open. The zero value is
// the likeliest of each.
type Modes struct {
	// Reversed lists a folder in descending order.
	Reversed bool
	// StickyDate keeps x-upyun-file-date at a file's creation when it is overwritten.
	StickyDate bool
	// BareListings leaves out the headers that tell a listing from a file.
	BareListings bool
	// Rangeless ignores Range.
	Rangeless bool
}

// A Server is an http.Handler. Serve it without a ServeMux, which cleans paths.
type Server struct {
	weather.Station
	// Operator and Password are the one operator that it accepts.
	Operator, Password string

	verbs map[string]weather.Verb
	modes atomic.Pointer[Modes]
	hook  atomic.Pointer[Hook]
	// era is part of each cursor, so that raising it expires them.
	era atomic.Int64

	mu      sync.RWMutex
	buckets map[string]*node
}

// New returns a server with no buckets.
func New(operator, password string) *Server {
	s := &Server{Operator: operator, Password: password, buckets: map[string]*node{}}
	s.verbs = map[string]weather.Verb{"fill": s.fillVerb, "modes": s.modesVerb, "put": s.putVerb, "delete": s.deleteVerb}
	s.SetModes(Modes{})
	s.SetHook(nil)
	return s
}

// SetModes replaces the modes.
func (s *Server) SetModes(m Modes) { s.modes.Store(&m) }

// A Hook sees each request first, and reports whether it has answered it.
type Hook func(op string, w http.ResponseWriter, r *http.Request) bool

// SetHook replaces the hook; nil removes it.
func (s *Server) SetHook(hook Hook) { s.hook.Store(&hook) }

// Authorization signs a request; contentMD5 may be "". It shares nothing with
// the provider, so that a mistake in either shows.
func (s *Server) Authorization(method, uri, date, contentMD5 string) string {
	text := method + "&" + uri + "&" + date
	if contentMD5 != "" {
		text += "&" + contentMD5
	}
	mac := hmac.New(sha1.New, fmt.Appendf(nil, "%x", md5.Sum([]byte(s.Password))))
	mac.Write([]byte(text))
	return "UPYUN " + s.Operator + ":" + base64.StdEncoding.EncodeToString(mac.Sum(nil))
}

// Callback returns the signed request that a FORM upload of key sends to its notify-url.
func (s *Server) Callback(notifyURL, key string) (*http.Request, error) {
	now := s.Now()
	body := fmt.Sprintf("code=200&message=ok&url=%s&time=%d", url.QueryEscape("/"+key), now.Unix())
	r, err := http.NewRequest(http.MethodPost, notifyURL, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	date, sum := now.Format(http.TimeFormat), fmt.Sprintf("%x", md5.Sum([]byte(body)))
	uri, _, _ := strings.Cut(r.URL.RequestURI(), "?")
	r.Header.Set("Content-Type", "application/x-www-form-urlencoded;charset=utf-8")
	r.Header.Set("Date", date)
	r.Header.Set("Content-Md5", sum)
	r.Header.Set("Authorization", s.Authorization(r.Method, uri, date, sum))
	return r, nil
}

// A call is one request on its way through the server.
type call struct {
	weather.Exchange
	modes Modes
}

func (c *call) fail(code int) {
	c.W.Header().Set("Content-Type", "application/json")
	c.Send(code/100_000, fmt.Appendf(nil, `{"code":%d,"msg":%q,"id":"fake"}`, code, messages[code]))
}

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if s.ServeVerb(w, r, s.verbs) {
		return
	}
	op := OpDownload
	if r.Method == http.MethodHead {
		op = OpHead
	} else if r.Header.Get("X-Upyun-Folder") == "true" {
		op = OpList
	}
	c := &call{s.Begin(op, w, r), *s.modes.Load()}
	if hook := *s.hook.Load(); hook != nil && hook(op, w, r) {
		return
	}
	if c.Fault == weather.Reset {
		c.HangUp()
	}
	code := s.refusal(c)
	if code == 0 {
		code = s.serve(c)
	}
	if code != 0 {
		c.fail(code)
	}
}

// refusal returns the code with which a request is turned away, or 0.
func (s *Server) refusal(c *call) int {
	r := c.R
	date, err := http.ParseTime(r.Header.Get("Date"))
	switch {
	case c.Fault == weather.Busy:
		return codeTooMany
	case c.Fault == weather.Broken:
		return codeFault
	case err != nil:
		return codeBadDate
	case s.Now().Sub(date).Abs() > 30*time.Minute:
		return codeDateSkewed
	case r.Header.Get("Authorization") != s.Authorization(r.Method, r.RequestURI, r.Header.Get("Date"), r.Header.Get("Content-Md5")):
		return codeBadSignature
	case r.Method != http.MethodGet && r.Method != http.MethodHead:
		return codeNoPermission
	case !utf8.ValidString(r.URL.Path):
		return codeNotUTF8
	case strings.ContainsAny(r.URL.Path, "\r\n\t"):
		return codeBadName
	}
	return 0
}

// serve answers for a cleaned path, and by what is there rather than by what was asked for.
func (s *Server) serve(c *call) (code int) {
	bucket, key, _ := strings.Cut(path.Clean(c.R.URL.Path)[1:], "/")
	s.mu.RLock()
	root := s.buckets[bucket]
	n := root.walk(key)
	s.mu.RUnlock()
	switch {
	case root == nil:
		return codeNoBucket
	case n == nil:
		return codeNotFound
	case c.R.Method == http.MethodHead:
		head(c, n)
		return 0
	case n.file == nil:
		return s.list(c, n)
	}
	return s.download(c, n.file)
}
