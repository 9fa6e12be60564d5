package httpx

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"objpipe/internal/store"
)

const (
	// minRate, in bytes a second, separates a slow transfer from a trickle.
	minRate = 1024
	// A body up to this size fits the socket's buffer, so watching it tells
	// nothing, and net/http sends it with the headers if it is left unwrapped.
	unwatchedBody = 64 << 10
)

var errStalled = errors.New("the transfer stalled")

// An Attempt is one try of a request. A watchdog cuts it when a whole stall
// period passes in which it moves almost nothing.
type Attempt struct {
	client *Client
	ctx    context.Context
	cancel context.CancelCauseFunc
	reply  io.Closer

	moved  atomic.Int64 // bytes since the watchdog last looked
	paused atomic.Bool  // waiting for our own bandwidth limit

	mu       sync.Mutex
	watchdog *time.Timer // nil once the attempt has ended
}

func (c *Client) begin(ctx context.Context) *Attempt {
	a := &Attempt{client: c}
	a.ctx, a.cancel = context.WithCancelCause(ctx)
	a.mu.Lock()
	defer a.mu.Unlock()
	a.watchdog = time.AfterFunc(c.stall, a.checkProgress)
	return a
}

func (a *Attempt) checkProgress() {
	if !a.paused.Load() && a.moved.Swap(0) <= int64(minRate*a.client.stall.Seconds()) {
		a.cancel(errStalled)
		return
	}
	a.Allow(a.client.stall)
}

// Allow gives the server d before progress is next checked, for a call on
// which it works in silence.
func (a *Attempt) Allow(d time.Duration) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.watchdog != nil {
		a.watchdog.Reset(d)
	}
}

func (a *Attempt) end(err error) error {
	a.mu.Lock()
	a.watchdog.Stop()
	a.watchdog = nil
	a.mu.Unlock()
	if a.reply != nil {
		_ = a.reply.Close() // the reply has been read, or is being given up
	}
	if err != nil && errors.Is(context.Cause(a.ctx), errStalled) {
		err = store.Errorf(store.Unavailable, "%w for %s", errStalled, a.client.stall)
	}
	a.cancel(nil)
	return err
}

// Context is the context that the attempt's request must carry.
func (a *Attempt) Context() context.Context { return a.ctx }

// SetBody makes body the content of req.
func (a *Attempt) SetBody(req *http.Request, body []byte) {
	req.ContentLength = int64(len(body))
	switch {
	case len(body) == 0:
		req.Body = http.NoBody
	case len(body) <= unwatchedBody:
		req.Body = io.NopCloser(bytes.NewReader(body))
	default:
		req.Body = &watched{io.NopCloser(bytes.NewReader(body)), a}
	}
}

// RoundTrip sends the attempt's request. The reply's body is closed when the
// attempt ends, and errors in reading it are classified. An Attempt is thus an
// http.RoundTripper, for SDKs that want an http.Client.
func (a *Attempt) RoundTrip(req *http.Request) (*http.Response, error) {
	resp, err := a.client.Transport.RoundTrip(req)
	if err != nil {
		return nil, NetworkError(err)
	}
	a.client.learnClock(resp)
	a.reply = resp.Body
	resp.Body = &watched{resp.Body, a}
	return resp, nil
}

// ReadObject fills buf from a reply that must hold exactly that many of an
// object's bytes, within the bandwidth limit.
func (a *Attempt) ReadObject(resp *http.Response, buf []byte) error {
	for len(buf) > 0 {
		n, err := a.pace(len(buf))
		if err != nil {
			return err
		}
		if _, err := io.ReadFull(resp.Body, buf[:n]); err != nil {
			return store.Errorf(store.Unavailable, "the body ended early: %w", err)
		}
		buf = buf[n:]
	}
	// Reaching the end also frees the connection for the next request.
	extra, err := io.CopyN(io.Discard, resp.Body, 1)
	if extra > 0 {
		return store.Errorf(store.Checksum, "the body is longer than the object")
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

// pace waits for the bandwidth limit, which must not look like a stall.
func (a *Attempt) pace(n int) (int, error) {
	if a.client.bandwidth == nil {
		return n, nil
	}
	a.paused.Store(true)
	defer a.paused.Store(false)
	defer a.Allow(a.client.stall)
	return a.client.bandwidth.Take(a.ctx, n)
}

// ReadAll appends a reply's body to buf, and refuses one of over limit bytes.
func ReadAll(buf *bytes.Buffer, resp *http.Response, limit int64) error {
	n, err := buf.ReadFrom(io.LimitReader(resp.Body, limit+1))
	if n > limit {
		return store.Errorf(store.Rejected, "the reply is longer than %d bytes", limit)
	}
	return err
}

// watched tells the watchdog of the bytes that pass through it.
type watched struct {
	io.ReadCloser
	attempt *Attempt
}

func (w *watched) Read(p []byte) (int, error) {
	n, err := w.ReadCloser.Read(p)
	w.attempt.moved.Add(int64(n))
	if err != nil && !errors.Is(err, io.EOF) {
		err = NetworkError(err)
	}
	return n, err
}
