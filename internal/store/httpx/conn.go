package httpx

import (
	"context"
	"io"
	"net"
	"sync"
	"time"
)

var (
	dialer        = net.Dialer{KeepAlive: 30 * time.Second}
	uploadBuffers = sync.Pool{New: func() any { return new([128 << 10]byte) }}
)

func dial(ctx context.Context, network, addr string) (net.Conn, error) {
	conn, err := dialer.DialContext(ctx, network, addr)
	if err != nil {
		return nil, err
	}
	return uploadConn{conn}, nil
}

// An uploadConn sends a body in larger writes than net/http would, and without
// a new buffer for each request.
type uploadConn struct{ net.Conn }

func (c uploadConn) ReadFrom(body io.Reader) (int64, error) {
	buf := uploadBuffers.Get().(*[128 << 10]byte)
	defer uploadBuffers.Put(buf)
	return io.CopyBuffer(struct{ io.Writer }{c.Conn}, body, buf[:])
}
