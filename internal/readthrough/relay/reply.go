package relay

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"net/http/httputil"
	"net/textproto"
	"time"
)

// A Reply is the server's answer, with its body still to be read.
type Reply struct {
	head
	pool   *pool
	conn   *conn // nil once it has been given up
	caller http.ResponseWriter
	upload *upload // nil if no body was sent

	chunks io.Reader
	left   int64 // of a body with a length; -1 otherwise
	ended  bool
	peeked bytes.Buffer
}

func (p *Reply) frame(method string) {
	p.left = p.length
	switch {
	case method == http.MethodHead || p.Status == http.StatusNoContent || p.Status == http.StatusNotModified || p.length == 0:
		p.ended = true
	case p.chunked:
		p.chunks = httputil.NewChunkedReader(p.conn.in)
	case p.length < 0:
		p.last = true
	}
}

// body reads what is left of a reply's body.
type body struct{ *Reply }

func (b body) Read(buf []byte) (n int, err error) {
	if b.ended {
		return 0, io.EOF
	}
	if b.conn.in.Buffered() == 0 {
		b.conn.extend()
	}
	switch {
	case b.chunks != nil:
		if n, err = b.chunks.Read(buf); errors.Is(err, io.EOF) {
			_, trailerErr := textproto.NewReader(b.conn.in).ReadMIMEHeader()
			b.last = b.last || trailerErr != nil
		}
	case b.left < 0:
		n, err = b.conn.in.Read(buf)
	default:
		n, err = b.conn.in.Read(buf[:min(int64(len(buf)), b.left)])
		if b.left -= int64(n); b.left == 0 {
			err = io.EOF
		} else if errors.Is(err, io.EOF) {
			err = io.ErrUnexpectedEOF
		}
	}
	b.ended = errors.Is(err, io.EOF)
	return n, err
}

// Peek returns the body, or its first limit bytes, which Relay still sends.
func (p *Reply) Peek(limit int64) ([]byte, error) {
	_, err := p.peeked.ReadFrom(io.LimitReader(body{p}, limit))
	if p.ended && p.upload == nil {
		p.Close() // others can use the connection while this reply is held
	}
	return p.peeked.Bytes(), err
}

// Relay sends the reply to the caller. After an error the caller's connection
// must be broken, so that a cut body does not pass for a whole one.
func (p *Reply) Relay() error {
	p.relayHead()
	if p.peeked.Len() > 0 {
		if _, err := p.peeked.WriteTo(p.caller); err != nil {
			return err
		}
	}
	buf := buffers.Get().(*[64 << 10]byte)
	defer buffers.Put(buf)
	control := http.NewResponseController(p.caller)
	for !p.ended {
		// A slow call sends white space to keep its caller waiting.
		if p.length < 0 && p.conn.in.Buffered() == 0 {
			if err := control.Flush(); err != nil {
				return err
			}
		}
		n, err := body{p}.Read(buf[:])
		if err != nil && !p.ended {
			return err
		}
		if !p.ended {
			_ = control.SetWriteDeadline(time.Now().Add(stallTimeout)) // Write reports a dead socket
		}
		if _, err := p.caller.Write(buf[:n]); err != nil {
			return err
		}
	}
	return nil
}

func (p *Reply) relayHead() {
	header, values := p.caller.Header(), make([]string, len(p.fields))
	// Entries without a value stop net/http from inventing these two.
	header["Content-Type"], header["Date"] = nil, nil
	for i, f := range p.fields {
		if earlier := header[f.name]; earlier != nil {
			header[f.name] = append(earlier, f.value)
		} else {
			values[i] = f.value
			header[f.name] = values[i : i+1 : i+1]
		}
	}
	if p.upload != nil && !p.upload.taken.Load() {
		header.Set("Connection", "close")
	}
	p.caller.WriteHeader(p.Status)
}

// Drain waits for the end of the reply. A copy or a completed upload takes
// effect at some time before that, and not necessarily before the head.
func (p *Reply) Drain() {
	_, _ = io.Copy(io.Discard, body{p}) // a broken reply has ended too
}

// Close ends the exchange. It may be called again.
func (p *Reply) Close() {
	c := p.conn
	if c == nil {
		return
	}
	p.conn = nil
	reusable := p.ended && !p.last && c.in.Buffered() == 0
	if u := p.upload; u != nil {
		if !u.taken.Load() {
			c.Close()
			reusable = false
			p.dismissCaller()
		}
		_ = c.SetWriteDeadline(time.Now().Add(linger)) // fails only if it is closed already
		<-u.done
		// A server that refused the body unread may hang up without saying so.
		reusable = reusable && u.sent && p.Status < http.StatusMultipleChoices
	}
	if reusable {
		p.pool.put(c)
	} else {
		c.Close()
	}
}

// dismissCaller gets the reply to a caller who is still sending, and then stops
// listening. Errors only mean that the caller has gone.
func (p *Reply) dismissCaller() {
	control := http.NewResponseController(p.caller)
	if _, relayed := p.caller.Header()["Date"]; relayed {
		_ = control.Flush()
	}
	p.caller.Header().Set("Connection", "close")
	_ = control.SetReadDeadline(time.Now().Add(linger))
}
