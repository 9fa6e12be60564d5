package main

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log"
	"net"
	"net/http"
	"time"

	"github.com/coreos/go-systemd/v22/daemon"

	"objpipe/internal/cli"
	"objpipe/internal/metrics"
	"objpipe/internal/readthrough"
)

const (
	headerTimeout = 30 * time.Second
	// idleTimeout is longer than clients' own, so that they are the ones to close.
	idleTimeout    = 2 * time.Minute
	maxHeaderBytes = 64 << 10
)

// listeners are the addresses that srvobj serves, and how.
type listeners struct {
	listen, health, metrics string
	cert, key               string
	grace                   time.Duration

	tls *tls.Config
}

func (l *listeners) loadCertificate() error {
	if l.cert == "" {
		return nil
	}
	pair, err := tls.LoadX509KeyPair(l.cert, l.key)
	if err != nil {
		return cli.Usagef("--tls-cert and --tls-key: %w", err)
	}
	// HTTP/2 is not offered: it would respell the headers that callers have signed.
	l.tls = &tls.Config{Certificates: []tls.Certificate{pair}, NextProtos: []string{"http/1.1"}}
	return nil
}

// serve runs until ctx ends, and then lets requests and fills finish.
func (l *listeners) serve(ctx context.Context, proxy *readthrough.Proxy, report *readthrough.Reporter) error {
	failed := make(chan error, 2)
	start := func(flag, addr string, secure *tls.Config, handler http.Handler) (*http.Server, error) {
		socket, err := net.Listen("tcp", addr)
		if err != nil {
			return nil, cli.Usagef("%s: %w", flag, err)
		}
		cli.Logf("%s: serving on %s", flag, socket.Addr())
		if secure != nil {
			socket = tls.NewListener(socket, secure)
		}
		server := &http.Server{
			Handler: handler, ErrorLog: log.New(report, "", 0), DisableGeneralOptionsHandler: true,
			ReadHeaderTimeout: headerTimeout, IdleTimeout: idleTimeout, MaxHeaderBytes: maxHeaderBytes,
		}
		go func() { failed <- fmt.Errorf("%s: %w", flag, server.Serve(socket)) }()
		return server, nil
	}

	stopMetrics, err := metrics.Serve(l.metrics, report.Collectors()...)
	if err != nil {
		return err
	}
	defer stopMetrics()
	server, err := start("--listen", l.listen, l.tls, proxy)
	if err != nil {
		return err
	}
	defer server.Close()
	if l.health != "" {
		health, err := start("--health", l.health, nil, healthHandler(ctx))
		if err != nil {
			return err
		}
		defer health.Close()
	}
	_, _ = daemon.SdNotify(false, daemon.SdNotifyReady) // systemd reports a unit that stays silent

	select {
	case err = <-failed:
	case <-ctx.Done():
	}
	_, _ = daemon.SdNotify(false, daemon.SdNotifyStopping)
	closing, cancel := context.WithTimeout(context.Background(), l.grace)
	defer cancel()
	if errors.Is(server.Shutdown(closing), context.DeadlineExceeded) {
		cli.Logf("requests were still running after --grace, and were cut")
	}
	proxy.Close(closing)
	return err
}

// healthHandler says whether to send requests here. The stores have no part in
// that: every proxy would fail at once, and take the hits down with it.
func healthHandler(serving context.Context) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) {
		if serving.Err() != nil {
			http.Error(w, "stopping", http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ok")
	})
	return mux
}
