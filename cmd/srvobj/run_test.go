package main

import (
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"objpipe/internal/fake/weather"
	"objpipe/internal/testenv"
)

func TestErrsinkRecordsFillsAndFailures(t *testing.T) {
	t.Parallel()
	src, dst := testenv.Lab(t, "src"), testenv.CubeFS(t, "dst")
	src.Put("src", "k", []byte("old"), nil)
	src.Put("src", "a//b", []byte("old"), nil)
	p := startProxy(t, src.Endpoint, dst.Endpoint, usualPair+" >stream")
	p.wantContent("/dst/k", "old")
	p.want(502, "GET", "/dst/a//b", "")
	p.want(404, "GET", "/dst/none", "")
	if summary := p.stop().Stderr; !strings.Contains(summary, "filled 1 objects, 3 B; 1 failed") {
		t.Errorf("the summary is %s", summary)
	}
	testenv.Sh(t, nil, "errsink m.db <stream").Want(t, 1)
	failures := testenv.Sh(t, nil, "errsink errors m.db").Stdout
	if !strings.Contains(failures, `"key":"a//b"`) || !strings.Contains(failures, `"source":"s3://old@src"`) {
		t.Errorf("the ledger has %s", failures)
	}
}

func TestServingOutlastsStdout(t *testing.T) {
	for name, reader := range map[string]string{"stuck": "sleep 600 >/dev/null 2>&1", "closed": "true"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			src, dst := testenv.Lab(t, "src"), testenv.Lab(t, "dst")
			p := startProxy(t, src.Endpoint, dst.Endpoint, usualPair+" > >(exec "+reader+")")
			for i := range 100 { // more than a pipe holds
				key := fmt.Sprintf("%01000d", i)
				src.Put("src", key, []byte("old"), nil)
				p.wantContent("/dst/"+key, "old")
			}
			p.SignalTool("srvobj", syscall.SIGTERM)
			p.Wait().Want(t, 0)
		})
	}
}

func TestReadinessHealthMetricsAndShutdown(t *testing.T) {
	t.Parallel()
	sockets, err := os.MkdirTemp("", "notify") // a socket's path must be short
	if err != nil {
		t.Fatal(err)
	}
	defer os.RemoveAll(sockets)
	systemd, err := net.ListenPacket("unixgram", filepath.Join(sockets, "s"))
	if err != nil {
		t.Fatal(err)
	}
	defer systemd.Close()
	src, dst := testenv.Lab(t, "src"), testenv.Lab(t, "dst")
	src.Put("src", "k", []byte("old"), nil)
	health, metrics := testenv.FreeAddr(t), testenv.FreeAddr(t)
	p := startProxy(t, src.Endpoint, dst.Endpoint, fmt.Sprintf("--health %s --metrics %s %s", health, metrics, usualPair),
		"NOTIFY_SOCKET="+systemd.LocalAddr().String())
	message := make([]byte, 64)
	_ = systemd.SetDeadline(time.Now().Add(time.Minute))
	if n, _, err := systemd.ReadFrom(message); err != nil || string(message[:n]) != "READY=1" {
		t.Fatalf("systemd got %q, %v", message[:n], err)
	}
	get := func(addr, path string) (int, string) {
		return (&proxy{Endpoint: testenv.Endpoint{URL: "http://" + addr}, t: t}).anonymous("GET", "", path)
	}

	gate := holdRead(t, src)
	reader := p.later("GET", "/dst/k", "")
	p.waitHeld(gate.Held)
	if status, _ := get(health, "/healthz"); status != 200 {
		t.Errorf("/healthz gives %d", status)
	}
	if _, text := get(metrics, "/metrics"); !strings.Contains(text, "objpipe_proxy_fills_in_flight 1") {
		t.Errorf("the metrics are %s", text)
	}
	p.Signal(syscall.SIGTERM)
	p.WaitFor("/healthz to fail", func() bool { status, _ := get(health, "/healthz"); return status == 503 })
	gate.Release()
	if got := <-reader; string(got.Body) != "old" {
		t.Errorf("the request in flight got %d %s", got.Status, got.Body)
	}
	if lines := p.Wait().Want(t, 0).Lines(); len(lines) != 4 || lines[3] != `{"type":"end"}` {
		t.Errorf("the stream is %q", lines)
	}
}

