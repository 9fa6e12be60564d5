package testenv

import (
	"testing"

	"objpipe/internal/fake/kodo"
)

// A FakeKodo is an in-memory Kodo on loopback. Env and Setenv make
// kodo://name@bucket mean it, with the download domain left to discovery.
type FakeKodo struct {
	*kodo.Server
	URL      string
	endpoint Endpoint
}

// Kodo starts the Kodo fake with these buckets.
func Kodo(t testing.TB, buckets ...string) *FakeKodo {
	t.Helper()
	s := kodo.New(accessKey, secretKey)
	s.MakeBucket(buckets...)
	t.Cleanup(s.Close)
	url := Serve(t, s)
	return &FakeKodo{s, url, Endpoint{url, accessKey, secretKey}}
}

// Env returns the variables for each of the names.
func (f *FakeKodo) Env(names ...string) []string { return f.endpoint.Env(names...) }

// Setenv puts Env into the test's own environment.
func (f *FakeKodo) Setenv(t testing.TB, names ...string) { f.endpoint.Setenv(t, names...) }
