package testenv_test

import (
	"bytes"
	"io"
	"net/http"
	"sync/atomic"
	"testing"

	"objpipe/internal/testenv"
)

func TestServersStoreObjectsAndCheckKeys(t *testing.T) {
	withBucket := func(r *testenv.Real) testenv.Endpoint {
		r.MakeBucket("photos")
		return r.Endpoint
	}
	for name, start := range map[string]func(*testing.T) testenv.Endpoint{
		"Lab":       func(t *testing.T) testenv.Endpoint { return testenv.Lab(t, "photos").Endpoint },
		"MinIO":     func(t *testing.T) testenv.Endpoint { return withBucket(testenv.MinIO(t)) },
		"SeaweedFS": func(t *testing.T) testenv.Endpoint { return withBucket(testenv.SeaweedFS(t)) },
		"Garage":    func(t *testing.T) testenv.Endpoint { return withBucket(testenv.Garage(t)) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server, path := start(t), testenv.Path("photos", "图片/a b+c(1)!*'.jpg")
			header := http.Header{"X-Amz-Meta-Note": {"one space"}}
			if r := server.Do(t, http.MethodPut, path, header, []byte("hello")); r.Status != http.StatusOK {
				t.Fatalf("PUT: %d %s", r.Status, r.Body)
			}
			if r := server.Do(t, http.MethodGet, path+"?x-id=a+b", nil, nil); string(r.Body) != "hello" {
				t.Errorf("GET: %d %s", r.Status, r.Body)
			}
			server.SecretKey = "wrong"
			if r := server.Do(t, http.MethodGet, path, nil, nil); r.Status != http.StatusForbidden {
				t.Errorf("GET with a wrong secret: %d", r.Status)
			}
		})
	}
}

func TestMinIOSendsWebhooks(t *testing.T) {
	var heard atomic.Bool
	url := testenv.Serve(t, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if body, _ := io.ReadAll(r.Body); bytes.Contains(body, []byte(`"photos/a.jpg"`)) {
			heard.Store(true)
		}
	}))
	minio := testenv.MinIO(t, "MINIO_NOTIFY_WEBHOOK_ENABLE_LAB=on", "MINIO_NOTIFY_WEBHOOK_ENDPOINT_LAB="+url)
	minio.MakeBucket("photos")
	minio.Notify("photos", "arn:minio:sqs::LAB:webhook")
	minio.Put("photos", "a.jpg", nil, nil)
	minio.Process.WaitFor("the event", heard.Load)
}