func TestTLSOnBothSides(t *testing.T) {
	testenv.Need(t, "curl")
	t.Parallel()
	src, dst := testenv.Lab(t, "src"), testenv.Lab(t, "dst")
	src.Put("src", "k", []byte("old"), nil)
	dst.Authorize()
	secure := httptest.NewTLSServer(dst.Server)
	defer secure.Close()
	key, err := x509.MarshalPKCS8PrivateKey(secure.TLS.Certificates[0].PrivateKey)
	if err != nil {
		t.Fatal(err)
	}
	both := slices.Concat(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: secure.Certificate().Raw}),
		pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}))
	if err := os.WriteFile(filepath.Join(testenv.Dir(t), "tls.pem"), both, 0o600); err != nil {
		t.Fatal(err)
	}
	dst.URL = secure.URL
	p := startProxy(t, src.Endpoint, dst.Endpoint, "--tls-cert tls.pem --tls-key tls.pem "+usualPair, "SSL_CERT_FILE=tls.pem")
	script := fmt.Sprintf("curl -fsS --cacert tls.pem -w ' %%{http_version} ' https://%[1]s/dst/k https://%[1]s/dst/k", p.addr)
	if got := testenv.Sh(t, nil, script).Want(t, 0).Stdout; got != "old 1.1 old 1.1 " {
		t.Errorf("got %q", got)
	}
}

func TestADestinationThatIsDownIsLoggedWithoutTheQuery(t *testing.T) {
	r := newRig(t, "")
	r.dst.SetWeather(weather.Conditions{FaultRate: 1, Faults: []weather.Fault{weather.Reset}})
	if status, _ := r.anonymous("GET", "", "/dst/k?X-Amz-Signature=hush"); status != 502 {
		t.Errorf("got %d", status)
	}
	r.WaitOutput("the destination:")
	if result := r.stop(); strings.Contains(result.Stdout+result.Stderr, "hush") {
		t.Errorf("the signature was printed: %s", result)
	}
}

func TestBadStarts(t *testing.T) {
	t.Parallel()
	src, dst := testenv.Lab(t, "src"), testenv.Lab(t, "dst")
	env := append(src.Env("old"), dst.Env("new")...)
	usual := "--listen 127.0.0.1:0 --tombstones gone "
	for _, c := range []struct {
		args string
		code int
		says string
	}{
		{"--tombstones gone " + usualPair, 2, "--listen"},
		{"--listen 127.0.0.1:0 " + usualPair, 2, "--tombstones"},
		{usual, 2, "SRC is missing"},
		{usual + "s3://old@src", 2, "no DST"},
		{usual + "s3://old@src ./dir", 2, "cannot answer S3"},
		{usual + "s3://new@dst s3://new@dst/in", 2, "overlap"},
		{usual + "s3://unset@src s3://new@dst", 2, "no credentials"},
		{usual + usualPair + " s3://new@dst/x s3://old@src/y", 2, "different endpoints"},
		{usual + "--tombstones s3://old@src/gone " + usualPair, 2, "never written"},
		{usual + "--tombstones s3://new@dst/gone " + usualPair, 2, "callers could"},
		{usual + "--tls-cert none --tls-key none " + usualPair, 2, "--tls-cert"},
		{usual + "--listen " + strings.TrimPrefix(dst.URL, "http://") + " " + usualPair, 2, "in use"},
		{usual + "s3://old@src s3://new@none", 3, "s3://new@none"},
		{usual + "s3://old@none s3://new@dst", 3, "s3://old@none"},
	} {
		result := testenv.Sh(t, env, "srvobj "+c.args)
		if result.Code != c.code || !strings.Contains(result.Stderr, c.says) || len(result.Lines()) != 2 {
			t.Errorf("srvobj %s: want exit %d, %q, a start and an end; got %s", c.args, c.code, c.says, result)
		}
	}
}
