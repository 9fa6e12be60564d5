// Package metrics owns the Prometheus endpoint that a tool offers on request.
package metrics

import (
	"net"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/urfave/cli/v2"

	"objpipe/internal/store"
)

// Flag returns the --metrics flag, bound to addr.
func Flag(addr *string) cli.Flag {
	return &cli.StringFlag{
		Name: "metrics", Destination: addr,
		Usage: "serve Prometheus metrics at http://`ADDR`/metrics (:PORT is loopback only)",
	}
}

// Serve exports the collectors, and the process's own figures, at /metrics
// until stop is called. An empty addr serves nothing.
func Serve(addr string, cs ...prometheus.Collector) (stop func(), err error) {
	if addr == "" {
		return func() {}, nil
	}
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	for _, c := range cs {
		if err := registry.Register(c); err != nil {
			return nil, err
		}
	}
	listener, err := Listen(addr)
	if err != nil {
		return nil, err
	}
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	server := NewServer(mux)
	go server.Serve(listener) //nolint:errcheck // it ends when stop closes it
	return func() { server.Close() }, nil
}

// Listen opens a monitoring port. These have no authentication, so an address
// with no host means loopback.
func Listen(addr string) (net.Listener, error) {
	host, port, err := net.SplitHostPort(addr)
	if err != nil {
		return nil, store.Errorf(store.Config, "%v; give HOST:PORT or :PORT", err)
	}
	if host == "" {
		host = "127.0.0.1"
	}
	listener, err := net.Listen("tcp", net.JoinHostPort(host, port))
	if err != nil {
		return nil, store.Errorf(store.Config, "%v; choose another address", err)
	}
	return listener, nil
}

// NewServer returns a server with time limits that suit a monitoring port.
func NewServer(handler http.Handler) *http.Server {
	return &http.Server{Handler: handler, ReadTimeout: 10 * time.Second, WriteTimeout: time.Minute, IdleTimeout: 2 * time.Minute}
}
