package s3lab

import (
	"encoding/xml"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/url"
	"strings"
	"sync"

	"objpipe/internal/fake/weather"
)

// An Error is a refusal in S3's words.
type Error struct {
	Status int
	Code   string
}

func (e *Error) Error() string { return fmt.Sprintf("%d %s", e.Status, e.Code) }

var (
	errDenied         = &Error{403, "AccessDenied"}
	errNoBucket       = &Error{404, "NoSuchBucket"}
	errNoKey          = &Error{404, "NoSuchKey"}
	errPrecondition   = &Error{412, "PreconditionFailed"}
	errRange          = &Error{416, "InvalidRange"}
	errArgument       = &Error{400, "InvalidArgument"}
	errDigest         = &Error{400, "BadDigest"}
	errXML            = &Error{400, "MalformedXML"}
	errNotImplemented = &Error{501, "NotImplemented"}
)

// A Hook sees each S3 request before it is served, on the request's goroutine.
// It may block, set the Fault, or answer (through Fail, Serve or W) and then
// return true.
type Hook func(c *Call) (answered bool)

// A Call is one S3 request.
type Call struct {
	weather.Exchange
	Op          string
	Bucket, Key string
	Query       url.Values

	server   *Server
	settings *settings
	bucket   *bucket
	handle   func(*Call) *Error
}

// Serve answers the request as the server would without a hook.
func (c *Call) Serve() {
	if err := c.serve(); err != nil {
		c.Fail(err.Status, err.Code)
	}
}

func (c *Call) serve() *Error {
	d := &c.server.dialect
	switch c.Fault {
	case weather.Busy:
		return d.Throttled
	case weather.Broken:
		return &Error{500, "InternalError"}
	case weather.Reset:
		c.HangUp()
	}
	if err := c.authenticate(); err != nil {
		return err
	}
	if c.bucket = c.server.bucket(c.Bucket); c.bucket == nil && c.Op != OpMakeBucket {
		return errNoBucket
	}
	reads := c.R.Method == http.MethodGet || c.R.Method == http.MethodHead
	if !reads && c.Key != "" && c.refuses(c.Key) {
		return errDenied
	}
	if !reads && len(c.Key) > d.MaxKey && c.Op != OpDelete {
		return &Error{400, "KeyTooLongError"}
	}
	if d.Screen != nil {
		if err := d.Screen(c); err != nil {
			return err
		}
	}
	return c.handle(c)
}

func (c *Call) refuses(key string) bool {
	return c.settings.refuse != nil && c.settings.refuse(c.Bucket, key)
}

// Fail answers with an S3 error.
func (c *Call) Fail(status int, code string) {
	_, _ = io.Copy(io.Discard, c.R.Body)
	id := fmt.Sprintf("%016x%016x", rand.Uint64(), rand.Uint64())
	c.W.Header().Set("X-Amz-Request-Id", id)
	c.W.Header().Set("Content-Type", "application/xml")
	c.W.WriteHeader(status)
	fmt.Fprintf(c.W, "<Error><Code>%s</Code><Message>%[1]s</Message><Resource>%s</Resource><RequestId>%s</RequestId></Error>",
		code, escapeXML(c.R.URL.Path), id)
}

func (c *Call) xml(format string, args ...any) *Error {
	c.W.Header().Set("Content-Type", "application/xml")
	fmt.Fprintf(c.W, format, args...)
	return nil
}

func escapeXML(text string) string {
	var b strings.Builder
	_ = xml.EscapeText(&b, []byte(text))
	return b.String()
}

// A Gate holds back the first request that matches, to stage a race.
type Gate struct {
	// Held is closed once that request is waiting.
	Held chan struct{}

	released      chan struct{}
	hold, release sync.Once
}

// Hold replaces the hook with a gate.
func (s *Server) Hold(matches func(*Call) bool) *Gate {
	g := &Gate{Held: make(chan struct{}), released: make(chan struct{})}
	s.SetHook(func(c *Call) bool {
		first := false
		if matches(c) {
			g.hold.Do(func() { first = true })
		}
		if first {
			close(g.Held)
			<-g.released
		}
		return false
	})
	return g
}

// Release lets the request go on. It may be called more than once.
func (g *Gate) Release() { g.release.Do(func() { close(g.released) }) }
