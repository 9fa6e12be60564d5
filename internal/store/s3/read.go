package s3

import (
	"context"
	"crypto/md5"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"

	"objpipe/internal/store"
	"objpipe/internal/store/httpx"
)

const (
	emptyMD5    = "d41d8cd98f00b204e9800998ecf8427e"
	restoreDays = "7"
	// maxLooks bounds the rounds in which HEAD and GET may contradict each other.
	maxLooks = 3
)

// Stat implements store.Source.
func (s *Store) Stat(ctx context.Context, key string) (*store.Info, error) {
	if err := s.locate(ctx, key); err != nil {
		return nil, err
	}
	resp, err := s.head(ctx, key)
	if err != nil {
		return nil, err
	}
	if s.isFolder(key) {
		info := s.describe(key, 0, resp.Header)
		if !s.dialect.listsMarkers || info.ETag != emptyMD5 {
			info.ETag, info.MD5, info.Attrs, info.Folder = emptyMD5, emptyMD5, store.Attrs{}, true
		}
		return info, nil
	}
	if resp.ContentLength < 0 || first(resp.Header, "Etag") == "" && first(resp.Header, "Last-Modified") == "" {
		return nil, store.Errorf(store.Rejected, "HEAD: the reply does not describe an object; check %s", s.loc.Variable("ENDPOINT"))
	}
	if err := s.hidesCubeFS(resp); err != nil {
		return nil, err
	}
	return s.withTags(ctx, s.describe(key, resp.ContentLength, resp.Header), resp.Header)
}

// head returns a good reply to HEAD. A refusal of HEAD has no body and so no
// code; a GET tells a missing key from a missing bucket, and bad credentials
// from a missing right.
func (s *Store) head(ctx context.Context, key string) (*http.Response, error) {
	for look := 1; ; look++ {
		resp, headErr := s.ask(ctx, http.MethodHead, key, "")
		status := faultOf(headErr).status
		if status == http.StatusNotFound && s.options.WeakAbsence {
			return nil, &store.Error{Class: store.NotFound, Err: headErr}
		}
		if status < http.StatusBadRequest || status > http.StatusNotFound || look == maxLooks {
			return resp, headErr
		}
		err := s.client.Do(ctx, "GET", func(a *httpx.Attempt) error {
			_, err := s.send(a, call{method: http.MethodGet, key: key, header: http.Header{"Range": {"bytes=0-0"}}})
			return err
		})
		if err != nil && faultOf(err).status != http.StatusRequestedRangeNotSatisfiable {
			return nil, err
		}
	}
}

func (s *Store) describe(key string, size int64, h http.Header) *store.Info {
	info := &store.Info{
		Object:    store.Object{Key: key, Size: size, ETag: cleanETag(first(h, "Etag"))},
		Attrs:     s.readAttrs(h),
		Described: true,
	}
	if t, err := http.ParseTime(first(h, "Last-Modified")); err == nil {
		info.ModTime = t.UTC()
	}
	if info.Opaque = s.opaque(h, info.ETag); !info.Opaque && isMD5(info.ETag) {
		info.MD5 = info.ETag
	}
	class := first(h, "X-Amz-Storage-Class")
	info.Archived = (class == "GLACIER" || class == "DEEP_ARCHIVE" || first(h, "X-Amz-Archive-Status") != "") &&
		!strings.Contains(first(h, "X-Amz-Restore"), `ongoing-request="false"`)
	return info
}

// Read implements store.Source.
func (s *Store) Read(ctx context.Context, obj *store.Info, off int64, buf []byte) (*store.Info, error) {
	if err := s.locate(ctx, obj.Key); err != nil {
		return nil, err
	}
	if s.isFolder(obj.Key) || len(buf) == 0 && obj.Size > 0 {
		info, err := s.Stat(ctx, obj.Key)
		if err != nil {
			return nil, err
		}
		return info, checkVersion(obj, info.Size, info.ETag)
	}
	var h http.Header
	err := s.client.Do(ctx, "GET", func(a *httpx.Attempt) (err error) {
		h, err = s.get(a, obj, off, buf)
		return err
	})
	if store.ClassOf(err) == store.Archived {
		return nil, s.thaw(ctx, obj.Key, err)
	} else if err != nil {
		return nil, err
	}
	if first(h, "X-Amz-Missing-Meta") != "" {
		return nil, store.Errorf(store.Unsupported, "the source withholds some of the object's metadata (x-amz-missing-meta); rewrite it there")
	}
	info := s.describe(obj.Key, obj.Size, h)
	info.Archived = false
	if obj.Described && obj.SameVersion(info.Object) {
		info.Attrs.Tags = obj.Attrs.Tags
		return info, nil
	}
	return s.withTags(ctx, info, h)
}

