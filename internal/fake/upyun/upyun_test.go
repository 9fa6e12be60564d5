package upyun_test

import (
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"objpipe/internal/fake/upyun"
	"objpipe/internal/testenv"
)

func request(t *testing.T, s *testenv.FakeUpyun, method, uri, signedURI string) (int, string) {
	t.Helper()
	req, err := http.NewRequestWithContext(t.Context(), method, s.URL+uri, nil)
	if err != nil {
		t.Fatal(err)
	}
	date := s.Now().Format(http.TimeFormat)
	req.Header.Set("Date", date)
	req.Header.Set("Authorization", s.Authorization(method, signedURI, date, ""))
	resp, err := http.DefaultTransport.RoundTrip(req)
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	reply, _ := io.ReadAll(resp.Body)
	return resp.StatusCode, string(reply)
}

func TestAwkwardReplies(t *testing.T) {
	s := testenv.Upyun(t)
	for _, key := range []string{"a/x y", "a.txt"} {
		if err := s.PutFile("b", upyun.File{Key: key, Body: []byte("bytes"), ModTime: time.Unix(7, 0)}); err != nil {
			t.Fatal(err)
		}
	}
	for _, c := range []struct {
		uri, signed string
		status      int
		body        string
	}{
		{"/b/", "/b/", 200, "a\tF\t4096\t7\na.txt\tN\t5\t7"},
		{"/b/a//x%20y", "/b/a//x%20y", 200, "bytes"},
		{"/b/a/x%20y", "/b/a/x y", 401, "40100005"},
		{"/b/none", "/b/none", 404, "40400001"},
		{"/none/a", "/none/a", 401, "40100012"},
	} {
		if status, body := request(t, s, "GET", c.uri, c.signed); status != c.status || !strings.Contains(body, c.body) {
			t.Errorf("%s gave %d %q", c.uri, status, body)
		}
	}
	for _, key := range []string{"a", "a.txt/below", "a//b", "tab\t"} {
		if s.Put("b", key, nil) == nil {
			t.Errorf("the tree took %q", key)
		}
	}
}

func TestVerbs(t *testing.T) {
	s := testenv.Upyun(t)
	for _, verb := range []string{"fill?bucket=b&n=5&shape=date", "put?bucket=b&key=d/k", "delete?bucket=b&key=2021", "modes?reversed"} {
		if status, reply := request(t, s, "POST", "/_lab/"+verb, ""); status != http.StatusOK {
			t.Fatalf("%s: %s", verb, reply)
		}
	}
	if keys := s.Keys("b"); !slices.Equal(keys, []string{"d/k"}) {
		t.Errorf("keys are %q", keys)
	}
}
