package status

import (
	"bytes"
	"context"
	"errors"
	"html"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"objpipe/internal/ledger"
	"objpipe/internal/store"
	"objpipe/internal/stream"
)

const markup = `</code></td><img src=x onerror="document.title='ran'"><script>document.title='ran'</script>&amp;`

// ledgerWithMarkup has a job whose name, failed key and error all hold HTML.
func ledgerWithMarkup(t *testing.T) *ledger.Ledger {
	l, err := ledger.Open(filepath.Join(t.TempDir(), "m.db"))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { l.Close() })
	var text bytes.Buffer
	w := stream.NewWriter(&text)
	failure := stream.Line{Object: store.Object{Key: "key" + markup}, Report: &stream.Report{Class: store.Denied, Error: "error" + markup}}
	err = errors.Join(
		w.Start(stream.Start{Src: "s3://old", Job: "job" + markup, Route: stream.Route{Stage: stream.StageCopy, Dst: "s3://new"}}),
		w.Batch([]stream.Line{failure}, &stream.Mark{Range: &store.Range{}, Listed: 3, Tally: stream.Tally{Copied: 2, Failed: 1}}),
		w.End(stream.End{}),
		l.NewSpool(0).Append(t.Context(), ledger.Event{Source: "/not-utf8-\xff", Key: "k"}))
	if _, errRecord := l.Record(t.Context(), stream.NewReader(&text), ledger.RecordOptions{Cap: 1}); err != nil || errRecord != nil {
		t.Fatal(err, errRecord)
	}
	return l
}

func TestRoutes(t *testing.T) {
	handler := LocalOnly(Handler(ledgerWithMarkup(t)))
	for _, c := range []struct {
		method, url string
		code        int
		holds       string
	}{
		{http.MethodGet, "http://localhost/metrics", http.StatusOK, `objpipe_job_failures{class="denied",name="job</code>`},
		{http.MethodGet, "http://127.0.0.1:1/metrics", http.StatusOK, "objpipe_job_events_waiting{name=\"follow: /not-utf8-\uFFFD\"} 1"},
		{http.MethodGet, "http://[::1]:1/status.json", http.StatusOK, `"copied":2`},
		{http.MethodGet, "http://localhost/", http.StatusOK, "key&lt;/code&gt;"},
		{http.MethodPost, "http://localhost/", http.StatusMethodNotAllowed, ""},
		{http.MethodGet, "http://site.example/", http.StatusMisdirectedRequest, "loopback"},
	} {
		reply := httptest.NewRecorder()
		handler.ServeHTTP(reply, httptest.NewRequest(c.method, c.url, nil))
		if reply.Code != c.code || !strings.Contains(reply.Body.String(), c.holds) {
			t.Errorf("%s %s: %d\n%s", c.method, c.url, reply.Code, reply.Body)
		}
	}
}

func TestMarkupStaysTextInABrowser(t *testing.T) {
	chromium, err := exec.LookPath("chromium")
	if err != nil {
		t.Skip("chromium is not on PATH")
	}
	handler := Handler(ledgerWithMarkup(t))
	var loads atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		loads.Add(1)
		handler.ServeHTTP(w, r)
	}))
	defer server.Close()

	args := []string{
		"--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking", "--disable-component-update",
		"--disable-sync", "--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
		"--user-data-dir=" + t.TempDir(), "--virtual-time-budget=7000", "--dump-dom",
	}
	if os.Geteuid() == 0 {
		args = append(args, "--no-sandbox")
	}
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	defer cancel()
	out, err := exec.CommandContext(ctx, chromium, append(args, server.URL)...).Output()
	if err != nil {
		t.Fatal(err)
	}
	dom := string(out)
	if loads.Load() < 2 {
		t.Error("the page did not refresh itself")
	}
	if strings.Contains(dom, "<img") || strings.Count(dom, "<script") != 1 || !strings.Contains(dom, "<title>objpipe status</title>") {
		t.Errorf("markup became elements:\n%s", dom)
	}
	for _, field := range []string{"job", "key", "error"} {
		if !strings.Contains(html.UnescapeString(dom), field+markup) {
			t.Errorf("the %s is not shown as it is", field)
		}
	}
}
