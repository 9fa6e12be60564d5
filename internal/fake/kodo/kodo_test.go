package kodo_test

import (
	"encoding/json"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/qiniu/go-sdk/v7/auth"
	"github.com/qiniu/go-sdk/v7/storage"

	"objpipe/internal/fake/kodo"
	"objpipe/internal/testenv"
)

func request(t *testing.T, method, url, body string) (*http.Response, string) {
	t.Helper()
	req, err := http.NewRequestWithContext(t.Context(), method, url, strings.NewReader(body))
	if err != nil {
		t.Fatal(err)
	}
	req.Header.Set("Accept-Encoding", "gzip")
	resp, err := http.DefaultTransport.RoundTrip(req)
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	reply, _ := io.ReadAll(resp.Body)
	return resp, string(reply)
}

// Qiniu's SDK is a client that owes nothing to the provider.
func TestQiniusSDKTakesItForKodo(t *testing.T) {
	s := testenv.Kodo(t, "b")
	for _, key := range []string{"a", "商家/b c", "z"} {
		s.PutObject("b", kodo.Object{Key: key, Body: []byte("etag"), MimeType: "text/plain"})
	}
	keys := auth.New(s.AccessKey, s.SecretKey)
	config := &storage.Config{RsHost: s.URL, RsfHost: s.URL, CentralRsHost: strings.TrimPrefix(s.URL, "http://")}
	sdk := storage.NewBucketManager(keys, config)

	first, _, marker, _, _ := sdk.ListFiles("b", "", "", "", 2)
	rest, _, _, more, err := sdk.ListFiles("b", "", "", marker, 2)
	if err != nil || len(first) != 2 || len(rest) != 1 || more || rest[0].Key != "商家/b c" {
		t.Errorf("listed %v then %v, %v", first, rest, err)
	}
	results, err := sdk.Batch([]string{storage.URIStat("b", "none"), storage.URIStat("b", "a")})
	if err != nil || results[0].Code != 612 || results[1].Data.Hash != "FpLiADEaVoALPkdb8tJEJyRTXoe_" {
		t.Errorf("batch gave %+v, %v", results, err)
	}
	if _, err := storage.NewBucketManager(auth.New(s.AccessKey, "wrong"), config).Stat("b", "a"); err == nil {
		t.Error("a wrong secret passes")
	}

	for life, status := range map[time.Duration]int{time.Hour: http.StatusOK, -time.Hour: http.StatusUnauthorized} {
		url := storage.MakePrivateURLv2(keys, s.URL+kodo.DownloadPath("b"), "商家/b c", time.Now().Add(life).Unix())
		resp, _ := request(t, "GET", url, "")
		if resp.StatusCode != status || status == http.StatusOK && !strings.HasSuffix(resp.Header.Get("Etag"), `.gz"`) {
			t.Errorf("a URL good for %s gave %s, %v", life, resp.Status, resp.Header)
		}
	}
}

func TestNotifications(t *testing.T) {
	s := testenv.Kodo(t, "b")
	s.SetModes(kodo.Modes{Delivery: kodo.Delivery{Shuffled: true, Doubled: true}})
	var mu sync.Mutex
	var got []string
	refusals := 3
	url := testenv.Serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		if refusals--; refusals >= 0 {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		var envelope struct{ Message string }
		var event map[string]any
		if json.NewDecoder(r.Body).Decode(&envelope) != nil || json.Unmarshal([]byte(envelope.Message), &event) != nil {
			t.Error("the body is not JSON in a string")
		}
		to, _ := event["dest_key"].(string)
		got = append(got, event["event"].(string)+" "+event["key"].(string)+" "+to)
	}))
	s.AddRule("b", kodo.Rule{Prefix: "in/", CallbackURLs: []string{url}})

	s.Put("b", "out", nil)
	s.Move("b", "out", "b", "in/a")
	s.SetMeta("b", "in/a", map[string]string{"k": "v"})
	s.SetDisabled("b", "in/a", true)
	s.Delete("b", "in/a")
	if err := s.Drain(t.Context()); err != nil {
		t.Fatal(err)
	}
	mu.Lock()
	defer mu.Unlock()
	want := slices.Repeat([]string{"move out in/a", "disable in/a ", "delete in/a "}, 2)
	if !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))) {
		t.Errorf("got %q", got)
	}
}

func TestVerbs(t *testing.T) {
	s := testenv.Kodo(t)
	for _, verb := range []string{"fill?bucket=b&n=5&size=10", "put?bucket=b&key=k", "delete?bucket=b&key=extra", "modes?markers=refused&doubled", "drain"} {
		if resp, reply := request(t, "POST", s.URL+"/_lab/"+verb, `"extra"`); resp.StatusCode != http.StatusOK {
			t.Fatalf("%s: %s", verb, reply)
		}
	}
	if resp, _ := request(t, "POST", s.URL+"/_lab/modes?cdn=misspelt", ""); resp.StatusCode != http.StatusBadRequest {
		t.Errorf("an unknown mode gave %s", resp.Status)
	}
	if m := s.Modes(); len(s.Keys("b")) != 6 || m.Markers != kodo.MarkersRefused || !m.Delivery.Doubled {
		t.Errorf("keys %q, modes %+v", s.Keys("b"), m)
	}
}
