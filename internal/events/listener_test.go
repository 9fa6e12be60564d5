package events

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"

	"objpipe/internal/ledger"
	"objpipe/internal/store"
)

const testToken = "s3cr+t/tok="

// A rig is a Listener whose sink and log are in memory.
type rig struct {
	*Listener
	mu                   sync.Mutex
	events, kept, logged []string
	full                 bool
}

func (r *rig) note(list *[]string, text string) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.full && list != &r.logged {
		return errors.New("the disk is full")
	}
	*list = append(*list, text)
	return nil
}

func (r *rig) Append(_ context.Context, events ...ledger.Event) (err error) {
	for _, e := range events {
		err = r.note(&r.events, e.Source+" "+e.Key)
	}
	return err
}

func (r *rig) KeepUnreadable(_ context.Context, reason string, body []byte) error {
	return r.note(&r.kept, reason+": "+string(body))
}

func sourcesAt(t testing.TB, locations ...string) (sources []Source) {
	for _, text := range locations {
		loc, err := store.ParseLocation(text)
		if err != nil {
			t.Fatal(err)
		}
		sources = append(sources, Source{Location: loc})
	}
	return sources
}

func newRig(t *testing.T, config Config) *rig {
	r := new(rig)
	config.Logf = func(format string, args ...any) { _ = r.note(&r.logged, fmt.Sprintf(format, args...)) }
	var err error
	if r.Listener, err = NewListener(config); err != nil {
		t.Fatal(err)
	}
	r.Sink = r
	return r
}

// send makes a request with headers given as name, value, name, value.
func (r *rig) send(method, target, body string, headers ...string) *httptest.ResponseRecorder {
	req := httptest.NewRequest(method, target, strings.NewReader(body))
	for pair := range slices.Chunk(headers, 2) {
		req.Header.Set(pair[0], pair[1])
	}
	w := httptest.NewRecorder()
	r.ServeHTTP(w, req)
	return w
}

func (r *rig) post(target, body string) *httptest.ResponseRecorder {
	return r.send(http.MethodPost, target, body, "Authorization", "Bearer "+testToken)
}

// expect checks an answer, and the events taken since the last check.
func (r *rig) expect(t *testing.T, w *httptest.ResponseRecorder, status int, events ...string) {
	t.Helper()
	if w.Code != status || !slices.Equal(r.events, events) {
		t.Errorf("got %d %q with events %q, want %d with %q", w.Code, w.Body, r.events, status, events)
	}
	r.events = nil
}

func TestRouting(t *testing.T) {
	r := newRig(t, Config{Token: NewToken(testToken), Sources: sourcesAt(t,
		"kodo://photos", "s3://a@photos", "s3://b@photos", "kodo://docs/2024/", "kodo://docs/2025/", "s3://gateway", "upyun://u1", "upyun://u2", "/srv/mounted")})
	minio := func(bucket string) string { return s3Body("minio:s3", "s3:ObjectCreated:Put", bucket, "k") }
	const upyun, plain = "code=200&url=%2Fk", `{"key":"k"}`
	for _, c := range []struct {
		name, path, body string
		status           int
		want             []string
	}{
		{"Kodo's bucket", "/", kodoPut("photos", "k"), 200, []string{"kodo://photos k"}},
		{"either S3 bucket", "/events", minio("photos"), 200, []string{"s3://a@photos k", "s3://b@photos k"}},
		{"one S3 bucket", "/to/b@photos", minio("photos"), 200, []string{"s3://b@photos k"}},
		{"Kodo read through its gateway", "/", kodoPut("gateway", "k"), 200, []string{"s3://gateway k"}},
		{"a mounted bucket", "/", minio("mounted"), 200, []string{"/srv/mounted k"}},
		{"a prefix", "/", kodoPut("docs", "2025/k"), 200, []string{"kodo://docs/2025/ 2025/k"}},
		{"outside the prefixes", "/", kodoPut("docs", "2023/k"), 200, nil},
		{"another bucket", "/", kodoPut("other", "k"), 200, nil},
		{"another provider's bucket", "/", minio("docs"), 200, nil},
		{"a move between buckets", "/", kodoBody(`{"event":"move","bucket":"photos","key":"k","dest_bucket":"docs","dest_key":"2024/k"}`), 200,
			[]string{"kodo://photos k", "kodo://docs/2024/ 2024/k"}},
		{"Upyun by path", "/to/u2", upyun, 200, []string{"upyun://u2 k"}},
		{"Upyun with no path", "/", upyun, 200, []string{"upyun://u1 k", "upyun://u2 k"}},
		{"a line by path", "/to/kodo/photos/", plain, 200, []string{"kodo://photos k"}},
		{"a line by field", "/", `{"key":"k","bucket":"u1"}`, 200, []string{"upyun://u1 k"}},
		{"a line for no bucket", "/", plain, 400, nil},
		{"a mistyped path", "/to/fotos", plain, 503, nil},
	} {
		t.Run(c.name, func(t *testing.T) { r.expect(t, r.post(c.path, c.body), c.status, c.want...) })
	}
}

