package testenv

import (
	"testing"

	"objpipe/internal/fake/kodo"
	"objpipe/internal/fake/upyun"
)

// A Service is the address of a fake that does not speak S3.
type Service struct{ URL string }

// Env returns the variables that make a location of each name mean this server.
func (s Service) Env(names ...string) []string {
	return Endpoint{s.URL, accessKey, secretKey}.Env(names...)
}

// Setenv puts Env into the test's own environment.
func (s Service) Setenv(t testing.TB, names ...string) {
	Endpoint{s.URL, accessKey, secretKey}.Setenv(t, names...)
}

// A FakeKodo is an in-memory Kodo on loopback. Its Env leaves the download domain to discovery.
type FakeKodo struct {
	*kodo.Server
	Service
}

// Kodo starts the Kodo fake with these buckets.
func Kodo(t testing.TB, buckets ...string) *FakeKodo {
	t.Helper()
	s := kodo.New(accessKey, secretKey)
	s.MakeBucket(buckets...)
	t.Cleanup(s.Close)
	return &FakeKodo{s, Service{Serve(t, s)}}
}

// A FakeUpyun is an in-memory Upyun on loopback.
type FakeUpyun struct {
	*upyun.Server
	Service
}

// Upyun starts the Upyun fake with these buckets.
func Upyun(t testing.TB, buckets ...string) *FakeUpyun {
	t.Helper()
	s := upyun.New(accessKey, secretKey)
	s.MakeBucket(buckets...)
	return &FakeUpyun{s, Service{Serve(t, s)}}
}
