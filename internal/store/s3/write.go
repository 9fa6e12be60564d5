package s3

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"objpipe/internal/store"
	"objpipe/internal/store/httpx"
)

// Put implements store.Destination.
func (s *Store) Put(ctx context.Context, w store.Write, body []byte, sum store.Digest) error {
	if err := s.admit(ctx, w.Key); err != nil {
		return err
	}
	w.Size = int64(len(body))
	return s.commit(ctx, w.Key, func() error {
		err := s.put(ctx, w, body, sum)
		if errors.Is(err, errTagsDropped) {
			w.IfAbsent, w.IfETag = w.IfAbsent || w.IfETag != "", ""
			return s.put(ctx, w, body, sum)
		}
		return err
	})
}

func (s *Store) put(ctx context.Context, w store.Write, body []byte, sum store.Digest) error {
	var (
		unanswered bool // an attempt may have landed without our hearing of it
		damaged    bool // the key holds bad bytes of ours
	)
	err := s.client.Do(ctx, "PUT", func(a *httpx.Attempt) error {
		h, err := s.writeHeader(w)
		if err != nil {
			return err
		}
		conditional := s.setConditions(h, w)
		etag, err := s.putBytes(a, call{key: w.Key, header: h, body: body}, sum)
		switch class := store.ClassOf(err); {
		case class == store.Unavailable:
			unanswered = true
		case class == store.Checksum && etag != "":
			damaged, w.IfAbsent, w.IfETag = true, false, etag
		case class == store.Checksum:
			damaged = damaged || s.dialect.keepsBadBytes
		}
		return s.writeFailure(err, h, conditional)
	})
	if unanswered && store.ClassOf(err) == store.Precondition && s.landed(ctx, w, sum.Hex()) {
		err = nil
	}
	if err == nil {
		return s.checkWritten(ctx, w)
	}
	// Without provenance, damage that nobody saw cannot be told from another's object.
	if damaged || unanswered && s.dialect.keepsBadBytes && provenance(w.Attrs) != "" {
		if left := s.removeDamaged(ctx, w, sum); left != nil && damaged {
			return fmt.Errorf("%w; damaged bytes may remain under the key: %w", err, left)
		}
	}
	return err
}

// putBytes uploads an object or a part. It returns the ETag of what the store
// kept, with a Checksum error if that is not what was sent.
func (s *Store) putBytes(a *httpx.Attempt, c call, sum store.Digest) (string, error) {
	c.method, c.header = http.MethodPut, withMD5(c.header, sum)
	resp, err := s.send(a, c)
	if err != nil {
		return "", err
	}
	etag := cleanETag(first(resp.Header, "Etag"))
	switch {
	case etag == "" && !strings.HasSuffix(c.key, "/"):
		return "", store.Errorf(store.Unavailable, "the reply has no ETag, so it may not be the store's")
	case etag != sum.Hex() && isMD5(etag) && !s.opaque(resp.Header, etag):
		return etag, httpx.Again(store.Errorf(store.Checksum, "sent bytes with MD5 %s, and the store kept %s", sum.Hex(), etag))
	}
	return etag, nil
}

func withMD5(h http.Header, sum store.Digest) http.Header {
	h["Content-Md5"] = []string{base64.StdEncoding.EncodeToString(sum[:])}
	return h
}

// writeHeader returns the headers of a request that creates an object.
func (s *Store) writeHeader(w store.Write) (http.Header, error) {
	h := make(http.Header, 16)
	values := make([]string, 0, 8)
	set := func(name, value string) {
		values = append(values, value)
		h[name] = values[len(values)-1 : len(values) : len(values)]
	}
	if s.options.StorageClass != "" {
		set("X-Amz-Storage-Class", s.options.StorageClass)
	}
	if s.options.ACL != "" {
		set("X-Amz-Acl", s.options.ACL)
	}
	return h, s.spell(w, set)
}

// setConditions reports whether it added one.
func (s *Store) setConditions(h http.Header, w store.Write) bool {
	switch {
	case s.noWriteIf.Load():
		return false
	case w.IfAbsent:
		h["If-None-Match"] = []string{"*"}
	case w.IfETag != "":
		h["If-Match"] = s.ifMatch(w.IfETag)
	default:
		return false
	}
	return true
}

func (s *Store) ifMatch(etag string) []string {
	if s.dialect.bareIfMatch {
		return []string{etag}
	}
	return []string{`"` + etag + `"`}
}

