package testenv

import (
	"net"
	"net/http"
	"testing"

	"objpipe/internal/fake/cubefs"
	"objpipe/internal/fake/s3lab"
)

const accessKey, secretKey = "labkey", "labsecret"

// A Fake is an in-memory S3 server on loopback.
type Fake struct {
	*s3lab.Server
	Endpoint
}

// Lab starts the S3 fake with these buckets. It checks signatures, until
// Authorize is called with no credentials.
func Lab(t testing.TB, buckets ...string) *Fake {
	t.Helper()
	return serveFake(t, s3lab.New(), buckets)
}

// CubeFS is Lab for the CubeFS fake.
func CubeFS(t testing.TB, buckets ...string) *Fake {
	t.Helper()
	return serveFake(t, cubefs.New(), buckets)
}

func serveFake(t testing.TB, s *s3lab.Server, buckets []string) *Fake {
	t.Helper()
	s.MakeBucket(buckets...)
	s.Authorize(s3lab.Credential{AccessKey: accessKey, SecretKey: secretKey})
	return &Fake{s, Endpoint{Serve(t, s), accessKey, secretKey}}
}

// Serve serves h on loopback until the test ends, and returns its URL. Unlike
// an httptest.Server it does not wait for requests that are stalled or held.
func Serve(t testing.TB, h http.Handler) string {
	t.Helper()
	l, err := net.Listen("tcp", loopback(0))
	if err != nil {
		t.Fatal(err)
	}
	server := &http.Server{Handler: h}
	go func() { _ = server.Serve(l) }() // ends with Close
	t.Cleanup(func() { _ = server.Close() })
	return "http://" + l.Addr().String()
}
