package s3lab

import (
	"crypto/md5"
	"fmt"
	"iter"
	"net/url"
	"strings"
)

// A Dialect holds the habits in which S3 stores differ. Start from AWS().
type Dialect struct {
	// Name is the Server header.
	Name string
	// NewNamespace makes the index of an empty bucket.
	NewNamespace func() Namespace
	// Unroutable picks keys whose requests are taken as meant for the bucket.
	Unroutable func(key string) bool
	// Screen sees each authenticated request, and may edit or refuse it.
	Screen func(*Call) *Error

	MaxKey      int
	MinPart     int
	DefaultType string
	// PartsETag makes a multipart object's ETag from the MD5s of its parts.
	PartsETag func(sums [][md5.Size]byte) string
	// EncodeKey spells a key for encoding-type=url.
	EncodeKey func(string) string

	// EncodesOnlyKeys leaves prefixes and markers alone, and does not announce the encoding.
	EncodesOnlyKeys bool
	// CountsOnlyKeys leaves prefixes out of KeyCount.
	CountsOnlyKeys bool
	// ChecksDigestLate stores an upload before it compares Content-MD5.
	ChecksDigestLate bool
	// IgnoresPayloadHash never compares x-amz-content-sha256 with the body.
	IgnoresPayloadHash bool
	// HidesTagCount leaves x-amz-tagging-count out.
	HidesTagCount bool
	// IgnoresQuiet reports every key of a batch delete.
	IgnoresQuiet bool
	// RangesEmptyObjects promises the range of an empty object, and sends nothing.
	RangesEmptyObjects bool

	Throttled, Skewed, ShortBody *Error
	// BadRange answers a malformed Range; nil sends the whole object.
	BadRange *Error
	// BucketExists answers the making of a bucket that is there; nil allows it.
	BucketExists *Error
}

// A Namespace is the index of one bucket. The server does the locking: Put,
// Prepare and Delete run alone.
type Namespace interface {
	// Get returns nil if the key is absent.
	Get(key string) *Object
	// Prepare is told of a PUT before its body is read.
	Prepare(key string)
	// Put returns what it stored, which may differ from o.
	Put(o *Object) (*Object, *Error)
	Delete(key string) (found bool)
	// All yields every object, in the order of listings.
	All() iter.Seq[*Object]
	List(ListQuery) (Page, *Error)
}

// A ListQuery is a request for one page. At most one of Marker (V1) and Token
// (V2) is set.
type ListQuery struct {
	Prefix, Delimiter         string
	StartAfter, Marker, Token string
	Limit                     int
}

// A Page is the answer to a ListQuery.
type Page struct {
	Objects               []*Object
	Prefixes              []string
	Truncated             bool
	NextMarker, NextToken string
}

// AWS returns the habits of Amazon's own service.
func AWS() Dialect {
	return Dialect{
		NewNamespace: func() Namespace { return &flat{} },
		MaxKey:       1024,
		MinPart:      5 << 20,
		DefaultType:  "binary/octet-stream",
		PartsETag: func(sums [][md5.Size]byte) string {
			h := md5.New()
			for _, sum := range sums {
				h.Write(sum[:])
			}
			return fmt.Sprintf("%x-%d", h.Sum(nil), len(sums))
		},
		EncodeKey: func(key string) string { return strings.ReplaceAll(url.QueryEscape(key), "%2F", "/") },
		Throttled: &Error{503, "SlowDown"},
		Skewed:    &Error{403, "RequestTimeTooSkewed"},
		ShortBody: &Error{400, "IncompleteBody"},
	}
}
