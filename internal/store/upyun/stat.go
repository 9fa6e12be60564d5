package upyun

import (
	"context"
	"encoding/hex"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"

	"objpipe/internal/store"
	"objpipe/internal/store/httpx"
)

const (
	metaPrefix = "x-upyun-meta-"
	// secretName holds the secret that guards a file. Metadata is served to every reader.
	secretName = "secret"
	// headTries bounds the rounds in which HEAD is refused but GET is not.
	headTries = 3
)

// Stat describes a file. A folder is NotFound.
func (s *Store) Stat(ctx context.Context, key string) (*store.Info, error) {
	if !possible(key) {
		return nil, store.Errorf(store.NotFound, "stat: no file in Upyun can have this path")
	}
	h, err := s.head(ctx, key)
	if err != nil {
		return nil, err
	}
	if isFolder(h) {
		return nil, store.Errorf(store.NotFound, "stat: the path is a folder")
	}
	size, _ := numberIn(h, "X-Upyun-File-Size") // head has checked it
	created, _ := numberIn(h, "X-Upyun-File-Date")
	info := &store.Info{
		Object:    store.Object{Key: key, Size: size, ModTime: time.Unix(created, 0).UTC()},
		Attrs:     attrsOf(h),
		Described: true,
	}
	// The file's date may survive an overwrite, so without an MD5 only a
	// download's Last-Modified can tell two versions apart.
	if len(servedSums(h)) == 0 && h.Get("Last-Modified") == "" {
		if h, err = s.peek(ctx, key, size > 0); err != nil {
			return nil, err
		}
		h.Del("Content-Md5") // it may be that of the range
	}
	if modified, err := http.ParseTime(h.Get("Last-Modified")); err == nil {
		info.ModTime = modified.UTC()
	}
	if sums := servedSums(h); len(sums) > 0 {
		info.ETag, info.MD5 = sums[0], sums[0]
	}
	return info, nil
}

// head returns the headers of a file or folder.
//
// A refused HEAD has no code, so it cannot tell a missing bucket from a bad
// password, or a missing file from a gateway's 404. A GET is asked why.
func (s *Store) head(ctx context.Context, path string) (h http.Header, err error) {
	for range headTries {
		err = s.http.Do(ctx, "stat", func(a *httpx.Attempt) error {
			resp, err := s.send(a, http.MethodHead, path, http.Header{})
			if err != nil {
				return err
			}
			h = resp.Header
			if _, sized := numberIn(h, "X-Upyun-File-Size"); !sized && !isFolder(h) {
				return errGarbled
			}
			return nil
		})
		if class := store.ClassOf(err); class != store.Rejected && class != store.Credentials && class != store.Denied {
			return h, err
		}
		if _, err := s.peek(ctx, path, true); err != nil {
			return nil, err
		}
	}
	return nil, store.Errorf(store.Unavailable, "%w, though GET succeeds", err)
}

// peek returns the headers of a download: of the first byte, if ranged.
func (s *Store) peek(ctx context.Context, path string, ranged bool) (h http.Header, err error) {
	err = s.http.Do(ctx, "stat", func(a *httpx.Attempt) error {
		header := downloadHeader()
		if ranged {
			header.Set("Range", "bytes=0-0")
		}
		resp, err := s.send(a, http.MethodGet, path, header)
		if refusalOf(err).Code == codeBadRange && ranged { // the file is empty
			ranged = false
			return httpx.Again(err)
		}
		if err != nil {
			return err
		}
		h = resp.Header
		_, _ = io.CopyN(io.Discard, resp.Body, 2) // reaching the end saves the connection
		return nil
	})
	return h, err
}

func isFolder(h http.Header) bool { return h.Get("X-Upyun-File-Type") == "folder" }

func numberIn(h http.Header, name string) (int64, bool) {
	n, err := strconv.ParseInt(h.Get(name), 10, 64)
	return n, err == nil && n >= 0
}

// servedSums returns the hex MD5s that a reply claims. Upyun uses either header.
func servedSums(h http.Header) []string {
	var sums []string
	for _, name := range []string{"Content-Md5", "Etag"} {
		text := strings.ToLower(strings.Trim(h.Get(name), `"`))
		if sum, err := hex.DecodeString(text); err == nil && len(sum) == len(store.Digest{}) {
			sums = append(sums, text)
		}
	}
	return sums
}

func attrsOf(h http.Header) store.Attrs {
	var a store.Attrs
	a.Headers[store.ContentType] = h.Get("Content-Type")
	for field, values := range h {
		name, isMeta := strings.CutPrefix(strings.ToLower(field), metaPrefix)
		if !isMeta || name == secretName {
			continue
		}
		if a.Meta == nil {
			a.Meta = map[string]string{}
		}
		a.Meta[name] = strings.Join(values, ",")
	}
	return a
}
