// Package kodo owns Qiniu Kodo as a source: listing, stat, downloads and Kodo's
// hash, and the event rules and callback signatures by which it is followed.
package kodo

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"strings"

	"objpipe/internal/store"
	"objpipe/internal/store/settings"
)

// A Store reads one Kodo bucket.
type Store struct {
	*api
	location         store.Location
	statURL, listURL string
	// downloadURL is "" if none was set and Kodo named none.
	downloadURL string
	// fromOrigin means that downloadURL is Kodo's own, with no CDN in between.
	fromOrigin bool
	// domainHint ends the message about a download that is not the object.
	domainHint string
	// headers is the HEADERS setting.
	headers string
	restore bool
	habits  habits
}

var (
	_ store.Source      = (*Store)(nil)
	_ store.BatchStater = (*Store)(nil)
)

// Open finds the bucket's hosts, and checks that it can be read and how it lists.
func Open(ctx context.Context, loc store.Location, o store.Options) (*Store, error) {
	c, err := newAPI(loc, o)
	if err != nil {
		return nil, err
	}
	s := &Store{api: c, statURL: c.endpoint, listURL: c.endpoint, location: loc, headers: loc.Setting("HEADERS"), restore: o.Restore}
	s.domainHint = "check that the download domain (" + loc.Variable("DOWNLOAD_URL") + ") is this bucket's origin, not a CDN that caches or slims objects"
	if s.headers != "" && s.headers != headersFromStat && s.headers != headersFromDownload {
		return nil, store.Errorf(store.Config, "%s must be %q or %q", loc.Variable("HEADERS"), headersFromStat, headersFromDownload)
	}
	if s.downloadURL, err = settings.BaseURL(loc, "DOWNLOAD_URL"); err != nil {
		return nil, err
	}
	if s.endpoint == "" || s.downloadURL == "" {
		if err := s.discover(ctx); err != nil {
			return nil, err
		}
	}
	if s.habits, err = s.probe(ctx); err != nil {
		return nil, err
	}
	return s, nil
}

// Traits describes the bucket. It seeks only if it was seen to honour built markers.
func (s *Store) Traits() store.Traits {
	return store.Traits{
		// A bucket's name is unique only within its account.
		Place:     "kodo:" + s.endpoint + "/" + s.signer.AccessKey + "/" + s.bucket + "/",
		Seeks:     s.habits.markers == anyKey,
		HashETags: true,
		Skew:      s.http.Skew(),
	}
}

type service struct {
	Domains []string `json:"domains"`
}

func (v service) url(scheme string) string {
	if len(v.Domains) == 0 {
		return ""
	}
	return scheme + "://" + v.Domains[0]
}

// discover fills in the URLs that the settings leave open.
func (s *Store) discover(ctx context.Context) error {
	type regions struct {
		Hosts []struct {
			Stat   service `json:"rs"`
			List   service `json:"rsf"`
			Origin service `json:"io_src"`
		} `json:"hosts"`
	}
	query := url.Values{"ak": {s.signer.AccessKey}, "bucket": {s.bucket}}
	reply, err := call[regions](ctx, s.api, "find the bucket's hosts", http.MethodGet, s.configURL()+"/v4/query?"+query.Encode())
	if statusOf(err) == statusNoEntry {
		return store.Errorf(store.Credentials, "Kodo does not know the access key: %w", err)
	}
	if err != nil {
		return err
	}
	if len(reply.Hosts) > 0 {
		region := reply.Hosts[0]
		scheme, _, _ := strings.Cut(s.configURL(), ":")
		s.statURL = cmp.Or(s.statURL, region.Stat.url(scheme))
		s.listURL = cmp.Or(s.listURL, region.List.url(scheme))
		s.fromOrigin = s.downloadURL == ""
		s.downloadURL = cmp.Or(s.downloadURL, region.Origin.url(scheme))
	}
	if s.statURL == "" || s.listURL == "" {
		return store.Errorf(store.NoBucket, "Kodo names no hosts for the bucket")
	}
	return nil
}
