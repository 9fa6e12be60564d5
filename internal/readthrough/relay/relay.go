// Package relay owns passing a request to one HTTP/1.1 server, and its reply
// back, with nothing changed that a signature or a client could notice.
//
// net/http's client does not serve here: it respells paths and the names of a
// reply's headers, whose case some SDKs show to applications as metadata names,
// and it hands every request between three goroutines.
package relay

import (
	"bufio"
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// continueWait is how long a server may take to answer "Expect: 100-continue".
	continueWait = time.Second
	// linger lets a caller that is still sending read an early refusal.
	linger = 2 * time.Second
)

// ErrCutBody says that the caller's own body ended early or was malformed.
var ErrCutBody = errors.New("the request's body is incomplete")

var buffers = sync.Pool{New: func() any { return new([64 << 10]byte) }}

// An Upstream is the server that requests are passed to.
type Upstream struct {
	host string
	pool pool
}

// New returns an Upstream for an http or https endpoint.
func New(endpoint url.URL) *Upstream {
	u := &Upstream{host: endpoint.Host}
	u.pool.address = net.JoinHostPort(endpoint.Hostname(), cmp.Or(endpoint.Port(), endpoint.Scheme))
	if endpoint.Scheme == "https" {
		u.pool.tls = &tls.Config{ServerName: endpoint.Hostname()}
	}
	return u
}

// Send passes r on and returns the head of the reply, which must be closed
// before the handler returns. Once the server has the whole request, Send waits
// for its verdict even if the caller has gone.
func (u *Upstream) Send(w http.ResponseWriter, r *http.Request) (*Reply, error) {
	if c := u.pool.get(); c != nil {
		reply, err := u.exchange(c, w, r)
		// The server may have closed the connection just as it was taken.
		repeatable := (r.Method == http.MethodGet || r.Method == http.MethodHead) && r.ContentLength == 0
		if err == nil || !repeatable || errors.Is(err, os.ErrDeadlineExceeded) {
			return reply, err
		}
	}
	c, err := u.pool.dial(r.Context())
	if err != nil {
		return nil, err
	}
	return u.exchange(c, w, r)
}

func (u *Upstream) exchange(c *conn, w http.ResponseWriter, r *http.Request) (*Reply, error) {
	reply := &Reply{pool: &u.pool, conn: c, caller: w}
	c.extend()
	writeHead(c.out, r, cmp.Or(r.Host, u.host))
	err := c.out.Flush()
	if err == nil && r.ContentLength != 0 {
		err = reply.offerBody(r)
	}
	for err == nil && reply.Status < http.StatusOK {
		reply.head, err = readHead(c.in, &c.head)
	}
	if err != nil {
		reply.Close()
		if reply.upload != nil && reply.upload.cut {
			return nil, ErrCutBody
		}
		return nil, fmt.Errorf("passing the request on: %w", err)
	}
	reply.frame(r.Method)
	return reply, nil
}

// writeHead leaves errors to the Flush that follows. net/http's server has
// checked that no name or value can break out of its line.
func writeHead(out *bufio.Writer, r *http.Request, host string) {
	line := func(parts ...string) {
		for _, part := range parts {
			_, _ = out.WriteString(part)
		}
		_, _ = out.WriteString("\r\n")
	}
	line(r.Method, " ", r.RequestURI, " HTTP/1.1")
	line("Host: ", host)
	for name, values := range r.Header {
		if hopByHop(name) && !signs(r, name) {
			continue
		}
		for _, value := range values {
			line(name, ": ", value)
		}
	}
	if r.ContentLength < 0 {
		line("Transfer-Encoding: chunked")
		for name := range r.Trailer {
			line("Trailer: ", name)
		}
	}
	line()
}

func hopByHop(name string) bool {
	switch name {
	case "Connection", "Keep-Alive", "Proxy-Connection", "Te", "Upgrade", "Transfer-Encoding":
		return true
	}
	return false
}

// signs reports whether the request's signature may cover the header.
func signs(r *http.Request, name string) bool {
	_, list, found := strings.Cut(r.Header.Get("Authorization"), "SignedHeaders=")
	if !found && r.URL.RawQuery != "" {
		list = r.URL.Query().Get("X-Amz-SignedHeaders")
	}
	list, _, _ = strings.Cut(list, ",")
	for signed := range strings.SplitSeq(list, ";") {
		if strings.EqualFold(signed, name) {
			return true
		}
	}
	return false
}

// An upload is a request's body on its way, while the reply is awaited.
type upload struct {
	taken atomic.Bool // all of the body has been read from the caller
	done  chan struct{}
	// These may be read once done is closed.
	sent, cut bool
}

// offerBody starts the upload, unless the caller asked to hear first and the
// server answers at once with its verdict.
func (p *Reply) offerBody(r *http.Request) error {
	c := p.conn
	if strings.EqualFold(r.Header.Get("Expect"), "100-continue") {
		_ = c.SetReadDeadline(time.Now().Add(continueWait)) // Peek reports a dead socket
		_, err := c.in.Peek(1)
		c.extend()
		if !errors.Is(err, os.ErrDeadlineExceeded) {
			if p.head, err = readHead(c.in, &c.head); err != nil || p.Status >= http.StatusOK {
				p.last = true // the server may still be waiting for the body
				// So would net/http be, without end. An error means that the caller has gone.
				_ = http.NewResponseController(p.caller).SetReadDeadline(time.Now().Add(linger))
				return err
			}
		}
	}
	// Without this, net/http would itself consume the body before an early reply.
	_ = http.NewResponseController(p.caller).EnableFullDuplex() // HTTP/1 servers all support it
	p.upload = &upload{done: make(chan struct{})}
	go p.upload.run(c, r)
	return nil
}

func (u *upload) run(c *conn, r *http.Request) {
	defer close(u.done)
	buf := buffers.Get().(*[64 << 10]byte)
	defer buffers.Put(buf)
	var out io.Writer = c.out
	if r.ContentLength < 0 {
		out = httputil.NewChunkedWriter(c.out)
	}
	for total := int64(0); !u.taken.Load(); {
		n, err := r.Body.Read(buf[:])
		if err != nil && !errors.Is(err, io.EOF) {
			u.cut = true
			c.Close() // so that the server stores nothing, and nobody waits for it
			return
		}
		total += int64(n)
		u.taken.Store(err != nil || total == r.ContentLength)
		c.extend()
		if _, err := out.Write(buf[:n]); err != nil || c.out.Flush() != nil {
			return // the server's reply, or the lack of one, says why
		}
	}
	if r.ContentLength < 0 {
		_, _ = c.out.WriteString("0\r\n") // Flush reports errors
		_ = r.Trailer.Write(c.out)
		_, _ = c.out.WriteString("\r\n")
	}
	u.sent = c.out.Flush() == nil
}
