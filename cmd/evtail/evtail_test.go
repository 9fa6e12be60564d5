package main

import (
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"objpipe/internal/events"
	"objpipe/internal/stream"
	"objpipe/internal/testenv"
)

const token = "t0ken+of/the=test"

var tokenEnv = []string{events.TokenVariable + "=" + token}

// A listening script has an evtail that takes events at $ADDR.
type listening struct {
	*testenv.Process
	url string
}

func listen(t *testing.T, env []string, script string) listening {
	t.Helper()
	addr := testenv.FreeAddr(t)
	p := testenv.Start(t, append(slices.Clone(env), "ADDR="+addr), script)
	p.WaitOutput("listening on")
	return listening{p, "http://" + addr}
}

func send(client *http.Client, req *http.Request) (status int, text string) {
	resp, err := client.Do(req)
	if err != nil {
		return 0, err.Error()
	}
	defer resp.Body.Close()
	body, _ := io.ReadAll(resp.Body)
	return resp.StatusCode, string(body)
}

func request(method, url, body string) *http.Request {
	req, err := http.NewRequest(method, url, strings.NewReader(body))
	if err != nil {
		panic(err)
	}
	req.Header.Set("Authorization", "Bearer "+token)
	return req
}

func keyLines(keys ...string) (body string) {
	for _, key := range keys {
		body += fmt.Sprintf("{\"key\":%q}\n", key)
	}
	return body
}

func (l listening) post(t *testing.T, path, body string, want int) {
	t.Helper()
	if status, text := send(http.DefaultClient, request(http.MethodPost, l.url+path, body)); status != want {
		t.Fatalf("POST %s: %d %s, want %d", path, status, text, want)
	}
}

// stop ends evtail as systemd would.
func stop(t *testing.T, p *testenv.Process) testenv.Result {
	t.Helper()
	p.SignalTool("evtail", syscall.SIGTERM)
	return p.Wait().Want(t, 0)
}

// keysOf reads a whole stream, and checks that its marks number its lines.
func keysOf(t *testing.T, text string) (start *stream.Start, keys []string) {
	t.Helper()
	in := stream.NewReader(strings.NewReader(text))
	start, err := in.Start()
	if start == nil || !start.Events {
		t.Fatalf("no start of events (%v) in %s", err, text)
	}
	for {
		b, err := in.Next()
		if errors.Is(err, io.EOF) {
			return start, keys
		}
		if err != nil || b.Mark == nil || b.Mark.Short || b.Mark.Seq == nil || b.Mark.Seq.Upto-b.Mark.Seq.After != int64(len(b.Lines)) {
			t.Fatalf("a bad batch (%v) in %s", err, text)
		}
		for _, line := range b.Lines {
			keys = append(keys, line.Key)
		}
	}
}

func wantKeys(t *testing.T, got []string, want ...string) {
	t.Helper()
	if !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))) {
		t.Errorf("keys = %q, want %q", got, want)
	}
}

func wantText(t *testing.T, text, want string) {
	t.Helper()
	if !strings.Contains(text, want) {
		t.Errorf("no %q in %s", want, text)
	}
}

