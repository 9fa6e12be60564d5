package status

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"net"
	"net/http"
	"net/url"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"objpipe/internal/ledger"
)

// Handler serves the page at /, the report at /status.json and the metrics at
// /metrics. Nothing that it does changes the ledger.
func Handler(l *ledger.Ledger) http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collector{l})
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	route := func(pattern, contentType string, examples int, render func(http.Header, *bytes.Buffer, *Report) error) {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, req *http.Request) {
			var body bytes.Buffer
			r, err := read(req.Context(), l, examples)
			if err == nil {
				err = render(w.Header(), &body, r)
			}
			if err != nil {
				http.Error(w, err.Error(), http.StatusInternalServerError)
				return
			}
			w.Header().Set("Content-Type", contentType)
			w.Header().Set("X-Content-Type-Options", "nosniff")
			w.Header().Set("Cache-Control", "no-store")
			_, _ = body.WriteTo(w) // a client that has left needs no answer
		})
	}
	route("GET /status.json", "application/json", 0, func(_ http.Header, body *bytes.Buffer, r *Report) error {
		return json.NewEncoder(body).Encode(r)
	})
	route("GET /{$}", "text/html; charset=utf-8", examplesPerJob, func(h http.Header, body *bytes.Buffer, r *Report) error {
		nonce := rand.Text()
		h.Set("Content-Security-Policy", "default-src 'none'; connect-src 'self'; img-src data:; style-src 'unsafe-inline'; script-src 'nonce-"+nonce+"'")
		return pageTemplate.Execute(body, newPage(r, nonce))
	})
	return mux
}

// LocalOnly refuses requests that name another host than this machine. Without
// it, any web site could point its own name at loopback and read the keys.
func LocalOnly(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if host := (&url.URL{Host: req.Host}).Hostname(); host != "localhost" && net.ParseIP(host) == nil {
			http.Error(w, "errsink serve listens on loopback; ask for localhost or 127.0.0.1, or have your proxy send that as Host", http.StatusMisdirectedRequest)
			return
		}
		next.ServeHTTP(w, req)
	})
}
