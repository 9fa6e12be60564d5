package s3

import (
	"bytes"
	"errors"
	"net/url"
	"strconv"
	"strings"

	"objpipe/internal/store"
)

// A page is one reply to a listing.
type page struct {
	objects   []store.Object
	folders   []string
	truncated bool
	// token continues a V2 listing, and marker a V1 one.
	token, marker string
	// encoded means that the store confirmed encoding-type=url.
	encoded bool
	// onlyV1 means that the reply has V1's elements and none of V2's.
	onlyV1 bool
}

// typicalEntry is about the fewest bytes that stores spend on a listed key.
const typicalEntry = 160

// parsePage reads a listing. Its keys and ETags share a few large allocations.
func parsePage(doc []byte) (page, error) {
	var (
		p                     page
		names                 strings.Builder
		complete, isV1, hasV2 bool
	)
	p.objects = make([]store.Object, 0, min(len(doc)/typicalEntry, store.PageSize))
	names.Grow(len(doc) / 3)
	s := scanner{rest: doc}
	root := s.root("ListBucketResult")
	for name := s.child(root); name != nil; name = s.child(root) {
		switch string(name) {
		case "Contents":
			p.objects = append(p.objects, s.object(name, &names))
		case "CommonPrefixes":
			p.folders = append(p.folders, s.fields(name)["Prefix"])
		case "IsTruncated":
			var err error
			p.truncated, err = strconv.ParseBool(string(bytes.TrimSpace(s.text(name))))
			complete = err == nil
		case "NextContinuationToken":
			p.token = string(s.text(name))
		case "NextMarker":
			p.marker = string(s.text(name))
		case "EncodingType":
			p.encoded = string(s.text(name)) == "url"
		default:
			isV1 = isV1 || string(name) == "Marker"
			hasV2 = hasV2 || string(name) == "KeyCount" || string(name) == "StartAfter" || string(name) == "ContinuationToken"
			s.skip(name, 1)
		}
	}
	if !complete {
		s.fail(errors.New("the listing does not say whether it is complete"))
	}
	p.onlyV1 = (isV1 || p.marker != "") && !hasV2 && p.token == ""
	return p, s.err
}

func (s *scanner) object(parent []byte, names *strings.Builder) store.Object {
	keep := func(text []byte) string {
		start := names.Len()
		names.Write(text)
		return names.String()[start:]
	}
	o := store.Object{Size: -1}
	for name := s.child(parent); name != nil; name = s.child(parent) {
		var err error
		switch string(name) {
		case "Key":
			o.Key = keep(s.text(name))
		case "ETag":
			o.ETag = cleanETag(keep(s.text(name)))
		case "Size":
			o.Size, err = strconv.ParseInt(string(bytes.TrimSpace(s.text(name))), 10, 64)
		case "LastModified":
			err = o.ModTime.UnmarshalText(s.text(name))
			o.ModTime = o.ModTime.UTC()
		default:
			s.skip(name, 1)
		}
		if err != nil {
			s.fail(errors.New("a listed size or time is not valid"))
		}
	}
	if o.Key == "" || o.Size < 0 {
		s.fail(errors.New("a listed object has no key or no size"))
	}
	return o
}

// decode undoes encoding-type=url.
func (p *page) decode() error {
	var failed error
	undo := func(text *string) {
		if strings.IndexByte(*text, '%') < 0 && strings.IndexByte(*text, '+') < 0 {
			return
		}
		var err error
		if *text, err = url.QueryUnescape(*text); err != nil {
			failed = err
		}
	}
	for i := range p.objects {
		undo(&p.objects[i].Key)
	}
	for i := range p.folders {
		undo(&p.folders[i])
	}
	undo(&p.marker)
	return failed
}
