package s3lab_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"objpipe/internal/fake/s3lab"
	"objpipe/internal/fake/weather"
)

func (l lab) verb(verb, body, reply string) {
	l.t.Helper()
	l.want("POST", "/_lab/"+verb, body, 200, reply)
}

func (l lab) always(fault weather.Fault) {
	l.SetWeather(weather.Conditions{FaultRate: 1, Faults: []weather.Fault{fault}, TricklePause: time.Hour})
}

func TestFillDiffAndCounts(t *testing.T) {
	l := newLab(t)
	for _, shape := range s3lab.Shapes() {
		l.verb("fill?bucket=src&n=500&size=10&mixed&shape="+shape, `"a" "b" "c"`, "")
		l.verb("fill?bucket=dst&n=500&size=10&mixed&shape="+shape, `"a" "b" "c"`, "")
		if d := l.Diff("src", "dst"); !d.Clean() || d.Same != 503 {
			t.Errorf("two fills of %s: %+v", shape, d)
		}
	}
	l.Counts()
	l.want("DELETE", "/dst/a", "", 204, "")
	l.want("PUT", "/dst/b", "other", 200, "")
	l.want("PUT", "/dst/extra", "x", 200, "")
	l.Edit("dst", "c", func(o *s3lab.Object) { o.Header.Del("Cache-Control") })
	l.verb("diff?src=src&dst=dst", "", `{"same":500,"missing":1,"content":1,"headers":1,"extra":1}`)
	if n := l.PeekCounts().Requests(); n != 3 {
		t.Errorf("counted %d requests", n)
	}
	l.verb("counts", "", `{"bytes_in":6,"delete":1,"put":2}`)
	l.verb("counts", "", `{}`)
}

func TestVerbsRefuseMistakes(t *testing.T) {
	l := newLab(t)
	for _, verb := range []string{
		"wether", "weather?latancy=1s", "weather?latency=5", "weather?faults=404", "fill", "fill?bucket=b&shape=round",
		"fill?bucket=b&n=-1", "diff?src=b&dst=none", "refuse?every=5",
	} {
		l.want("POST", "/_lab/"+verb, "", 400, "")
	}
}

func TestRefusedWrites(t *testing.T) {
	l := newLab(t, "0", "1", "2")
	l.MakeBucket("dst")
	l.verb("refuse?bucket=dst&every=2&of=b&prefix=p/", `"named"`, "")
	for key, status := range map[string]int{"0": 403, "1": 200, "2": 403, "p/x": 403, "named": 403} {
		l.want("PUT", "/dst/"+key, "", status, "")
		l.want("PUT", "/b/"+key, "", 200, "")
	}
	l.verb("refuse", "", "")
	l.want("PUT", "/dst/0", "", 200, "")
}

func TestQuickFaults(t *testing.T) {
	l := newLab(t, "a", "b", "c", "d")
	l.always(weather.Busy)
	l.want("GET", "/b/a", "", 503, "SlowDown")
	l.always(weather.Broken)
	l.want("GET", "/b/a", "", 500, "InternalError")
	l.always(weather.Flip)
	l.want("GET", "/b/a", "", 200, "0123446789")
	l.want("PUT", "/b/e", "x", 400, "Mismatch")
	l.always(weather.Short)
	l.want("GET", "/b", "", 200, "<KeyCount>3</KeyCount><MaxKeys>1000</MaxKeys><IsTruncated>true")
	l.always(weather.Reset)
	if _, err := l.Try("PUT", "/b/e", nil, nil); err == nil || l.Get("b", "e") != nil {
		t.Errorf("a reset PUT gave %v and stored %v", err, l.Get("b", "e"))
	}
	l.always(weather.Cut)
	if _, err := l.Try("PUT", "/b/e", nil, nil); err == nil || l.Get("b", "e") == nil {
		t.Errorf("a cut PUT gave %v and stored %v", err, l.Get("b", "e"))
	}
	if reply, err := l.Try("GET", "/b/a", nil, nil); err == nil || string(reply.Body) != "01234" {
		t.Errorf("a cut GET gave %q and %v", reply.Body, err)
	}
}

