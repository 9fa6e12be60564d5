package store

import (
	"slices"
	"strings"
	"testing"
)

func TestLocations(t *testing.T) {
	for text, want := range map[string]Location{
		"s3://b":                 {Provider: S3, Bucket: "b"},
		"kodo://old@b/a b//%41?": {Provider: Kodo, Name: "old", Bucket: "b", Prefix: "a b//%41?"},
		"upyun://b/x@y":          {Provider: Upyun, Bucket: "b", Prefix: "x@y"},
		"/data/a:b":              {Provider: Dir, Bucket: "/data/a:b"},
	} {
		if got, err := ParseLocation(text); got != want || err != nil || got.String() != text {
			t.Errorf("%s: %+v, %v", text, got, err)
		}
	}
	for _, text := range []string{"", "s3:/b", "s3:b", "S3://b", "remote:bucket", "s3://", "s3://key:secret@b", "https://host/b"} {
		if _, err := ParseLocation(text); ClassOf(err) != Config || strings.Contains(err.Error(), "secret") {
			t.Errorf("%q: %v", text, err)
		}
	}
}

func TestAttrsDifferOnlyInMeaning(t *testing.T) {
	var original, copied Attrs
	original.Headers[CacheControl], copied.Headers[CacheControl] = "Public, max-age=60", "public,max-age=60"
	original.Headers[Expires], copied.Headers[Expires] = "Tuesday, 01-Jan-30 00:00:00 GMT", "Tue, 01 Jan 2030 00:00:00 GMT"
	copied.Headers[ContentType] = "application/octet-stream"
	original.Headers[ContentEncoding] = "gzip"
	original.Meta, copied.Meta = map[string]string{"a": "1"}, map[string]string{"a": "1", "b": "2", ProvenanceName: "x"}
	original.Tags = map[string]string{"t": "1"}
	want := []Mismatch{{"Content-Encoding", "gzip", ""}, {"meta:b", "", "2"}, {"tag:t", "1", ""}}
	if got := original.Diff(copied); !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
