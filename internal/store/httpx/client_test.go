package httpx

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"objpipe/internal/store"
)

func TestOnlyPassingFaultsAreTriedAgain(t *testing.T) {
	for _, c := range []struct {
		err  error
		want int
	}{
		{store.Errorf(store.Unavailable, "x"), 4},
		{store.Errorf(store.Throttled, "x"), 12},
		{Again(store.Errorf(store.Checksum, "x")), 4},
		{store.Errorf(store.Denied, "x"), 1},
		{errors.New("x"), 1},
	} {
		synctest.Test(t, func(t *testing.T) {
			tries := 0
			err := New(store.Options{Attempts: 4}).Do(t.Context(), "GET", func(*Attempt) error { tries++; return c.err })
			if tries != c.want || store.AttemptsOf(err) != c.want || store.ClassOf(err) != store.ClassOf(c.err) {
				t.Errorf("%s: %d tries, then %v", store.ClassOf(c.err), tries, err)
			}
		})
	}
}

// The store takes 200 requests a second, and 64 workers would send it 6,400.
func TestThrottlingSlowsTheClientUntilItEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, began := New(store.Options{}), time.Now()
		var perSecond [40]atomic.Int64
		for range 64 {
			go func() {
				for time.Since(began) < 39*time.Second {
					_ = client.Do(t.Context(), "PUT", func(*Attempt) error {
						second := min(time.Since(began)/time.Second, 39)
						n := perSecond[second].Add(1)
						time.Sleep(10 * time.Millisecond)
						if second < 20 && float64(n) > 10+200*(time.Since(began).Seconds()-float64(second)) {
							return store.Errorf(store.Throttled, "slow down")
						}
						return nil
					})
				}
			}()
		}
		time.Sleep(5 * time.Minute)
		if during, after := perSecond[18].Load(), perSecond[38].Load(); during > 400 || during < 50 || after < 6000 {
			t.Errorf("%d requests a second under the cap, %d after it", during, after)
		}
	})
}

func get(t *testing.T, client *Client, url string, size int) error {
	return client.Do(t.Context(), "GET", func(a *Attempt) error {
		req, err := http.NewRequestWithContext(a.Context(), http.MethodGet, url, nil)
		if err != nil {
			return err
		}
		resp, err := a.RoundTrip(req)
		if err != nil {
			return err
		}
		return a.ReadObject(resp, make([]byte, size))
	})
}

func TestTricklesAndSilenceAreCut(t *testing.T) {
	for _, pause := range []time.Duration{20 * time.Millisecond, time.Hour} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			for r.Context().Err() == nil {
				_, _ = w.Write([]byte("x"))
				w.(http.Flusher).Flush()
				select {
				case <-time.After(pause):
				case <-r.Context().Done():
				}
			}
		}))
		err := get(t, New(store.Options{Attempts: 2, Stall: 100 * time.Millisecond}), server.URL, 1<<20)
		if !errors.Is(err, errStalled) || store.AttemptsOf(err) != 2 {
			t.Errorf("a byte every %s: %v", pause, err)
		}
		server.Close()
	}
}

func TestOurOwnLimitIsNoStall(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(make([]byte, 250)) }))
	defer server.Close()
	if err := get(t, New(store.Options{Attempts: 1, Stall: time.Second, Bandwidth: store.NewBandwidth(100)}), server.URL, 250); err != nil {
		t.Error(err)
	}
}

func TestErrorsHoldNoURL(t *testing.T) {
	server := httptest.NewServer(nil)
	server.Close()
	err := get(t, New(store.Options{Attempts: 1}), server.URL+"/k?token=secret", 1)
	if store.ClassOf(err) != store.Unavailable || strings.Contains(err.Error(), "secret") || strings.Contains(err.Error(), "127.0.0.1") {
		t.Errorf("got %v", err)
	}
}
