// Package kodo owns the fake of Qiniu Kodo: an in-memory server for its API and
// its download domains, which checks signatures, sends event notifications, and
// has a mode for each behaviour that Qiniu leaves undocumented. Tests drive it
// through Server's methods, scripts through the verbs under /_lab/.
package kodo

import (
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/segmentio/encoding/json"

	"objpipe/internal/fake/weather"
)

// The kinds of request, which name their counts.
const (
	OpList     = weather.List
	OpStat     = "stat"
	OpBatch    = "batch"
	OpDownload = "get"
	OpRestore  = "restore"
	OpDiscover = "discover"
	OpRules    = "rules"
)

const (
	statusPartly    = 298
	statusThrottled = 573
	statusFault     = 599
	statusNoEntry   = 612
	statusExists    = 614
	statusNoBucket  = 631
	statusBadMarker = 640
)

var messages = map[int]string{
	http.StatusBadRequest:   "invalid argument",
	http.StatusUnauthorized: "bad token",
	http.StatusNotFound:     "Document not found",
	statusThrottled:         "too many requests",
	statusFault:             "server operation failed",
	statusNoEntry:           "no such file or directory",
	statusExists:            "file exists",
	statusNoBucket:          "no such bucket",
	statusBadMarker:         "invalid marker",
}

// A Server is an http.Handler. Serve it without a ServeMux, which cleans paths.
type Server struct {
	weather.Station
	// AccessKey and SecretKey are the one key pair that it accepts.
	AccessKey, SecretKey string

	verbs  map[string]weather.Verb
	modes  atomic.Pointer[Modes]
	hook   atomic.Pointer[Hook]
	outbox *outbox

	mu      sync.RWMutex
	buckets map[string]*bucket
}

// New returns a server with no buckets.
func New(accessKey, secretKey string) *Server {
	s := &Server{AccessKey: accessKey, SecretKey: secretKey, buckets: map[string]*bucket{}, outbox: newOutbox()}
	s.verbs = map[string]weather.Verb{"fill": s.fillVerb, "modes": s.modesVerb, "put": s.putVerb, "delete": s.deleteVerb, "drain": s.drainVerb}
	s.SetModes(Modes{})
	s.SetHook(nil)
	return s
}

// Close gives up the notifications that are still waiting.
func (s *Server) Close() {
	s.outbox.stop()
	s.outbox.http.CloseIdleConnections()
}

// A Hook sees each request first, and reports whether it has answered it.
type Hook func(op string, w http.ResponseWriter, r *http.Request) bool

// SetHook replaces the hook; nil removes it.
func (s *Server) SetHook(hook Hook) { s.hook.Store(&hook) }

// A call is one request on its way through the server.
type call struct {
	weather.Exchange
	modes Modes
	// form holds the parameters of the query and the body.
	form url.Values
}

func (c *call) send(status int, body []byte) {
	c.W.Header().Set("Content-Type", jsonType)
	c.Send(status, body)
}

func (c *call) reply(status int, value any) {
	body, _ := json.Marshal(value) // the fake's own types always encode
	c.send(status, body)
}

type failure struct {
	Error string `json:"error"`
}

func (c *call) fail(status int) { c.reply(status, failure{messages[status]}) }

func (s *Server) route(path string) (op string, handle func(*call)) {
	first, _, _ := strings.Cut(strings.TrimPrefix(path, "/"), "/")
	switch first {
	case "list":
		return OpList, s.list
	case "stat":
		return OpStat, s.stat
	case "batch":
		return OpBatch, s.batch
	case "restoreAr":
		return OpRestore, s.restore
	case "events":
		return OpRules, s.rules
	case "v4":
		return OpDiscover, s.discover
	}
	return OpDownload, s.download
}

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if s.ServeVerb(w, r, s.verbs) {
		return
	}
	op, handle := s.route(r.URL.Path)
	c := &call{Exchange: s.Begin(op, w, r), modes: s.Modes()}
	w.Header().Set("X-Reqid", "fake")
	if hook := *s.hook.Load(); hook != nil && hook(op, w, r) {
		return
	}
	switch {
	case c.Fault == weather.Reset:
		c.HangUp()
	case c.Fault == weather.Busy:
		c.fail(statusThrottled)
	case c.Fault == weather.Broken:
		c.fail(statusFault)
	case op == OpDownload || op == OpDiscover:
		handle(c)
	default:
		body, _ := io.ReadAll(r.Body) // a short body fails the signature
		if !s.signedCall(r, body) {
			c.fail(http.StatusUnauthorized)
			return
		}
		c.form, _ = url.ParseQuery(r.URL.RawQuery + "&" + string(body))
		handle(c)
	}
}

// discover names this very server for each service.
func (s *Server) discover(c *call) {
	query := c.R.URL.Query()
	if query.Get("ak") != s.AccessKey {
		c.fail(statusNoEntry)
		return
	}
	if _, status := s.lookup(query.Get("bucket"), ""); status == statusNoBucket {
		c.fail(status)
		return
	}
	at := func(domain string) any { return map[string][]string{"domains": {domain}} }
	c.reply(http.StatusOK, map[string][]map[string]any{"hosts": {{
		"region": "z0", "rs": at(c.R.Host), "rsf": at(c.R.Host), "uc": at(c.R.Host),
		"io_src": at(c.R.Host + DownloadPath(query.Get("bucket"))),
	}}})
}
