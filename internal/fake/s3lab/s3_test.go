package s3lab_test

import (
	"crypto/md5"
	"encoding/xml"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"

	"objpipe/internal/fake/s3lab"
	"objpipe/internal/testenv"
)

type lab struct {
	*testenv.Fake
	t *testing.T
}

// newLab starts a fake whose bucket "b" holds the keys, each with "0123456789".
func newLab(t *testing.T, keys ...string) lab {
	l := lab{testenv.Lab(t, "b"), t}
	for _, key := range keys {
		l.Put("b", key, []byte("0123456789"), nil)
	}
	return l
}

func (l lab) want(method, target, body string, status int, text string, header ...string) testenv.Reply {
	l.t.Helper()
	return l.Expect(l.t, method, target, testenv.Header(header...), body, status, text)
}

func TestReads(t *testing.T) {
	l := newLab(t, "k")
	etag := l.want("GET", "/b/k", "", 200, "0123456789").Header.Get("Etag")
	for spec, want := range map[string]string{"2-4": "234", "7-": "789", "-2": "89", "8-99": "89"} {
		if got := l.want("GET", "/b/k", "", 206, "", "Range", "bytes="+spec).Body; string(got) != want {
			t.Errorf("range %s gave %q", spec, got)
		}
	}
	l.want("GET", "/b/k", "", 416, "InvalidRange", "Range", "bytes=10-")
	l.want("GET", "/b/k", "", 412, "PreconditionFailed", "If-Match", `"other"`)
	l.want("GET", "/b/k", "", 304, "", "If-None-Match", etag)
	l.want("GET", "/b/other", "", 404, "NoSuchKey")
	l.want("GET", "/other/k", "", 404, "NoSuchBucket")
	l.Edit("b", "k", func(o *s3lab.Object) { o.Header.Set("X-Amz-Storage-Class", "GLACIER") })
	l.want("GET", "/b/k", "", 403, "InvalidObjectState")
}

func TestWritesAreChecked(t *testing.T) {
	l := newLab(t, "k")
	l.want("PUT", "/b/k", "x", 400, "BadDigest", "Content-Md5", "1B2M2Y8AsgTpgAmY7PhCfg==")
	l.want("PUT", "/b/k", "x", 400, "XAmzContentSHA256Mismatch", "X-Amz-Content-Sha256", strings.Repeat("0", 64))
	l.want("PUT", "/b/k", "x", 412, "", "If-None-Match", "*")
	l.want("PUT", "/b/k", "x", 412, "", "If-Match", `"other"`)
	l.want("PUT", "/b/absent", "x", 404, "NoSuchKey", "If-Match", `"other"`)
	l.want("DELETE", "/b/k", "", 412, "", "If-Match", `"other"`)
	l.want("GET", "/b/k", "", 200, "0123456789")
	l.want("PUT", "/b/k", "3;chunk-signature=0\r\nnew\r\n0\r\n\r\n", 200, "",
		"If-Match", l.Get("b", "k").ETag, "X-Amz-Content-Sha256", "STREAMING-AWS4-HMAC-SHA256-PAYLOAD")
	if got := l.Get("b", "k").Bytes(); string(got) != "new" {
		t.Errorf("a chunked upload stored %q", got)
	}
}

func TestTagsCopyAndBatchDelete(t *testing.T) {
	l := newLab(t)
	l.want("PUT", "/b/a%20b", "body", 200, "", "X-Amz-Tagging", "team=x+y", "X-Amz-Meta-K", "v")
	l.want("PUT", "/b/copy", "", 200, "CopyObjectResult", "X-Amz-Copy-Source", "/b/a%20b")
	if h := l.want("GET", "/b/copy", "", 200, "body").Header; h.Get("X-Amz-Meta-K") != "v" || h.Get("X-Amz-Tagging-Count") != "1" {
		t.Errorf("the copy has %v", h)
	}
	l.want("GET", "/b/copy?tagging", "", 200, "<Tag><Key>team</Key><Value>x y</Value></Tag>")
	l.want("PUT", "/b/copy?tagging", "<Tagging><TagSet><Tag><Key>n</Key><Value>1</Value></Tag></TagSet></Tagging>", 200, "")
	l.want("GET", "/b/copy?tagging", "", 200, "<TagSet><Tag><Key>n</Key><Value>1</Value></Tag></TagSet>")
	l.want("POST", "/b?delete", "<Delete><Object><Key>a b</Key></Object></Delete>", 200, "<Deleted><Key>a b</Key>")
	if got := l.Keys("b"); !slices.Equal(got, []string{"copy"}) {
		t.Errorf("the keys are %q", got)
	}
}

