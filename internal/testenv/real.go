package testenv

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// A Real is a real S3 server on loopback, with its data in a temporary
// directory. It stops when the test ends.
type Real struct {
	Endpoint
	Process *Process

	t   testing.TB
	dir string
	env []string
}

// Need skips the test unless the programs are on PATH. With OBJPIPE_TEST_REAL=1
// it fails instead.
func Need(t testing.TB, programs ...string) {
	t.Helper()
	for _, program := range programs {
		if _, err := exec.LookPath(program); err != nil && os.Getenv("OBJPIPE_TEST_REAL") == "1" {
			t.Fatalf("OBJPIPE_TEST_REAL=1, but %v", err)
		} else if err != nil {
			t.Skipf("%s is not on PATH", program)
		}
	}
}

func newReal(t testing.TB, program string, env ...string) *Real {
	t.Helper()
	Need(t, program)
	return &Real{
		Endpoint: Endpoint{"http://" + FreeAddr(t), accessKey, secretKey},
		t:        t, dir: t.TempDir(), env: append(Environ(t), env...),
	}
}

func (r *Real) addr() string { return strings.TrimPrefix(r.URL, "http://") }

func (r *Real) spawn(name string, args ...string) *Process {
	r.t.Helper()
	return spawn(r.t, r.dir, r.env, name, args...)
}

func (r *Real) writeFile(name, format string, args ...any) {
	r.t.Helper()
	if err := os.WriteFile(filepath.Join(r.dir, name), fmt.Appendf(nil, format, args...), 0o600); err != nil {
		r.t.Fatal(err)
	}
}

// awaitWrites waits until the server stores an object, which can be well after
// it opens its port.
func (r *Real) awaitWrites() {
	r.t.Helper()
	for _, target := range []string{"/ready", "/ready/probe"} {
		r.Process.WaitFor("the server to take a PUT of "+target, func() bool {
			reply, err := r.Try(http.MethodPut, target, nil, nil)
			return err == nil && (reply.Status == http.StatusOK || reply.Status == http.StatusConflict)
		})
	}
}

// MakeBucket makes the buckets.
func (r *Real) MakeBucket(names ...string) {
	r.t.Helper()
	for _, name := range names {
		r.mustPut("/"+name, nil, nil)
	}
}

// RemoveBucket removes an empty bucket.
func (r *Real) RemoveBucket(name string) {
	r.t.Helper()
	if reply := r.Do(r.t, http.MethodDelete, "/"+name, nil, nil); reply.Status != http.StatusNoContent {
		r.t.Fatalf("DELETE /%s: %d %s", name, reply.Status, reply.Body)
	}
}

// Put stores an object.
func (r *Real) Put(bucket, key string, body []byte, header http.Header) {
	r.t.Helper()
	r.mustPut(Path(bucket, key), header, body)
}

// Notify has a bucket's writes and deletes sent to a target, such as
// arn:minio:sqs::LAB:webhook.
func (r *Real) Notify(bucket, arn string) {
	r.t.Helper()
	r.mustPut("/"+bucket+"?notification", nil, fmt.Appendf(nil, "<NotificationConfiguration><QueueConfiguration><Queue>%s</Queue>"+
		"<Event>s3:ObjectCreated:*</Event><Event>s3:ObjectRemoved:*</Event></QueueConfiguration></NotificationConfiguration>", arn))
}

func (r *Real) mustPut(target string, header http.Header, body []byte) {
	r.t.Helper()
	if reply := r.Do(r.t, http.MethodPut, target, header, body); reply.Status != http.StatusOK {
		r.t.Fatalf("PUT %s: %d %s", target, reply.Status, reply.Body)
	}
}

// MinIO starts a MinIO server. env adds NAME=value entries to its environment.
func MinIO(t testing.TB, env ...string) *Real {
	t.Helper()
	r := newReal(t, "minio", append([]string{
		"MINIO_UPDATE=off", "MINIO_BROWSER=off", "MINIO_CALLHOME_ENABLE=off",
		"MINIO_ROOT_USER=" + accessKey, "MINIO_ROOT_PASSWORD=" + secretKey,
	}, env...)...)
	r.Process = r.spawn("minio", "server", "--address", r.addr(), "--certs-dir", "certs", "data")
	r.awaitWrites()
	return r
}

// SeaweedFS starts a SeaweedFS server with its S3 gateway.
func SeaweedFS(t testing.TB) *Real {
	t.Helper()
	r := newReal(t, "weed")
	// It leaves Unix sockets in the temporary directory, and their paths must be short.
	sockets, err := os.MkdirTemp("", "weed")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = os.RemoveAll(sockets) })
	r.env = append(r.env, "TMPDIR="+sockets)
	r.writeFile("s3.json", `{"identities":[{"name":"lab","credentials":[{"accessKey":%q,"secretKey":%q}],`+
		`"actions":["Admin","Read","Write","List","Tagging"]}]}`, r.AccessKey, r.SecretKey)
	_, s3Port, _ := strings.Cut(r.addr(), ":")
	args := []string{
		"server", "-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false",
		"-master.volumeSizeLimitMB=64", "-volume.max=200",
		"-s3", "-s3.port=" + s3Port, "-s3.port.iceberg=0", "-s3.config=s3.json",
	}
	for _, port := range []string{
		"master.port", "master.port.grpc", "volume.port", "volume.port.grpc", "filer.port", "filer.port.grpc", "s3.port.grpc",
	} {
		args = append(args, fmt.Sprintf("-%s=%d", port, FreePort(t)))
	}
	r.Process = r.spawn("weed", args...)
	r.awaitWrites()
	return r
}

// Garage starts a one-node Garage cluster.
func Garage(t testing.TB) *Real {
	t.Helper()
	r := newReal(t, "garage", "GARAGE_CONFIG_FILE=garage.toml")
	r.AccessKey, r.SecretKey = fmt.Sprintf("GK%024d", 1), fmt.Sprintf("%064d", 1)
	r.writeFile("garage.toml", `metadata_dir = "meta"
data_dir = "data"
replication_factor = 1
rpc_bind_addr = %q
rpc_public_addr = %[1]q
rpc_secret = "%064d"
[s3_api]
s3_region = %q
api_bind_addr = %q
`, FreeAddr(t), 2, region, r.addr())
	r.Process = r.spawn("garage", "server")
	r.Process.WaitListening(r.addr())
	r.Process.WaitFor("Garage's RPC", func() bool { return r.spawn("garage", "status").Wait().Code == 0 })
	garage := func(args ...string) string { return r.spawn("garage", args...).Wait().Want(t, 0).Stdout }
	node, _, _ := strings.Cut(garage("node", "id", "-q"), "@")
	garage("layout", "assign", "-z", "z", "-c", "1G", node)
	garage("layout", "apply", "--version", "1")
	garage("key", "import", "--yes", "-n", "lab", r.AccessKey, r.SecretKey)
	garage("key", "allow", "--create-bucket", "lab")
	r.awaitWrites()
	return r
}