func TestToken(t *testing.T) {
	r := newRig(t, Config{Token: NewToken(testToken + "\r\n"), Sources: sourcesAt(t, "s3://b")})
	for _, c := range []struct {
		query, authorization string
		status               int
	}{
		{"", "bearer " + testToken, 200},
		{"", "Basic dXNlcjpzM2NyK3QvdG9rPQ==", 200},
		{"?token=" + testToken, "", 200},
		{"?token=" + url.QueryEscape(testToken), "QBox ak:unchecked", 200},
		{"", "", 401},
		{"?token=", "Bearer ", 401},
		{"", "Bearer " + testToken[:5], 401},
		{"?token=" + testToken + "x", "", 401},
		{"", "Qiniu ak:wrong", 503},
		{"", "UPYUN op:wrong", 503},
	} {
		var want []string
		if c.status == 200 {
			want = []string{"s3://b k"}
		}
		r.expect(t, r.send("POST", "/"+c.query, `{"key":"k"}`, "Authorization", c.authorization), c.status, want...)
	}
	if got := r.Counts.Refused.Load(); got != 6 {
		t.Errorf("%d refusals counted, want 6", got)
	}
}

func TestSignatureSpeaksOnlyForItsSources(t *testing.T) {
	sources := sourcesAt(t, "kodo://mine", "kodo://theirs")
	sources[0].Signed = func(*http.Request, []byte) bool { return true }
	sources[1].Signed = func(*http.Request, []byte) bool { return false }
	r := newRig(t, Config{Sources: sources})
	r.expect(t, r.send("POST", "/", kodoPut("mine", "k"), "Authorization", "Qiniu x"), 200, "kodo://mine k")
	r.expect(t, r.send("POST", "/", kodoPut("theirs", "k"), "Authorization", "Qiniu x"), 503)
	r.expect(t, r.send("POST", "/", kodoPut("unfollowed", "k"), "Authorization", "Qiniu x"), 200)
	r.expect(t, r.send("POST", "/?token=", kodoPut("mine", "k"), "Authorization", "Bearer "), 401)
}

func TestOnlyLoopbackIsOpen(t *testing.T) {
	r := newRig(t, Config{Sources: sourcesAt(t, "s3://b")})
	for _, addr := range []string{":0", "0.0.0.0:0", "[::]:0"} {
		if _, err := r.Listen(addr, "", ""); store.ClassOf(err) != store.Config || !strings.Contains(err.Error(), TokenVariable) {
			t.Errorf("listening on %s: %v", addr, err)
		}
	}
	socket, err := r.Listen("127.0.0.1:0", "", "")
	if err != nil {
		t.Fatal(err)
	}
	defer socket.Close()
	r.expect(t, r.send("POST", "/", `{"key":"k"}`), 200, "s3://b k")
	r.expect(t, r.send("POST", "/", `{"key":"k"}`, "Origin", "https://example.com"), 401)
}

func TestProbes(t *testing.T) {
	r := newRig(t, Config{Token: NewToken(testToken), Sources: sourcesAt(t, "s3://b")})
	r.expect(t, r.send("HEAD", "/events", ""), 200)
	r.expect(t, r.send("GET", "/healthz", ""), 200)
	r.expect(t, r.post("/", "{}"), 200)
	r.expect(t, r.post("/", ""), 200)
	r.expect(t, r.send("GET", "/?key=k", ""), 405)
	if len(r.kept) > 0 {
		t.Errorf("kept %q", r.kept)
	}
}

func TestUnreadableBodiesAreKeptWithoutTheToken(t *testing.T) {
	r := newRig(t, Config{Token: NewToken(testToken), Sources: sourcesAt(t, "s3://b")})
	r.expect(t, r.post("/?token="+testToken, `{"key":"k"} {"mine":"`+testToken+" "+url.QueryEscape(testToken)), 400, "s3://b k")
	r.expect(t, r.post("/", `{"Records":[{"opaqueData":"s3cr+t\/tok="}]}`), 202)
	r.expect(t, r.post("/", kodoPut(testToken, "k")), 200)
	if len(r.kept) != 2 || !strings.Contains(r.kept[0], `{"mine":"[token] [token]`) || r.Counts.Unreadable.Load() != 2 || len(r.logged) != 3 {
		t.Errorf("kept %q, logged %q, counted %s", r.kept, r.logged, &r.Counts)
	}
	if text := fmt.Sprint(r.kept, r.logged); strings.Contains(text, "s3cr") {
		t.Errorf("the token is in %s", text)
	}
}

func TestNothingIsAcknowledgedUnlessStored(t *testing.T) {
	r := newRig(t, Config{Token: NewToken(testToken), Sources: sourcesAt(t, "s3://b")})
	r.expect(t, r.post("/", `{"key":"k"}`+strings.Repeat(" ", MaxBody)), 413)
	r.full = true
	r.expect(t, r.post("/", `{"key":"k"}`), 503)
	r.expect(t, r.post("/", `{"Records":[{}]}`), 503)
	r.expect(t, r.send("GET", "/healthz", ""), 503)
}