// writeFailure gives its meaning to the outcome of a write with the headers h.
func (s *Store) writeFailure(err error, h http.Header, conditional bool) error {
	if err == nil {
		return nil
	}
	switch f := faultOf(err); {
	case conditional && f.notImplemented():
		s.noWriteIf.Store(true)
		return httpx.Again(err)
	case conditional && f.code == "NoSuchKey":
		return store.Errorf(store.Precondition, "the object to be replaced has gone")
	case f.code == "SignatureDoesNotMatch" && s.accepted.Load(), f.code == "InvalidHeaderValue", f.code == "InvalidArgument":
		// One odd header must not pass for bad credentials, and end the job.
		var odd []string
		for name := range h {
			if value := first(h, name); !isASCII(value) || strings.Contains(value, "\t") || strings.Contains(value, "  ") {
				odd = append(odd, fmt.Sprintf("%s %.100q", name, value))
			}
		}
		if slices.Sort(odd); len(odd) > 0 {
			return store.Errorf(store.Unsupported, "the store refuses or misreads %s (%w); change it at the source", strings.Join(odd, " or "), &f)
		}
	}
	return err
}

func provenance(attrs store.Attrs) string { return attrs.Meta[store.ProvenanceName] }

// landed reports whether the key holds w, written by an attempt whose reply was
// lost. Where the ETag cannot tell, provenance must.
func (s *Store) landed(ctx context.Context, w store.Write, etag string) bool {
	info, err := s.Stat(ctx, w.Key)
	if err != nil || info.Size != w.Size || provenance(info.Attrs) != provenance(w.Attrs) || len(w.Attrs.Diff(info.Attrs)) > 0 {
		return false
	}
	return info.ETag == etag || (info.Opaque || etag == "") && provenance(w.Attrs) != "" && info.ETag != w.IfETag
}

// removeDamaged deletes what a failed Put left under the key, even on the way out.
func (s *Store) removeDamaged(ctx context.Context, w store.Write, sum store.Digest) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cmp.Or(s.options.Stall, store.DefaultStall))
	defer cancel()
	info, err := s.Stat(ctx, w.Key)
	switch {
	case store.ClassOf(err) == store.NotFound:
		return nil
	case err != nil:
		return err
	case info.MD5 == "" || info.MD5 == sum.Hex() || provenance(info.Attrs) != provenance(w.Attrs):
		return nil
	}
	return s.Delete(ctx, info)
}

// checkWritten catches what a store of unknown habits may have lost in silence.
func (s *Store) checkWritten(ctx context.Context, w store.Write) error {
	if err := s.checkAlias(ctx, w.Key); err != nil {
		return err
	}
	if n := len(w.Attrs.Tags); n == 0 || n > maxTags || !s.dialect.untried || s.keepsTags.Load() {
		return nil
	}
	return s.checkTags(ctx, w)
}

// checkTags reads tags back, until the store has been seen to keep some. An
// object that lost them is removed, lest it pass for a good copy.
func (s *Store) checkTags(ctx context.Context, w store.Write) error {
	info, err := s.Stat(ctx, w.Key)
	if err != nil || info.Size != w.Size || provenance(info.Attrs) != provenance(w.Attrs) {
		return err
	}
	if len(info.Attrs.Tags) > 0 {
		s.keepsTags.Store(!s.noTags.Load())
		return nil
	}
	tags, err := s.tags(ctx, w.Key)
	if len(tags) > 0 {
		s.asksTags.Store(true)
		return nil
	} else if err != nil && !faultOf(err).notImplemented() {
		return err
	}
	s.noTags.Store(true)
	if err := s.Delete(ctx, info); err != nil {
		return err
	}
	if s.options.StashHeaders {
		return errTagsDropped
	}
	return store.Errorf(store.Unsupported, "cannot keep the tags: the store has no tags; %s", wayOutOfAttr)
}

var errTagsDropped = store.Errorf(store.Unavailable, "the store turned out to have no tags; the next try will stash them")

// Delete implements store.Destination.
func (s *Store) Delete(ctx context.Context, obj *store.Info) error {
	err := s.locate(ctx, obj.Key)
	if err == nil {
		err = s.client.Do(ctx, "DELETE", func(a *httpx.Attempt) error {
			c := call{method: http.MethodDelete, key: obj.Key}
			conditional := obj.ETag != "" && !s.noDeleteIf.Load()
			if conditional {
				c.header = http.Header{"If-Match": s.ifMatch(obj.ETag)}
			}
			_, err := s.send(a, c)
			if conditional && faultOf(err).notImplemented() {
				s.noDeleteIf.Store(true)
				return httpx.Again(err)
			}
			return err
		})
	}
	// Some stores say so of an absent key, too.
	if store.ClassOf(err) == store.Precondition {
		if _, now := s.head(ctx, obj.Key); now != nil {
			err = now
		}
	}
	if store.ClassOf(err) == store.NotFound {
		return nil
	}
	return err
}
