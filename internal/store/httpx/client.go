// Package httpx owns the one layer in which requests to stores are paced,
// watched and retried. Providers build and interpret requests; nothing above
// them retries a request again.
package httpx

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"net/url"
	"sync/atomic"
	"time"

	"objpipe/internal/store"
)

const (
	firstBackoff = 25 * time.Millisecond
	maxBackoff   = 8 * time.Second
	// A store that throttles is alive and asks for patience, so it gets more tries.
	throttledTries = 3
)

// A Client makes the requests of one store.
type Client struct {
	// Transport follows no redirects and never inflates a body.
	Transport *http.Transport

	attempts  int
	stall     time.Duration
	slots     chan struct{}
	pace      *pacer
	bandwidth *store.Bandwidth
	skew      atomic.Int64
	dated     atomic.Bool
}

// New returns a client with its own connections and limits.
func New(o store.Options) *Client {
	c := &Client{
		Transport: &http.Transport{
			Proxy:               http.ProxyFromEnvironment,
			DialContext:         dial,
			TLSClientConfig:     &tls.Config{ClientSessionCache: tls.NewLRUClientSessionCache(0)},
			DisableCompression:  true,
			MaxIdleConnsPerHost: 4096,
			IdleConnTimeout:     50 * time.Second,
			ReadBufferSize:      8 << 10,
			WriteBufferSize:     16 << 10,
		},
		attempts:  cmp.Or(o.Attempts, store.DefaultAttempts),
		stall:     cmp.Or(o.Stall, store.DefaultStall),
		pace:      newPacer(o.RequestRate),
		bandwidth: o.Bandwidth,
	}
	if o.Conns > 0 {
		c.slots = make(chan struct{}, o.Conns)
	}
	return c
}

// Do runs try until it succeeds, fails for good, or has used its attempts. It
// repeats the classes Unavailable and Throttled, and errors marked with Again.
// Each run of try builds, signs and sends one request through its Attempt, and
// reads the whole reply. what names the call in errors.
func (c *Client) Do(ctx context.Context, what string, try func(*Attempt) error) error {
	budget := c.attempts * throttledTries
	for n := 1; ; n++ {
		err := c.attempt(ctx, try)
		if err == nil {
			return nil
		}
		if ctx.Err() != nil {
			return store.Errorf(store.Canceled, "%s: %w", what, ctx.Err())
		}
		class := store.ClassOf(err)
		_, marked := errors.AsType[again](err)
		switch {
		case class == store.Throttled:
			budget--
		case class == store.Unavailable || marked:
			budget -= throttledTries
		default:
			budget = 0
		}
		if budget <= 0 {
			return &store.Error{Class: class, Err: fmt.Errorf("%s: %w", what, err), Attempts: n}
		}
		ceiling := min(firstBackoff<<min(n-1, 16), maxBackoff)
		select {
		case <-time.After(ceiling/2 + rand.N(ceiling/2)):
		case <-ctx.Done():
		}
	}
}

func (c *Client) attempt(ctx context.Context, try func(*Attempt) error) error {
	if err := c.pace.wait(ctx); err != nil {
		return err
	}
	if c.slots != nil {
		select {
		case c.slots <- struct{}{}:
			defer func() { <-c.slots }()
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	a := c.begin(ctx)
	err := a.end(try(a))
	c.pace.observe(store.ClassOf(err) == store.Throttled)
	return err
}

type again struct{ error }

func (a again) Unwrap() error { return a.error }

// Again marks an error as worth another attempt, whatever its class.
func Again(err error) error { return again{err} }

// Skew is how far the server's clock runs ahead of ours, going by the Date of
// its first reply and of later refusals.
func (c *Client) Skew() time.Duration { return time.Duration(c.skew.Load()) }

// Now reads the server's clock. Sign requests with it.
func (c *Client) Now() time.Time { return time.Now().Add(c.Skew()) }

func (c *Client) learnClock(resp *http.Response) {
	refused := resp.StatusCode >= 400 && resp.StatusCode <= 403
	if c.dated.Load() && !refused {
		return
	}
	date, err := http.ParseTime(resp.Header.Get("Date"))
	if err != nil {
		return
	}
	skew := time.Until(date)
	if skew.Abs() < 2*time.Second { // within the header's resolution and the trip
		skew = 0
	}
	c.skew.Store(int64(skew))
	// A refusal may come from a gateway with a clock of its own.
	c.dated.Store(!refused)
}

// NetworkError classifies a failure to send a request or to read its reply. It
// drops the URL, which may be signed, and the addresses.
func NetworkError(err error) error {
	if e, ok := errors.AsType[*url.Error](err); ok {
		err = e.Err
	}
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return store.Errorf(store.Config, "the endpoint's TLS certificate is not trusted or names another host; check the endpoint, or name its CA in SSL_CERT_FILE")
	}
	if _, ok := errors.AsType[tls.RecordHeaderError](err); ok {
		return store.Errorf(store.Config, "the endpoint does not speak TLS; start it with http:// if that is intended")
	}
	if e, ok := errors.AsType[*net.DNSError](err); ok {
		return store.Errorf(store.Unavailable, "looking up the endpoint: %s", e.Err)
	}
	if e, ok := errors.AsType[*net.OpError](err); ok {
		err = e.Err
	}
	return &store.Error{Class: store.Unavailable, Err: err}
}

// StatusClass is the usual meaning of a failed HTTP status, for replies that
// have no code of the provider's own. It never says NotFound, which needs one.
func StatusClass(status int) store.Class {
	switch {
	case status == http.StatusTooManyRequests || status == http.StatusServiceUnavailable:
		return store.Throttled
	case status == http.StatusRequestTimeout || status >= 500 && status != http.StatusNotImplemented:
		return store.Unavailable
	case status == http.StatusUnauthorized:
		return store.Credentials
	case status == http.StatusForbidden:
		return store.Denied
	}
	return store.Rejected
}