func TestSlowFaultsLastUntilTheClientLeaves(t *testing.T) {
	for fault, want := range map[weather.Fault]string{weather.Stall: "01234", weather.Trickle: "0"} {
		l := newLab(t, "k")
		l.Authorize()
		l.always(fault)
		ctx, cancel := context.WithCancel(t.Context())
		req, _ := http.NewRequestWithContext(ctx, http.MethodGet, l.URL+"/b/k", nil)
		resp, err := http.DefaultClient.Do(req)
		if err != nil {
			t.Fatal(err)
		}
		got := make([]byte, len(want))
		if _, err := io.ReadFull(resp.Body, got); err != nil || string(got) != want {
			t.Errorf("%s began with %q and %v", fault, got, err)
		}
		time.AfterFunc(30*time.Millisecond, cancel)
		if rest, err := io.ReadAll(resp.Body); len(rest) > 0 || !errors.Is(err, context.Canceled) {
			t.Errorf("%s went on with %q and %v", fault, rest, err)
		}
		resp.Body.Close()
	}
}

func TestSeedFixesTheFaults(t *testing.T) {
	l := newLab(t, "k")
	statuses := func(seed int) (got []int) {
		l.verb(fmt.Sprintf("weather?fault-rate=0.5&faults=500,503&seed=%d", seed), "", "")
		for range 30 {
			got = append(got, l.Do(t, "HEAD", "/b/k", nil, nil).Status)
		}
		return got
	}
	if first := statuses(1); !slices.Equal(first, statuses(1)) || slices.Equal(first, statuses(2)) {
		t.Error("the seed does not decide the faults")
	}
}

func TestRateCapClockAndIgnoredConditions(t *testing.T) {
	l := newLab(t, "k")
	l.verb("weather?max-rate=0.001", "", "")
	l.want("GET", "/b/k", "", 200, "")
	l.want("GET", "/b/k", "", 503, "SlowDown")

	l.verb("weather?clock-offset=20m", "", "")
	date, _ := http.ParseTime(l.want("GET", "/b/k", "", 403, "RequestTimeTooSkewed").Header.Get("Date"))
	if time.Until(date) < 15*time.Minute {
		t.Errorf("the server's date is %s", date)
	}
	l.verb("weather?ignore-if", "", "")
	l.want("PUT", "/b/k", "", 200, "", "If-None-Match", "*")
}

func TestHookAndGate(t *testing.T) {
	l := newLab(t, "k")
	l.SetServerHeader("MinIO")
	l.SetHook(func(c *s3lab.Call) bool {
		if c.Key == "k" {
			c.Fail(504, "Timeout")
		}
		return c.Key == "k"
	})
	if got := l.want("GET", "/b/k", "", 504, "Timeout").Header.Get("Server"); got != "MinIO" {
		t.Errorf("Server is %q", got)
	}
	l.want("GET", "/b/other", "", 404, "")

	changes := make(chan string, 3)
	l.OnChange(func(c s3lab.Change) {
		if c.Object == nil {
			changes <- "deleted"
		} else {
			changes <- string(c.Object.Bytes())
		}
	})
	gate := l.Hold(func(c *s3lab.Call) bool { return c.Op == s3lab.OpPut })
	go func() { _, _ = l.Try("PUT", "/b/k", nil, []byte("held")) }() // its change is awaited below
	<-gate.Held
	l.want("PUT", "/b/k", "second", 200, "")
	l.Delete("b", "k")
	gate.Release()
	if got := strings.Join([]string{<-changes, <-changes, <-changes}, " "); got != "second deleted held" {
		t.Errorf("the changes were %q", got)
	}
}

// BenchmarkServe measures the server's own cost, which blurs every client's figures.
func BenchmarkServe(b *testing.B) {
	s := s3lab.New()
	if err := s.Fill(s3lab.Fill{Bucket: "b", N: 100_000, Size: 4096, Keys: []string{"k"}}); err != nil {
		b.Fatal(err)
	}
	body := strings.Repeat("x", 4096)
	for name, request := range map[string][2]string{"get": {"GET", "/b/k"}, "put": {"PUT", "/b/new"}, "list": {"GET", "/b?encoding-type=url"}} {
		b.Run(name, func(b *testing.B) {
			r := httptest.NewRequest(request[0], request[1], nil)
			for b.Loop() {
				r.Body = io.NopCloser(strings.NewReader(body))
				s.ServeHTTP(&httptest.ResponseRecorder{}, r)
			}
		})
	}
}