func TestMultipart(t *testing.T) {
	l := newLab(t)
	var begun struct {
		ID string `xml:"UploadId"`
	}
	if err := xml.Unmarshal(l.want("POST", "/b/k?uploads", "", 200, "").Body, &begun); err != nil {
		t.Fatal(err)
	}
	target := "/b/k?uploadId=" + begun.ID
	complete := func(status int, text string, parts ...string) {
		list := ""
		for i, part := range parts {
			etag := l.want("PUT", fmt.Sprintf("%s&partNumber=%d", target, i+1), part, 200, "").Header.Get("Etag")
			list += fmt.Sprintf("<Part><PartNumber>%d</PartNumber><ETag>%s</ETag></Part>", i+1, etag)
		}
		l.want("POST", target, "<CompleteMultipartUpload>"+list+"</CompleteMultipartUpload>", status, text)
	}
	complete(400, "EntityTooSmall", "small", "end")
	l.want("GET", "/_lab/uploads", "", 200, "1")

	large := strings.Repeat("x", 5<<20)
	first, second := md5.Sum([]byte(large)), md5.Sum([]byte("end"))
	complete(200, fmt.Sprintf("%x-2", md5.Sum(append(first[:], second[:]...))), large, "end")
	h := l.want("HEAD", "/b/k?partNumber=2", "", 206, "").Header
	if h.Get("Content-Length") != "3" || h.Get("X-Amz-Mp-Parts-Count") != "2" || l.OpenUploads() != 0 {
		t.Errorf("part 2 is %v, with %d uploads open", h, l.OpenUploads())
	}
}

func TestListingsPageByTokenAndByMarker(t *testing.T) {
	l := newLab(t, "a 1", "a+1", "d/x", "d/y", "z")
	for version, next := range map[string]string{"1": "marker", "2": "continuation-token"} {
		var got []string
		q := url.Values{"list-type": {version}, "max-keys": {"1"}, "delimiter": {"/"}}
		for more := true; more; {
			var page struct {
				Keys                              []string `xml:"Contents>Key"`
				Prefixes                          []string `xml:"CommonPrefixes>Prefix"`
				NextMarker, NextContinuationToken string
				IsTruncated                       bool
			}
			if err := xml.Unmarshal(l.want("GET", "/b?"+q.Encode(), "", 200, "").Body, &page); err != nil {
				t.Fatal(err)
			}
			got, more = slices.Concat(got, page.Keys, page.Prefixes), page.IsTruncated
			q.Set(next, page.NextMarker+page.NextContinuationToken)
		}
		if want := []string{"a 1", "a+1", "d/", "z"}; !slices.Equal(got, want) {
			t.Errorf("V%s gave %q", version, got)
		}
	}
	l.want("GET", "/b?encoding-type=url&start-after=a%201&max-keys=1", "", 200, "<Key>a%2B1</Key>")
}

func TestSignatureCoversThePathAsSent(t *testing.T) {
	l := newLab(t, "a(1)")
	req, _ := http.NewRequest(http.MethodGet, l.URL+"/b/a%281%29?X-Amz-Expires=60", nil)
	signer := v4.NewSigner(func(o *v4.SignerOptions) { o.DisableURIPathEscaping = true })
	keys := aws.Credentials{AccessKeyID: l.AccessKey, SecretAccessKey: l.SecretKey}
	signed, _, err := signer.PresignHTTP(t.Context(), keys, req, "UNSIGNED-PAYLOAD", "s3", "anywhere", time.Now())
	if err != nil {
		t.Fatal(err)
	}
	for url, want := range map[string]int{signed: 200, strings.Replace(signed, "%281%29", "(1)", 1): 403, l.URL + "/b/a%281%29": 403} {
		resp, err := http.Get(url)
		if err != nil {
			t.Fatal(err)
		}
		if resp.Body.Close(); resp.StatusCode != want {
			t.Errorf("%s: %s, want %d", url, resp.Status, want)
		}
	}
}

func TestCredentials(t *testing.T) {
	l := newLab(t, "k")
	l.Authorize(s3lab.Credential{AccessKey: "other"})
	l.want("GET", "/b/k", "", 403, "InvalidAccessKeyId")
	session := s3lab.Credential{AccessKey: l.AccessKey, SecretKey: l.SecretKey, Token: "t", Expires: time.Now().Add(time.Hour)}
	l.Authorize(session)
	l.want("GET", "/b/k", "", 400, "InvalidToken")
	l.want("GET", "/b/k", "", 200, "", "X-Amz-Security-Token", "t", "X-Amz-Meta-Signed", "two  spaces")
	session.Expires = time.Now().Add(-time.Second)
	l.Authorize(session)
	l.want("GET", "/b/k", "", 400, "ExpiredToken", "X-Amz-Security-Token", "t")
}
