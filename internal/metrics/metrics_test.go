package metrics

import (
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"

	"objpipe/internal/store"
	"objpipe/internal/testenv"
)

func TestServe(t *testing.T) {
	counter := prometheus.NewCounter(prometheus.CounterOpts{Name: "things_total"})
	counter.Add(3)
	addr := testenv.FreeAddr(t)
	stop, err := Serve(addr, counter)
	if err != nil {
		t.Fatal(err)
	}
	defer stop()
	reply, err := http.Get("http://" + addr + "/metrics")
	if err != nil {
		t.Fatal(err)
	}
	defer reply.Body.Close()
	if body, err := io.ReadAll(reply.Body); err != nil || !strings.Contains(string(body), "things_total 3") {
		t.Fatalf("got %s, %v", body, err)
	}
	for _, bad := range []string{addr, "9000"} {
		if _, err := Serve(bad); store.ClassOf(err) != store.Config {
			t.Errorf("%s: got %v", bad, err)
		}
	}
}
