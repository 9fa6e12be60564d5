package s3

import (
	"crypto/md5"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"objpipe/internal/fake/s3lab"
	"objpipe/internal/fake/weather"
	"objpipe/internal/store"
)

func readError(t testing.TB, s *Store, obj *store.Info, off, n int) error {
	_, err := s.Read(t.Context(), obj, int64(off), make([]byte, n))
	return err
}

func TestOnlyNoSuchKeyMeansGone(t *testing.T) {
	f, s := lab(t, "")
	wantError(t, statError(t, s, "k"), store.NotFound)
	want(t, "requests", f.Counts().Requests(), 2)

	f.SetHook(func(c *s3lab.Call) bool { http.NotFound(c.W, c.R); return true })
	wantError(t, statError(t, s, "k"), store.Rejected)
	f.SetHook(func(c *s3lab.Call) bool { _, _ = io.WriteString(c.W, "It works"); return true })
	wantError(t, statError(t, s, "k"), store.Rejected)
	f.SetHook(nil)
	f.SetWeather(weather.Conditions{FaultRate: 1, Faults: []weather.Fault{weather.Reset}})
	wantError(t, statError(t, s, "k"), store.Unavailable)
	f.SetWeather(weather.Conditions{})

	weak := open(t, f.Endpoint, "", store.Options{WeakAbsence: true})
	f.Counts()
	wantError(t, statError(t, weak, "k"), store.NotFound)
	want(t, "requests with WeakAbsence", f.Counts().Requests(), 1)

	once(f, isOp(s3lab.OpGet), func(*s3lab.Call) bool { f.Put(bucket, "k", nil, nil); return false })
	want(t, "an object that appears between HEAD and GET", stat(t, s, "k").MD5, emptyMD5)
}

func TestReadRefusesOtherBytesThanItAskedFor(t *testing.T) {
	f, s := lab(t, "")
	f.Put(bucket, "k", []byte("0123456789"), nil)
	obj := stat(t, s, "k")
	for _, reply := range []struct {
		status     int
		span, body string
	}{{200, "", "0123456789"}, {206, "bytes 0-3/10", "0123"}, {206, "", "2345"}, {206, "bytes 2-5/10", "23"}} {
		f.SetHook(func(c *s3lab.Call) bool {
			c.W.Header().Set("ETag", obj.ETag)
			c.W.Header().Set("Content-Range", reply.span)
			c.W.WriteHeader(reply.status)
			_, _ = io.WriteString(c.W, reply.body)
			return true
		})
		wantError(t, readError(t, s, obj, 2, 4), store.Unavailable)
	}
	f.SetHook(func(c *s3lab.Call) bool { want(t, "Range", c.R.Header.Get("Range"), ""); return false })
	must(t, readError(t, s, obj, 0, 10))
}

func TestAnEncryptedObjectsETagProvesNothing(t *testing.T) {
	f, s := lab(t, "")
	for encryption, opaque := range map[string]bool{"AES256": false, "aws:kms": true} {
		f.Put(bucket, "k", []byte("x"), http.Header{"X-Amz-Server-Side-Encryption": {encryption}})
		info := stat(t, s, "k")
		proof, err := s.Proof(t.Context(), info)
		must(t, err)
		want(t, encryption, [3]bool{info.Opaque, info.MD5 == "", !proof.MD5}, [3]bool{opaque, opaque, opaque})
	}
}

func TestArchivedObjects(t *testing.T) {
	f, s := lab(t, "")
	f.Put(bucket, "k", []byte("x"), http.Header{"X-Amz-Storage-Class": {"GLACIER"}})
	var restores atomic.Int64
	f.SetHook(func(c *s3lab.Call) bool {
		if c.Query.Has("restore") {
			if restores.Add(1) > 1 {
				c.Fail(http.StatusConflict, "RestoreAlreadyInProgress")
			}
			return true
		}
		return c.Op == s3lab.OpGet && refusal(http.StatusForbidden, "InvalidObjectState")(c)
	})
	obj := stat(t, s, "k")
	want(t, "Archived", obj.Archived, true)
	wantError(t, readError(t, s, obj, 0, 1), store.Archived, "--restore")
	s = open(t, f.Endpoint, "", store.Options{Restore: true})
	for range 2 {
		wantError(t, readError(t, s, obj, 0, 1), store.Archived, "has been asked for")
	}
	want(t, "restores", restores.Load(), 2)
}

func TestProofOfParts(t *testing.T) {
	f, s := lab(t, "")
	parts := [][]byte{[]byte("12345"), []byte("678"), []byte("9012")}
	f.PutParts(bucket, "k", parts, nil)
	obj := stat(t, s, "k")
	proof, err := s.Proof(t.Context(), obj)
	must(t, err)
	want(t, "parts", fmt.Sprint(proof.Parts, proof.Guess), "[5 3 4] false")
	want(t, "fold", proof.Fold([]store.Digest{md5.Sum(parts[0]), md5.Sum(parts[1]), md5.Sum(parts[2])}), proof.Want)

	f.SetHook(func(c *s3lab.Call) bool { c.Query.Del("partNumber"); return false })
	proof, err = s.Proof(t.Context(), obj)
	must(t, err)
	want(t, "parts where partNumber is ignored", fmt.Sprint(proof.Parts, proof.Guess), "[4 4 4] true")

	proof, err = open(t, f.Endpoint, "oss", store.Options{}).Proof(t.Context(), obj)
	must(t, err)
	want(t, "a proof from an unknown formula", proof.Fold != nil, false)
}

func TestGuessPrefersUsualPartSizes(t *testing.T) {
	for _, c := range [][3]int64{{12, 3, 5}, {512, 64, 8}, {100, 7, 16}, {700, 100, 7}} {
		want(t, fmt.Sprint(c), guessParts(c[0]*mebibyte, int(c[1]))[0], c[2]*mebibyte)
	}
}

func TestErrorsKeepTheServersTextQuoted(t *testing.T) {
	s := scripted(t, "", func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, "<Error><Code>Odd&#27;[2J</Code><Message>a&#10;b"+strings.Repeat("x", 5000)+"</Message></Error>", http.StatusBadRequest)
	})
	err := statError(t, s, "k")
	wantError(t, err, store.Rejected, "Odd")
	want(t, "short and printable", len(err.Error()) < 400 && !strings.ContainsAny(err.Error(), "\x1b\n"), true)
}

func BenchmarkCopySmallObject(b *testing.B) {
	f, s := lab(b, "")
	f.Authorize()
	must(b, f.Fill(s3lab.Fill{Bucket: bucket, Keys: []string{"k"}, Size: 4096}))
	obj, buf := &store.Info{Object: stat(b, s, "k").Object}, make([]byte, 4096)
	b.ReportAllocs()
	for b.Loop() {
		info, err := s.Read(b.Context(), obj, 0, buf)
		must(b, err)
		must(b, s.Put(b.Context(), store.Write{Key: "copy", Attrs: info.Attrs}, buf, md5.Sum(buf)))
	}
}

func TestGCSIsAskedNotToInflate(t *testing.T) {
	f, s := lab(t, "gcs")
	f.Put(bucket, "k", []byte("x"), nil)
	f.SetHook(func(c *s3lab.Call) bool {
		want(t, "Accept-Encoding", c.R.Header.Get("Accept-Encoding"), "gzip")
		return false
	})
	must(t, readError(t, s, stat(t, s, "k"), 0, 1))
}
