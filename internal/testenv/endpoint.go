package testenv

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"

	"objpipe/internal/store"
)

const region = "us-east-1"

// An Endpoint is an S3 server's address and keys.
type Endpoint struct {
	URL, AccessKey, SecretKey string
}

// Env returns the variables that make s3://name@bucket mean this server, for
// each of the names.
func (e Endpoint) Env(names ...string) (env []string) {
	for _, name := range names {
		variable := store.Location{Name: name}.Variable
		env = append(env, variable("ENDPOINT")+"="+e.URL, variable("REGION")+"="+region,
			variable("ACCESS_KEY")+"="+e.AccessKey, variable("SECRET_KEY")+"="+e.SecretKey)
	}
	return env
}

// Setenv puts Env into the test's own environment, for stores that it opens itself.
func (e Endpoint) Setenv(t testing.TB, names ...string) {
	t.Setenv("AWS_EC2_METADATA_DISABLED", "true")
	for _, entry := range e.Env(names...) {
		name, value, _ := strings.Cut(entry, "=")
		t.Setenv(name, value)
	}
}

// A Reply is a server's whole answer.
type Reply struct {
	Status int
	Header http.Header
	Body   []byte
}

// Path spells the path of an object as Signature Version 4 wants it.
func Path(bucket, key string) string {
	path := []byte("/" + bucket + "/")
	for _, b := range []byte(key) {
		if 'a' <= b|0x20 && b|0x20 <= 'z' || '0' <= b && b <= '9' || strings.IndexByte("-._~/", b) >= 0 {
			path = append(path, b)
		} else {
			path = fmt.Appendf(path, "%%%02X", b)
		}
	}
	return string(path)
}

// Do sends one signed request, with none of objpipe's own code. target is a
// Path, and any query.
func (e Endpoint) Do(t testing.TB, method, target string, header http.Header, body []byte) Reply {
	t.Helper()
	reply, err := e.Try(method, target, header, body)
	if err != nil {
		t.Fatalf("%s %s: %v", method, target, err)
	}
	return reply
}

// Expect is Do, and fails the test unless the reply has the status and its
// body holds text.
func (e Endpoint) Expect(t testing.TB, method, target string, header http.Header, body string, status int, text string) Reply {
	t.Helper()
	reply := e.Do(t, method, target, header, []byte(body))
	if reply.Status != status || !bytes.Contains(reply.Body, []byte(text)) {
		t.Errorf("%s %s %v: got %d %.500q, want %d with %q", method, target, header, reply.Status, reply.Body, status, text)
	}
	return reply
}

// Header makes a header from names and values in turn.
func Header(pairs ...string) http.Header {
	h := http.Header{}
	for pair := range slices.Chunk(pairs, 2) {
		h.Add(pair[0], pair[1])
	}
	return h
}

var transport = &http.Transport{DisableCompression: true, MaxIdleConnsPerHost: 64, IdleConnTimeout: 5 * time.Second}

// Try is Do for a request that may break off.
func (e Endpoint) Try(method, target string, header http.Header, body []byte) (Reply, error) {
	return e.TryAt(time.Now(), method, target, header, body)
}

// TryAt is Try for a server whose clock shows now.
func (e Endpoint) TryAt(now time.Time, method, target string, header http.Header, body []byte) (Reply, error) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, method, e.URL+target, bytes.NewReader(body))
	if err != nil {
		return Reply{}, err
	}
	payloadHash := fmt.Sprintf("%x", sha256.Sum256(body))
	req.Header.Set("X-Amz-Content-Sha256", payloadHash)
	maps.Copy(req.Header, header)
	signer := v4.NewSigner(func(o *v4.SignerOptions) { o.DisableURIPathEscaping = true })
	keys := aws.Credentials{AccessKeyID: e.AccessKey, SecretAccessKey: e.SecretKey}
	if err := signer.SignHTTP(ctx, keys, req, req.Header.Get("X-Amz-Content-Sha256"), "s3", region, now); err != nil {
		return Reply{}, err
	}
	resp, err := transport.RoundTrip(req)
	if err != nil {
		return Reply{}, err
	}
	defer resp.Body.Close()
	data, err := io.ReadAll(resp.Body)
	return Reply{resp.StatusCode, resp.Header, data}, err
}
