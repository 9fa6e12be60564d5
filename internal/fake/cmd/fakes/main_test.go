package main

import (
	"bufio"
	"crypto/tls"
	"crypto/x509"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestServesEveryKindOverTLS(t *testing.T) {
	o := options{certFile: filepath.Join(t.TempDir(), "cert.pem")}
	sites, err := o.listen([]string{"s3=127.0.0.1:0,127.0.0.1:0", "cubefs", "kodo", "upyun"})
	if err != nil {
		t.Fatal(err)
	}
	for _, s := range sites {
		defer s.listener.Close()
	}
	announced, out := io.Pipe()
	go func() { _ = serve(sites, out) }() // ends with the listeners

	cert, err := os.ReadFile(o.certFile)
	if err != nil {
		t.Fatal(err)
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(cert)
	client := http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}}}
	lines := bufio.NewScanner(announced)
	for _, want := range []struct{ kind, path string }{
		{"s3", "/_lab/fill?bucket=b&n=3"}, {"s3", "/b"}, // both addresses lead to one store
		{"cubefs", "/_lab/fill?bucket=b&n=3"}, {"kodo", "/_lab/fill?bucket=b&n=3"}, {"upyun", "/_lab/fill?bucket=b&n=3"},
	} {
		lines.Scan()
		kind, url, _ := strings.Cut(lines.Text(), " ")
		resp, err := client.Get(url + want.path)
		if err != nil {
			t.Fatal(err)
		}
		resp.Body.Close()
		if kind != want.kind || resp.StatusCode != http.StatusOK {
			t.Errorf("%s, in the place of %s: %s", lines.Text(), want.kind, resp.Status)
		}
	}
}

func TestRefusesBadArguments(t *testing.T) {
	for arg, want := range map[string]string{"gcs": "no store", "s3=": "no loopback address", "s3=9101": "no loopback address"} {
		if _, err := (options{}).listen([]string{arg}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", arg, err, want)
		}
	}
}
