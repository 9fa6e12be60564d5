package events

import (
	"context"
	"crypto/tls"
	"log"
	"net"
	"net/http"
	"slices"
	"strings"
	"time"

	"objpipe/internal/store"
)

const (
	headerTimeout = 10 * time.Second
	// requestTimeout bounds a request from its first byte to its answer.
	requestTimeout = 30 * time.Second
	idleTimeout    = 2 * time.Minute
	maxHeader      = 32 << 10
	// drainTimeout is how long requests under way may take after a signal. One
	// that is cut off has had no answer, so its sender still has it.
	drainTimeout = 5 * time.Second
)

// Listen opens addr, with TLS if certFile is given. Callers need not
// authenticate if addr is loopback and there is no token. Any other address is
// refused unless every source's sender has a way to.
func (l *Listener) Listen(addr, certFile, keyFile string) (net.Listener, error) {
	tcp, err := net.ResolveTCPAddr("tcp", addr)
	if err != nil {
		return nil, store.Errorf(store.Config, "--listen wants HOST:PORT or :PORT: %w", err)
	}
	if !l.config.Token.IsSet() {
		l.open = tcp.IP.IsLoopback()
		if at := slices.IndexFunc(l.sources, l.needsToken); at >= 0 && !l.open {
			return nil, store.Errorf(store.Config, "%s is not loopback, and nothing would authenticate events for %s; set %s, or listen on 127.0.0.1",
				addr, l.sources[at].spelled, TokenVariable)
		}
	}
	var secure *tls.Config
	if certFile != "" || keyFile != "" {
		cert, err := tls.LoadX509KeyPair(certFile, keyFile)
		if err != nil {
			return nil, store.Errorf(store.Config, "--tls-cert and --tls-key must name a PEM certificate and its key: %w", err)
		}
		secure = &tls.Config{Certificates: []tls.Certificate{cert}}
	}
	socket, err := net.ListenTCP("tcp", tcp)
	switch {
	case err != nil:
		return nil, store.Errorf(store.Config, "%w; give --listen another address", err)
	case secure != nil:
		return tls.NewListener(socket, secure), nil
	}
	return socket, nil
}

func (l *Listener) needsToken(src *followed) bool {
	return src.Signed == nil && (src.Provider != store.S3 || len(l.config.Topics) == 0)
}

// Serve answers requests until ctx ends, and then finishes those under way.
func (l *Listener) Serve(ctx context.Context, socket net.Listener) error {
	server := &http.Server{
		Handler:           l,
		ReadHeaderTimeout: headerTimeout,
		ReadTimeout:       requestTimeout,
		WriteTimeout:      requestTimeout,
		IdleTimeout:       idleTimeout,
		MaxHeaderBytes:    maxHeader,
		ErrorLog:          log.New(serverLog{l}, "", 0),
	}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(socket) }()
	defer server.Close()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	patience, cancel := context.WithTimeout(context.WithoutCancel(ctx), drainTimeout)
	defer cancel()
	if server.Shutdown(patience) != nil {
		l.config.Logf("closing the connections that have had no answer after %s", drainTimeout)
	}
	return nil
}

// serverLog rations what net/http says, such as a failed TLS handshake.
type serverLog struct{ *Listener }

func (s serverLog) Write(text []byte) (int, error) {
	s.logf(&s.refusals, "%s", strings.TrimSpace(string(text)))
	return len(text), nil
}
