package s3

import (
	"fmt"
	"net/http"
	"testing"

	"objpipe/internal/store"
	"objpipe/internal/store/storetest"
	"objpipe/internal/testenv"
)

func conformsOnFake(t *testing.T, start func(testing.TB, ...string) *testenv.Fake, dialect string, o store.Options) {
	storetest.Destination(t, func(t *testing.T) storetest.Bucket {
		f := start(t, bucket)
		return storetest.Bucket{Store: open(t, f.Endpoint, dialect, o), Remove: func() { f.RemoveBucket(bucket) }, OpenUploads: f.OpenUploads}
	})
}

func TestConformsOnTheFake(t *testing.T) {
	for _, dialect := range []string{"generic", "aws"} {
		t.Run(dialect, func(t *testing.T) { conformsOnFake(t, testenv.Lab, dialect, store.Options{}) })
	}
}

func conformsOnServer(t *testing.T, server *testenv.Real, dialect string, skip map[string]string) {
	buckets := 0
	storetest.Destination(t, func(t *testing.T) storetest.Bucket {
		buckets++
		loc := location("x")
		loc.Bucket = fmt.Sprint(bucket, buckets)
		server.MakeBucket(loc.Bucket)
		isolate(t, server.Env("x")...)
		s, err := Open(t.Context(), loc, store.Options{Attempts: 4})
		must(t, err)
		want(t, "dialect", s.dialect.name, dialect)
		remove := func() {
			want(t, "status of removing the bucket", server.Do(t, http.MethodDelete, "/"+loc.Bucket, nil, nil).Status, http.StatusNoContent)
		}
		return storetest.Bucket{Store: s, Remove: remove, Skip: skip}
	})

	wrong := server.Endpoint
	wrong.SecretKey += "0"
	server.MakeBucket(bucket)
	wantError(t, statError(t, open(t, wrong, "", store.Options{}), "k"), store.Credentials)
}

func TestConformsOnMinIO(t *testing.T) { conformsOnServer(t, testenv.MinIO(t), "minio", nil) }

func TestConformsOnSeaweedFS(t *testing.T) {
	conformsOnServer(t, testenv.SeaweedFS(t), "seaweedfs", map[string]string{"WriteWithoutBucket": "an administrator's write makes the bucket"})
}

func TestConformsOnGarage(t *testing.T) { conformsOnServer(t, testenv.Garage(t), "garage", nil) }
