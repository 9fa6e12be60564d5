package cubefs_test

import (
	"crypto/md5"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"objpipe/internal/fake/weather"
	"objpipe/internal/testenv"
)

// want sends a request, and checks its status and that its reply holds text.
func (v volume) want(method, target, body string, status int, text string, header ...string) testenv.Reply {
	v.t.Helper()
	return v.Expect(v.t, method, target, testenv.Header(header...), body, status, text)
}

func TestWritesIgnoreConditions(t *testing.T) {
	v := newVolume(t, "k")
	v.want("PUT", "/b/k", "one", 200, "", "If-None-Match", "*")
	v.want("PUT", "/b/k", "two", 200, "", "If-Match", `"wrong"`)
	etag := v.want("GET", "/b/k", "", 200, "two").Header.Get("Etag")
	v.want("GET", "/b/k", "", 200, "two", "If-Match", etag)
	v.want("GET", "/b/k", "", 412, "", "If-Match", "*")
	v.want("DELETE", "/b/k", "", 204, "", "If-Match", `"wrong"`)
	v.want("GET", "/b/k", "", 404, "NoSuchKey")
}

func TestDigestIsCheckedAfterTheCommit(t *testing.T) {
	v := newVolume(t, "k")
	v.want("PUT", "/b/k", "damaged", 400, "BadDigest", "Content-Md5", "1B2M2Y8AsgTpgAmY7PhCfg==")
	v.want("GET", "/b/k", "", 200, "damaged")
	v.want("PUT", "/b/k", "unchecked", 200, "", "X-Amz-Content-Sha256", strings.Repeat("0", 64))
}

func TestCutBodyLeavesOnlyDirectories(t *testing.T) {
	v := newVolume(t)
	v.Authorize()
	conn, err := net.Dial("tcp", strings.TrimPrefix(v.URL, "http://"))
	if err != nil {
		t.Fatal(err)
	}
	fmt.Fprint(conn, "PUT /b/d/k HTTP/1.1\r\nHost: x\r\nContent-Length: 10\r\n\r\nhalf")
	conn.Close()
	testenv.WaitFor(t, "the directory", func() bool { return v.Get("b", "d/") != nil })
	v.want("GET", "/b/d/k", "", 404, "NoSuchKey")
}

func TestKeysAlias(t *testing.T) {
	v := newVolume(t)
	for _, path := range []string{"/b/a/b", "/b/a//b", "/b//a/b"} {
		v.want("PUT", path, path, 200, "")
		v.want("GET", "/b/a/b", "", 200, path)
	}
	v.want("PUT", "/b/a/../c", "", 200, "")
	v.want("PUT", "/b/bad%FF", "", 200, "")
	if got := v.Keys("b"); !slices.Equal(got, []string{"a/../c", "a/b", "bad\ufffd"}) {
		t.Errorf("the keys are %q", got)
	}
	v.want("PUT", "/b/"+strings.Repeat("k", 750), "", 200, "")
	v.want("PUT", "/b/"+strings.Repeat("k", 751), "", 400, "KeyTooLongError")
}

func TestFilesAndDirectories(t *testing.T) {
	v := newVolume(t, "file", "dir/x")
	v.want("PUT", "/b/file/x", "", 409, "ObjectModeConflict")
	v.want("PUT", "/b/dir", "", 409, "ObjectModeConflict")
	for _, path := range []string{"/b/dir", "/b/file/x", "/b/file/"} {
		v.want("GET", path, "", 404, "NoSuchKey")
	}
	v.want("PUT", "/b/marker/", "body", 200, "", "X-Amz-Meta-K", "v")
	v.want("PUT", "/b/typed", "body", 200, "", "Content-Type", "application/directory")
	for _, path := range []string{"/b/dir/", "/b/marker/", "/b/typed/"} {
		if h := v.want("HEAD", path, "", 200, "").Header; h.Get("Content-Type") != "application/directory" || h.Get("X-Amz-Meta-K") != "" {
			t.Errorf("HEAD %s: %v", path, h)
		}
	}
	v.want("DELETE", "/b/dir/", "", 204, "")
	if got := v.Keys("b"); !slices.Equal(got, []string{"dir/x", "file"}) {
		t.Errorf("the keys are %q", got)
	}
	v.want("DELETE", "/b/dir/x", "", 204, "")
	v.want("PUT", "/b/dir", "", 409, "ObjectModeConflict")
	v.want("DELETE", "/b/dir/", "", 204, "")
	v.want("PUT", "/b/dir", "", 200, "")
}

