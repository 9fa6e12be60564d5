// Package upyun owns Upyun's storage service as a source, over its REST API,
// and the signature of its upload callback.
package upyun

import (
	"cmp"
	"context"
	"iter"
	"net/http"
	"net/url"
	"strings"
	"unicode/utf8"

	"objpipe/internal/store"
	"objpipe/internal/store/httpx"
	"objpipe/internal/store/settings"
	"objpipe/internal/store/tree"
)

const defaultEndpoint = "https://v0.api.upyun.com"

// A Store reads one Upyun bucket, which Upyun calls a service.
type Store struct {
	http        *httpx.Client
	credentials Credentials
	bucketURL   string
	walker      *tree.Walker
}

var _ store.Source = (*Store)(nil)

// Open checks that the bucket is there and that the operator may read it.
func Open(ctx context.Context, loc store.Location, o store.Options) (*Store, error) {
	credentials, err := CredentialsOf(loc)
	if err != nil {
		return nil, err
	}
	endpoint, err := settings.BaseURL(loc, "ENDPOINT")
	if err != nil {
		return nil, err
	}
	s := &Store{http: httpx.New(o), credentials: credentials, bucketURL: cmp.Or(endpoint, defaultEndpoint) + "/" + loc.Bucket + "/"}
	// Upyun once listed by time, and does not say how it collates names.
	s.walker = tree.New(folders{s}, tree.Options{Sorted: false})
	if _, err := s.page(ctx, "", "", 1); err != nil {
		return nil, err
	}
	return s, nil
}

// Traits describes the bucket. Its listings can neither seek nor show a hash.
func (s *Store) Traits() store.Traits {
	return store.Traits{Place: "upyun:" + s.bucketURL, Skew: s.http.Skew(), Tree: true}
}

// List walks the folders. Its objects have no ETag.
func (s *Store) List(ctx context.Context, prefix string, r store.Range) iter.Seq2[[]store.Object, error] {
	return s.walker.List(ctx, prefix, r)
}

// possible reports whether a file or folder could have this path. Asked about
// another, Upyun would refuse, or might answer for a cleaned one.
func possible(path string) bool {
	for name := range strings.SplitSeq(path, "/") {
		if name == "" || name == "." || name == ".." {
			return false
		}
	}
	return utf8.ValidString(path) && !strings.ContainsAny(path, "\r\n\t")
}

var pathSpelling = strings.NewReplacer("+", "%20", "%2F", "/")

// send makes one signed request, and returns a reply only if it is a success.
func (s *Store) send(a *httpx.Attempt, method, path string, header http.Header) (*http.Response, error) {
	req, err := http.NewRequestWithContext(a.Context(), method, s.bucketURL+pathSpelling.Replace(url.QueryEscape(path)), nil)
	if err != nil {
		return nil, store.Errorf(store.Config, "the endpoint makes no valid URL")
	}
	date := s.http.Now().UTC().Format(http.TimeFormat)
	req.Header = header
	header.Set("Date", date)
	header.Set("Authorization", s.credentials.authorization(method, req.URL.RequestURI(), date))
	resp, err := a.RoundTrip(req)
	if err == nil && resp.StatusCode/100 != 2 {
		return nil, readRefusal(resp)
	}
	return resp, err
}
