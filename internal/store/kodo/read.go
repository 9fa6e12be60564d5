package kodo

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"objpipe/internal/store"
	"objpipe/internal/store/httpx"
)

const (
	// urlLifetime is what Qiniu's own clients use. It bounds only a download's start.
	urlLifetime = 3 * time.Minute
	// thawDays is the most that Kodo allows, which leaves time for the next pass.
	thawDays = 7
)

// Read downloads part of obj. For a Described obj that is one request.
func (s *Store) Read(ctx context.Context, obj *store.Info, off int64, buf []byte) (*store.Info, error) {
	// An empty object is not downloaded: for "dir/" the domain may serve an index page.
	if !obj.Described || obj.Archived || len(buf) == 0 {
		var err error
		if obj, err = s.readable(ctx, obj); err != nil || len(buf) == 0 {
			return obj, err
		}
	}
	served, err := s.download(ctx, obj, off, buf)
	if err != nil {
		return nil, s.explain(ctx, obj, err)
	}
	if err := s.checkHeaders(ctx, obj, served); err != nil {
		return nil, err
	}
	return obj, nil
}

// readable describes obj afresh, and fails unless its bytes can be had now.
func (s *Store) readable(ctx context.Context, obj *store.Info) (*store.Info, error) {
	reply, err := s.stat(ctx, obj.Key, "")
	if err != nil {
		return nil, err
	}
	now := reply.info(obj.Key)
	switch {
	case now.Size != obj.Size || obj.ETag != "" && now.ETag != obj.ETag:
		return nil, errChanged
	case !now.Archived:
		return now, s.addServedHeaders(ctx, now)
	case reply.RestoreStatus == thawing:
		return nil, errThawing
	case !s.restore:
		return nil, store.Errorf(store.Archived, "the object is archived; --restore asks Kodo to thaw it")
	}
	return nil, s.thaw(ctx, obj.Key)
}

var (
	errChanged = store.Errorf(store.Changed, "the object changed while it was being read")
	errThawing = store.Errorf(store.Archived, "the object is archived and Kodo is thawing it, which takes minutes, or hours from deep archive; run again then")
)

// thaw asks for an archived object's restoration, and says why it cannot be read yet.
func (s *Store) thaw(ctx context.Context, key string) error {
	target := fmt.Sprintf("%s/restoreAr/%s/freezeAfterDays/%d", s.statURL, s.entry(key), thawDays)
	err := s.http.Do(ctx, "restore", func(a *httpx.Attempt) error {
		return s.send(a, http.MethodPost, target, nil, nil)
	})
	if statusOf(err) == http.StatusBadRequest { // most likely asked twice
		return store.Errorf(store.Archived, "the object is archived, and may be thawing already: %w", err)
	}
	if err != nil {
		return err
	}
	return errThawing
}

// escapeKey escapes slashes and dot segments too, so that no path cleaner on
// the way can turn one key into another.
func escapeKey(key string) string {
	if key == "." || key == ".." {
		return strings.Repeat("%2E", len(key))
	}
	return strings.ReplaceAll(url.QueryEscape(key), "+", "%20")
}

func (s *Store) signedURL(key string, deadline time.Time) string {
	unsigned := s.downloadURL + "/" + escapeKey(key) + "?e=" + strconv.FormatInt(deadline.Unix(), 10)
	return unsigned + "&token=" + s.signer.Sign([]byte(unsigned))
}

// download fills buf from offset off of obj, and returns the reply's headers.
func (s *Store) download(ctx context.Context, obj *store.Info, off int64, buf []byte) (served http.Header, err error) {
	if s.downloadURL == "" {
		return nil, store.Errorf(store.Config, "Kodo names no origin domain for the bucket; set %s", s.location.Variable("DOWNLOAD_URL"))
	}
	err = s.http.Do(ctx, "download", func(a *httpx.Attempt) (err error) {
		served, err = s.tryDownload(a, obj, off, buf)
		return err
	})
	return served, err
}

func (s *Store) tryDownload(a *httpx.Attempt, obj *store.Info, off int64, buf []byte) (http.Header, error) {
	skew := s.http.Skew()
	req, err := http.NewRequestWithContext(a.Context(), http.MethodGet, s.signedURL(obj.Key, s.http.Now().Add(urlLifetime)), nil)
	if err != nil {
		return nil, store.Errorf(store.Config, "the download domain makes no valid URL; check %s", s.location.Variable("DOWNLOAD_URL"))
	}
	req.Header.Set("Accept-Encoding", "identity")
	span := httpx.Span{Off: off, Len: int64(len(buf)), Size: obj.Size}
	span.Ask(req.Header)
	resp, err := a.RoundTrip(req)
	if err != nil {
		return nil, err
	}
	if resp.StatusCode/100 != 2 {
		err := readRefusal(resp)
		if resp.StatusCode == http.StatusUnauthorized && (s.http.Skew()-skew).Abs() > time.Minute {
			err = httpx.Again(err) // the deadline came from a wrong clock
		}
		return nil, err
	}
	if etag := strings.Trim(strings.TrimPrefix(resp.Header.Get("Etag"), "W/"), `"`); etag != "" && etag != obj.ETag {
		return nil, store.Errorf(store.Checksum, "the reply's ETag is %.64q, not %q", etag, obj.ETag)
	}
	if err := span.Check(resp); err != nil {
		return nil, err
	}
	return resp.Header, a.ReadObject(resp, buf)
}

// concernsObject reports whether a download got an answer, right or wrong, about the object.
func concernsObject(err error) bool {
	class := store.ClassOf(err)
	return class != store.Unavailable && class != store.Throttled && class != store.Canceled && class != store.Config
}

// unmoved fails unless a fresh stat shows obj as it was, and readable.
func (s *Store) unmoved(ctx context.Context, obj *store.Info) error {
	now, err := s.readable(ctx, obj)
	if err == nil && (!now.ModTime.Equal(obj.ModTime) || obj.Attrs.Diff(now.Attrs) != nil) {
		return errChanged
	}
	return err
}

// explain finds out why a download failed. The domain may be a cache, or another
// bucket's, so only stat can say that the object has changed or gone.
func (s *Store) explain(ctx context.Context, obj *store.Info, failure error) error {
	if !concernsObject(failure) {
		return failure
	}
	if err := s.unmoved(ctx, obj); err != nil {
		return err
	}
	class := store.ClassOf(failure)
	switch class {
	case store.Credentials: // stat has just taken them, so the job can go on
		class = store.Denied
	case store.NotFound, store.NoBucket:
		class = store.Rejected
	default:
	}
	return &store.Error{
		Class:    class,
		Err:      fmt.Errorf("%w, though Kodo holds the object unchanged; %s", failure, s.domainHint),
		Attempts: store.AttemptsOf(failure),
	}
}
