package s3

import (
	"crypto/md5"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"

	"objpipe/internal/store"
)

const md5Digits = 2 * md5.Size

// A formula makes a multipart ETag from the MD5s of the parts.
type formula struct {
	name string
	fold func([]store.Digest) string
}

var (
	binaryParts = &formula{"s3", func(sums []store.Digest) string {
		h := md5.New()
		for _, sum := range sums {
			h.Write(sum[:])
		}
		return fmt.Sprintf("%x-%d", h.Sum(nil), len(sums))
	}}
	hexParts = &formula{"cubefs", func(sums []store.Digest) string {
		if len(sums) == 1 {
			return sums[0].Hex() + "-1"
		}
		h := md5.New()
		for _, sum := range sums {
			_, _ = io.WriteString(h, sum.Hex())
		}
		return fmt.Sprintf("%x-%d", h.Sum(nil), len(sums))
	}}
)

// cleanETag drops the quotes, and lowers the case of hex.
func cleanETag(etag string) string {
	etag = strings.Trim(etag, `"`)
	if lower := strings.ToLower(etag); lower != etag && (isMD5(lower) || partCount(lower) > 0) {
		return lower
	}
	return etag
}

func isMD5(etag string) bool {
	return len(etag) == md5Digits && !strings.ContainsFunc(etag, func(r rune) bool {
		return (r < '0' || r > '9') && (r < 'a' || r > 'f')
	})
}

// partCount returns the N of a multipart ETag, and 0 for any other.
func partCount(etag string) int {
	sum, suffix, _ := strings.Cut(etag, "-")
	n, err := strconv.ParseUint(suffix, 10, 16)
	if err != nil || !isMD5(sum) {
		return 0
	}
	return int(n)
}

// opaque reports whether a reply's headers show that encryption has made its
// ETag something other than a checksum of the content.
func (s *Store) opaque(h http.Header, etag string) bool {
	switch first(h, "X-Amz-Server-Side-Encryption") {
	case "":
		return first(h, "X-Amz-Server-Side-Encryption-Customer-Algorithm") != ""
	case "AES256":
		return s.dialect != amazon && !isMD5(etag)
	}
	return true
}
