package kodo

import (
	"context"
	"mime"
	"net/http"
	"path"
	"regexp"
	"strings"

	"golang.org/x/sync/errgroup"

	"objpipe/internal/store"
)

// Kodo does not document that stat shows the standard headers that were set on
// an object. The HEADERS setting says what to do about those that only a download
// shows. Unset, the object fails rather than lose one.
const (
	headersFromStat     = "stat"     // leave them out
	headersFromDownload = "download" // fetch them with every stat
)

const parallelPeeks = 32

var defaultCacheControl = regexp.MustCompile(`^public, max-age=\d+$`)

// unstated returns the object's own headers that a download has and obj lacks.
func (s *Store) unstated(obj *store.Info, served http.Header) (found []store.Header) {
	for h, name := range store.HeaderNames {
		if value := served.Get(name); obj.Attrs.Headers[h] == "" && value != "" && s.isOwn(store.Header(h), value, obj.Key) {
			found = append(found, store.Header(h))
		}
	}
	return found
}

// isOwn reports whether a downloaded header must have been set on the object.
func (s *Store) isOwn(h store.Header, value, key string) bool {
	switch h {
	case store.ContentEncoding:
		return value != "identity"
	case store.ContentLanguage:
		return true
	case store.ContentDisposition:
		if strings.HasPrefix(value, "inline") {
			return false
		}
		_, params, _ := mime.ParseMediaType(value)
		return params["filename"] != path.Base(key)
	case store.CacheControl, store.Expires:
		return s.fromOrigin && !defaultCacheControl.MatchString(value) // a CDN sets its own
	default:
		return false
	}
}

// checkHeaders fails if a copy with obj's attributes would lack a header of its download.
func (s *Store) checkHeaders(ctx context.Context, obj *store.Info, served http.Header) error {
	lacking := s.unstated(obj, served)
	if lacking == nil || s.headers == headersFromStat {
		return nil
	}
	if err := s.unmoved(ctx, obj); err != nil {
		return err
	}
	return store.Errorf(store.Unsupported, "the download has a %s header that Kodo's stat does not show; set %s to %q to copy it, or to %q to leave it out",
		store.HeaderNames[lacking[0]], s.location.Variable("HEADERS"), headersFromDownload, headersFromStat)
}

// addServedHeaders completes new infos, any of which may be nil, if the setting asks for it.
func (s *Store) addServedHeaders(ctx context.Context, infos ...*store.Info) error {
	if s.headers != headersFromDownload {
		return nil
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelPeeks)
	for _, info := range infos {
		if info == nil || info.Archived {
			continue
		}
		group.Go(func() error {
			served, err := s.download(ctx, info, 0, make([]byte, min(info.Size, 1)))
			if !concernsObject(err) {
				return err
			}
			// A download that is refused or wrong is left for Read to explain.
			for _, h := range s.unstated(info, served) {
				info.Attrs.Headers[h] = served.Get(store.HeaderNames[h])
			}
			return nil
		})
	}
	return group.Wait()
}