func (s *Store) get(a *httpx.Attempt, obj *store.Info, off int64, buf []byte) (http.Header, error) {
	c, span := call{method: http.MethodGet, key: obj.Key}, ""
	if off != 0 || int64(len(buf)) != obj.Size {
		span = fmt.Sprintf("%d-%d", off, off+int64(len(buf))-1)
		c.header = http.Header{"Range": {"bytes=" + span}}
	}
	resp, err := s.send(a, c)
	if faultOf(err).status == http.StatusRequestedRangeNotSatisfiable {
		return nil, store.Errorf(store.Changed, "the object has shrunk")
	} else if err != nil {
		return nil, err
	}
	size, sent := resp.ContentLength, ""
	if resp.StatusCode == http.StatusPartialContent {
		var total string
		sent, total, _ = strings.Cut(strings.TrimPrefix(first(resp.Header, "Content-Range"), "bytes "), "/")
		if size, err = strconv.ParseInt(total, 10, 64); err != nil {
			return nil, store.Errorf(store.Unavailable, "the reply has no valid Content-Range")
		}
	} else if size < 0 {
		size = obj.Size // ReadObject counts the bytes
	}
	if err := checkVersion(obj, size, cleanETag(first(resp.Header, "Etag"))); err != nil {
		return nil, err
	}
	if sent != span {
		return nil, store.Errorf(store.Unavailable, "asked for the range %q and got %.50q", span, sent)
	}
	return resp.Header, a.ReadObject(resp, buf)
}

func checkVersion(obj *store.Info, size int64, etag string) error {
	if size != obj.Size || obj.ETag != "" && etag != obj.ETag {
		return store.Errorf(store.Changed, "the object is now %d bytes with ETag %.80q, not %d with %q", size, etag, obj.Size, obj.ETag)
	}
	return nil
}

// thaw explains an Archived error, and asks for a restore if the options say so.
func (s *Store) thaw(ctx context.Context, key string, archived error) error {
	if !s.options.Restore {
		return fmt.Errorf("%w; pass --restore to ask for its thaw", archived)
	}
	body := []byte("<RestoreRequest><Days>" + restoreDays + "</Days></RestoreRequest>")
	if faultOf(archived).accessTier != "" { // Intelligent-Tiering restores for good
		body = []byte("<RestoreRequest></RestoreRequest>")
	}
	err := s.client.Do(ctx, "restore", func(a *httpx.Attempt) error {
		resp, err := s.send(a, call{method: http.MethodPost, key: key, query: "restore", header: withMD5(http.Header{}, md5.Sum(body)), body: body})
		if err == nil {
			_, err = io.Copy(io.Discard, resp.Body)
		}
		return err
	})
	if err != nil && faultOf(err).code != "RestoreAlreadyInProgress" {
		return fmt.Errorf("%w; its thaw was refused: %w", archived, err)
	}
	return fmt.Errorf("%w; its thaw has been asked for, so run again later", archived)
}

// withTags completes info, which came with the headers h.
func (s *Store) withTags(ctx context.Context, info *store.Info, h http.Header) (*store.Info, error) {
	count := first(h, "X-Amz-Tagging-Count")
	if count == "0" || count == "" && (!s.asksTags.Load() || s.noTags.Load()) {
		return info, nil
	}
	tags, err := s.tags(ctx, info.Key)
	if count == "" && faultOf(err).notImplemented() {
		s.noTags.Store(true)
	} else if err != nil {
		return nil, err
	}
	if len(tags) > 0 {
		info.Attrs.Tags = tags
	}
	return info, nil
}

func (s *Store) tags(ctx context.Context, key string) (map[string]string, error) {
	var tags map[string]string
	err := s.client.Do(ctx, "GET tags", func(a *httpx.Attempt) error {
		return s.fetch(a, call{method: http.MethodGet, key: key, query: "tagging"}, func(doc []byte) (err error) {
			tags, err = parseTags(doc)
			return err
		})
	})
	if code := faultOf(err).code; code == "NoSuchTagSet" || code == "NoSuchTagSetError" {
		return nil, nil
	}
	return tags, err
}

func parseTags(doc []byte) (map[string]string, error) {
	tags := map[string]string{}
	s := scanner{rest: doc}
	root := s.root("Tagging")
	for set := s.child(root); set != nil; set = s.child(root) {
		for tag := s.child(set); tag != nil; tag = s.child(set) {
			if fields := s.fields(tag); fields["Key"] != "" {
				tags[fields["Key"]] = fields["Value"]
			}
		}
	}
	return tags, s.err
}