func TestLineFeedFallsToTheBucket(t *testing.T) {
	v := newVolume(t, "k")
	v.want("HEAD", "/b/a%0Ab", "", 200, "")
	v.want("GET", "/b/a%0Ab", "", 200, "ListBucketResult")
	v.want("PUT", "/b/a%0Ab", "x", 409, "BucketAlreadyOwnedByYou")
	v.want("DELETE", "/b/a%0Ab", "", 409, "BucketNotEmpty")
	v.Delete("b", "k")
	v.want("DELETE", "/b/a%0Ab", "", 204, "")
	v.want("GET", "/b/k", "", 404, "NoSuchBucket")
}

func TestHeaders(t *testing.T) {
	v := newVolume(t)
	for _, bad := range [][]string{
		{"Cache-Control", "public, max-age=60"}, {"Cache-Control", "max-age=0"}, {"Cache-Control", "immutable"},
		{"Cache-Control", "No-Cache"}, {"Expires", "0"}, {"Expires", "Thu, 01 Dec 1994 16:00:00 GMT"},
	} {
		v.want("PUT", "/b/k", "", 400, "InvalidCacheArgument", bad...)
		v.want("POST", "/b/k?uploads", "", 400, "InvalidCacheArgument", bad...)
	}
	v.want("PUT", "/b/k", "x", 200, "", "Cache-Control", "public,max-age=60", "Expires", "Thu, 01 Jan 2099 00:00:00 GMT",
		"Content-Encoding", "gzip", "Content-Language", "zh", "X-Amz-Meta-N", "中", "X-Amz-Meta-N", "文")
	got := v.want("HEAD", "/b/k", "", 200, "").Header
	for name, want := range map[string]string{
		"Server": "CubeFS", "Content-Type": "application/octet-stream", "Cache-Control": "public,max-age=60",
		"Content-Encoding": "", "Content-Language": "", "X-Amz-Meta-N": "中,文", "Content-Md5": fmt.Sprintf("%x", md5.Sum(nil)),
	} {
		if got.Get(name) != want {
			t.Errorf("%s is %q, want %q", name, got.Get(name), want)
		}
	}
}

func TestMultipartETags(t *testing.T) {
	v := newVolume(t)
	hex := func(text string) string { return fmt.Sprintf("%x", md5.Sum([]byte(text))) }
	if got := v.PutParts("b", "k", [][]byte{[]byte("a")}, nil).ETag; got != hex("a")+"-1" {
		t.Errorf("one part gives %s", got)
	}
	if got := v.PutParts("b", "k", [][]byte{[]byte("a"), []byte("b")}, nil).ETag; got != hex(hex("a")+hex("b"))+"-2" {
		t.Errorf("two parts give %s", got)
	}
}

func TestRanges(t *testing.T) {
	v := newVolume(t, "k")
	v.want("GET", "/b/k", "", 206, "x", "Range", "bytes=0-0")
	v.want("GET", "/b/k", "", 416, "InvalidRange", "Range", "bytes=0-0,0-0")
	v.Put("b", "empty", nil, nil)
	if reply, err := v.Try("GET", "/b/empty", testenv.Header("Range", "bytes=0-0"), nil); err == nil || reply.Status != http.StatusPartialContent {
		t.Errorf("a range of an empty object gave %d and %v, want a byte that never comes", reply.Status, err)
	}
}

func TestRefusals(t *testing.T) {
	v := newVolume(t)
	v.want("GET", "/b?prefix=d/&marker=a", "", 400, "InvalidArgument")
	v.want("POST", "/b?delete", "<Delete/>", 400, "InvalidRequest")
	v.want("PUT", "/b/k", "0\r\n\r\n", 500, "InternalError", "X-Amz-Content-Sha256", "STREAMING-UNSIGNED-PAYLOAD-TRAILER")
	v.SetWeather(weather.Conditions{FaultRate: 1, Faults: []weather.Fault{weather.Busy}})
	v.want("GET", "/b/k", "", 429, "TooManyRequests")
	v.SetWeather(weather.Conditions{ClockOffset: time.Hour})
	v.want("GET", "/b/k", "", 400, "RequestTimeTooSkewed")
	v.SetWeather(weather.Conditions{})
	v.SecretKey = "wrong"
	v.want("GET", "/b/k", "", 403, "SignatureDoesNotMatch")
}
