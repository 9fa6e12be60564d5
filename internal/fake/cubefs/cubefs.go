// Package cubefs owns the fake of CubeFS's S3 gateway: a dialect of the S3 fake
// that keeps objects in a directory tree, and has the real one's faults.
package cubefs

import (
	"crypto/md5"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"time"

	"objpipe/internal/fake/s3lab"
)

// emptyMD5 is the MD5 of nothing: every directory's ETag, and the Content-MD5 of every HEAD.
const emptyMD5 = "d41d8cd98f00b204e9800998ecf8427e"

// New returns a server with no buckets.
func New() *s3lab.Server {
	return s3lab.NewDialect(s3lab.Dialect{
		Name:         "CubeFS",
		NewNamespace: func() s3lab.Namespace { return &volume{} },
		Unroutable:   func(key string) bool { return strings.Contains(key, "\n") },
		Screen:       screen,

		MaxKey:      750,
		MinPart:     1 << 20,
		DefaultType: "application/octet-stream",
		PartsETag:   partsETag,
		EncodeKey:   encodeKey,

		EncodesOnlyKeys:    true,
		CountsOnlyKeys:     true,
		ChecksDigestLate:   true,
		IgnoresPayloadHash: true,
		HidesTagCount:      true,
		IgnoresQuiet:       true,
		RangesEmptyObjects: true,

		Throttled:    refusal(429, "TooManyRequests"),
		Skewed:       refusal(400, "RequestTimeTooSkewed"),
		ShortBody:    refusal(400, "EntityTooSmall"),
		BadRange:     refusal(416, "InvalidRange"),
		BucketExists: refusal(409, "BucketAlreadyOwnedByYou"),
	})
}

func refusal(status int, code string) *s3lab.Error { return &s3lab.Error{Status: status, Code: code} }

// partsETag hashes the parts' digests as hex text, where AWS hashes their bytes.
func partsETag(sums [][md5.Size]byte) string {
	if len(sums) == 1 {
		return fmt.Sprintf("%x-1", sums[0])
	}
	h := md5.New()
	for _, sum := range sums {
		fmt.Fprintf(h, "%x", sum)
	}
	return fmt.Sprintf("%x-%d", h.Sum(nil), len(sums))
}

var urlEncode = s3lab.AWS().EncodeKey

// encodeKey takes each byte for a code point, and so corrupts all but ASCII.
func encodeKey(key string) string {
	points := make([]rune, len(key))
	for i := range points {
		points[i] = rune(key[i])
	}
	return urlEncode(string(points))
}

// screen removes from a request what CubeFS never reads, and refuses what it refuses.
func screen(c *s3lab.Call) *s3lab.Error {
	h, method := c.R.Header, c.R.Method
	if method == http.MethodGet || method == http.MethodHead {
		screenRead(c)
		return nil
	}
	h.Del("If-Match")
	h.Del("If-None-Match")
	switch {
	case c.Op == s3lab.OpDeleteMany && h.Get("Content-Md5") == "":
		return refusal(400, "InvalidRequest")
	case c.Op == s3lab.OpMultipart && c.Key == "":
		return refusal(501, "NotImplemented")
	case method == http.MethodPut && c.R.ContentLength < 0:
		return refusal(411, "MissingContentLength")
	case strings.HasPrefix(h.Get("X-Amz-Content-Sha256"), "STREAMING-"):
		return refusal(500, "InternalError")
	case c.Op == s3lab.OpPut || c.Op == s3lab.OpCopy || c.Query.Has("uploads"):
		return checkAttributes(h)
	}
	return nil
}

func screenRead(c *s3lab.Call) {
	c.Query.Del("partNumber")
	for _, name := range []string{"If-Match", "If-None-Match"} {
		if strings.ContainsAny(c.R.Header.Get(name), "*,") {
			c.R.Header.Set(name, "matches-nothing")
		}
	}
	if c.Op == s3lab.OpHead {
		c.W.Header().Set("Content-Md5", emptyMD5)
	}
}

const (
	cacheDirective = `(public|private|no-cache|no-store|no-transform|must-revalidate|proxy-revalidate|(max-age|s-maxage)=[1-9][0-9]*)`
	maxTags        = 10
)

var cacheControl = regexp.MustCompile(`^` + cacheDirective + `(,` + cacheDirective + `)*$`)

func checkAttributes(h http.Header) *s3lab.Error {
	if value := h.Get("Cache-Control"); value != "" && !cacheControl.MatchString(value) {
		return refusal(400, "InvalidCacheArgument")
	}
	if value := h.Get("Expires"); value != "" {
		if t, err := time.Parse(http.TimeFormat, value); err != nil || t.Before(time.Now()) {
			return refusal(400, "InvalidCacheArgument")
		}
	}
	if tags, err := url.ParseQuery(h.Get("X-Amz-Tagging")); err != nil || len(tags) > maxTags {
		return refusal(400, "InvalidArgument")
	}
	return nil
}
