package relay

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
	"net"
	"sync"
	"syscall"
	"time"
)

const (
	maxIdle     = 1024
	idleTimeout = 30 * time.Second
	dialTimeout = 10 * time.Second
	// stallTimeout is how long a transfer may move nothing, in either direction.
	stallTimeout = 5 * time.Minute
)

// A conn is a connection to the server, used by one exchange at a time.
type conn struct {
	net.Conn
	socket    syscall.RawConn
	in        *bufio.Reader
	out       *bufio.Writer
	head      []byte // room for reading a reply's head
	idleSince time.Time
}

// extend gives the server another stallTimeout.
func (c *conn) extend() { _ = c.SetDeadline(time.Now().Add(stallTimeout)) } // the next read or write reports a dead socket

// quiet reports whether the server has neither closed the idle connection nor
// sent anything on it.
func (c *conn) quiet() bool {
	var peekErr error
	err := c.socket.Control(func(fd uintptr) {
		var one [1]byte
		_, _, peekErr = syscall.Recvfrom(int(fd), one[:], syscall.MSG_PEEK|syscall.MSG_DONTWAIT)
	})
	return err == nil && errors.Is(peekErr, syscall.EAGAIN)
}

// A pool keeps idle connections, the most recently used last.
type pool struct {
	address string
	tls     *tls.Config // nil for plain HTTP

	mu   sync.Mutex
	idle []*conn
}

func (p *pool) get() *conn {
	for {
		p.mu.Lock()
		last := len(p.idle) - 1
		if last < 0 {
			p.mu.Unlock()
			return nil
		}
		c := p.idle[last]
		p.idle = p.idle[:last]
		p.mu.Unlock()
		if time.Since(c.idleSince) < idleTimeout && c.quiet() {
			return c
		}
		c.Close()
	}
}

func (p *pool) put(c *conn) {
	c.idleSince = time.Now()
	var oldest *conn
	p.mu.Lock()
	p.idle = append(p.idle, c)
	if len(p.idle) > maxIdle || c.idleSince.Sub(p.idle[0].idleSince) > idleTimeout {
		oldest, p.idle = p.idle[0], p.idle[1:]
	}
	p.mu.Unlock()
	if oldest != nil {
		oldest.Close()
	}
}

func (p *pool) dial(ctx context.Context) (*conn, error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	nc, err := new(net.Dialer).DialContext(ctx, "tcp", p.address)
	if err != nil {
		return nil, err
	}
	socket, err := nc.(*net.TCPConn).SyscallConn()
	if err == nil && p.tls != nil {
		secure := tls.Client(nc, p.tls)
		nc, err = secure, secure.HandshakeContext(ctx)
	}
	if err != nil {
		nc.Close()
		return nil, err
	}
	return &conn{Conn: nc, socket: socket, in: bufio.NewReaderSize(nc, 16<<10), out: bufio.NewWriter(nc)}, nil
}