func writeFile(t *testing.T, name, text string) {
	t.Helper()
	if err := os.WriteFile(filepath.Join(testenv.Dir(t), name), []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
}

func TestWithoutStateAnswersAfterTheLine(t *testing.T) {
	l := listen(t, nil, `evtail --listen $ADDR s3://b/in/ >out`)
	out := func() string {
		text, _ := os.ReadFile(filepath.Join(testenv.Dir(t), "out"))
		return string(text)
	}
	var want []string
	var posts sync.WaitGroup
	for i := range 40 {
		key := fmt.Sprint("in/", i)
		want = append(want, key)
		posts.Go(func() {
			if status, text := send(http.DefaultClient, request(http.MethodPost, l.url, keyLines(key, key, "outside"))); status != http.StatusOK {
				t.Errorf("%d %s", status, text)
			}
			wantText(t, out(), keyLines(key))
		})
	}
	posts.Wait()
	l.post(t, "/", "what is this?", 400)
	http.DefaultClient.CloseIdleConnections()
	wantText(t, stop(t, l.Process).Stderr, "what is this?")
	start, keys := keysOf(t, out())
	wantKeys(t, keys, want...)
	if start.Src != "s3://b/in/" {
		t.Errorf("start = %+v", start)
	}
}

func TestRefusedRuns(t *testing.T) {
	writeFile(t, "comment", "s3://b # photos\n")
	writeFile(t, "utf16", "\xff\xfes\x003\x00")
	writeFile(t, "none", "# nothing\r\n\r\n")
	for args, want := range map[string]string{
		"":                                 "SRC is missing",
		"photos":                           "not a directory",
		"--listen :0 s3://b":               events.TokenVariable,
		"--listen :0 kodo://b":             events.TokenVariable,
		"--listen 8080 s3://b":             "HOST:PORT",
		"s3://a s3://b":                    "--state",
		"--state '' s3://b":                "--state is empty",
		"--drain s3://b":                   "--drain needs --state",
		"--sns-topic photos s3://b":        "arn:aws:sns",
		"--tls-cert none s3://b":           "--tls-key",
		"--state m.db --tls-cert c s3://b": "--tls-cert needs --listen",
		"--state m.db --drain --listen :0 s3://b":      "no --listen",
		"--state m.db --drain s3://b >/dev/null":       "pipe it",
		"--state m.db --drain s3://b":                  "no ledger",
		"--state m.db --sources comment":               "line 1 has white space",
		"--state m.db --sources utf16":                 "UTF-8",
		"--state m.db --sources none":                  "no source",
		"subscribe kodo://b":                           "--url is missing",
		"subscribe --url http://127.0.0.1:1/ kodo://b": events.TokenVariable,
		"unsubscribe s3://b":                           "not a kodo://",
	} {
		wantText(t, testenv.Sh(t, nil, "evtail "+args).Want(t, 2).Stderr, want)
	}
	if _, err := os.Stat(filepath.Join(testenv.Dir(t), "m.db")); err == nil {
		t.Error("a refused run made a ledger")
	}
	wantText(t, testenv.Sh(t, nil, "evtail --listen :0 s3://b | errsink m.db").Want(t, 3).Stderr, "an earlier stage stopped")
}

func TestTLSMetricsAndReadiness(t *testing.T) {
	borrowed := httptest.NewTLSServer(nil) // for its certificate, and a client that trusts it
	defer borrowed.Close()
	cert := borrowed.TLS.Certificates[0]
	key, err := x509.MarshalPKCS8PrivateKey(cert.PrivateKey)
	if err != nil {
		t.Fatal(err)
	}
	writeFile(t, "cert", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert.Certificate[0]})))
	writeFile(t, "key", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})))
	systemd, err := net.ListenPacket("unixgram", filepath.Join(testenv.Dir(t), "n"))
	if err != nil {
		t.Fatal(err)
	}
	defer systemd.Close()

	metrics := testenv.FreeAddr(t)
	l := listen(t, append(tokenEnv, "NOTIFY_SOCKET="+systemd.LocalAddr().String()), `evtail s3://b --listen $ADDR --tls-cert cert --tls-key key --metrics `+metrics)
	message := make([]byte, 64)
	_ = systemd.SetReadDeadline(time.Now().Add(time.Minute))
	n, _, _ := systemd.ReadFrom(message)
	wantText(t, string(message[:n]), "READY=1")

	l.post(t, "/", keyLines("plain"), 400)
	if status, text := send(borrowed.Client(), request(http.MethodPost, strings.Replace(l.url, "http", "https", 1), keyLines("k"))); status != http.StatusOK {
		t.Fatalf("%d %s", status, text)
	}
	_, page := send(http.DefaultClient, request(http.MethodGet, "http://"+metrics+"/metrics", ""))
	wantText(t, page, "objpipe_evtail_accepted_keys_total 1\n")
	_, keys := keysOf(t, stop(t, l.Process).Stdout)
	wantKeys(t, keys, "k")
}

func TestEndsWhenTheNextStageIsGone(t *testing.T) {
	r := testenv.Sh(t, nil, `set -o pipefail; evtail --listen 127.0.0.1:0 s3://b | head -1`).Want(t, 3)
	wantText(t, r.Stderr, "the next stage has ended")
}
