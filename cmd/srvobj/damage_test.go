package main

import (
	"net/http"
	"sync/atomic"
	"testing"

	"objpipe/internal/fake/s3lab"
	"objpipe/internal/fake/weather"
	"objpipe/internal/testenv"
)

// CubeFS stores a body before it checks it, and a hit is served unchecked.
func TestADamagedFillIsNeverVisible(t *testing.T) {
	t.Parallel()
	src, dst, addr := testenv.Lab(t), testenv.CubeFS(t, "dst"), testenv.FreeAddr(t)
	src.Put("src", "k", []byte("hello"), nil)
	var damaged atomic.Bool
	dst.SetHook(func(c *s3lab.Call) bool {
		if c.R.Method == http.MethodPut && !damaged.Swap(true) {
			c.Fault = weather.Flip
		}
		return false
	})
	dst.OnChange(func(c s3lab.Change) {
		if c.Object != nil && string(c.Object.Bytes()) != "hello" {
			t.Errorf("the destination held %q", c.Object.Bytes())
		}
	})
	testenv.Start(t, append(src.Env("old"), dst.Env("new")...), "srvobj --tombstones gone --listen "+addr+" s3://old@src s3://new@dst").WaitListening(addr)
	proxy := dst.Endpoint
	proxy.URL = "http://" + addr
	proxy.Expect(t, http.MethodGet, "/dst/k", nil, "", http.StatusOK, "hello")
	if !damaged.Load() || dst.OpenUploads() > 0 {
		t.Errorf("damaged: %t; open uploads: %d", damaged.Load(), dst.OpenUploads())
	}
}
