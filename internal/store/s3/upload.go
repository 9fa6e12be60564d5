package s3

import (
	"bytes"
	"cmp"
	"context"
	"encoding/xml"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"sync"
	"time"

	"objpipe/internal/store"
	"objpipe/internal/store/httpx"
)

// A store gets one more stall period to join each joinStep bytes of parts.
const (
	joinStep     = 256 * mebibyte
	maxJoinSteps = 45
)

// An upload is a multipart upload in progress.
type upload struct {
	store *Store
	write store.Write
	query string

	mu    sync.Mutex
	parts map[int]part
}

type part struct {
	etag string
	sum  store.Digest
}

// Begin implements store.Destination.
func (s *Store) Begin(ctx context.Context, w store.Write) (store.Upload, error) {
	if err := s.admit(ctx, w.Key); err != nil {
		return nil, err
	}
	u := &upload{store: s, write: w, parts: map[int]part{}}
	err := s.client.Do(ctx, "start upload", func(a *httpx.Attempt) error {
		h, err := s.writeHeader(w)
		if err != nil {
			return err
		}
		err = s.fetch(a, call{method: http.MethodPost, key: w.Key, query: "uploads", header: h}, func(doc []byte) error {
			fields, err := parseFields(doc, "InitiateMultipartUploadResult")
			if err == nil && fields["UploadId"] == "" {
				return errors.New("it has no UploadId")
			}
			u.query = "uploadId=" + url.QueryEscape(fields["UploadId"])
			return err
		})
		return s.writeFailure(err, h, false)
	})
	if err != nil {
		return nil, err
	}
	return u, nil
}

func (u *upload) Put(ctx context.Context, n int, _ int64, body []byte, sum store.Digest) error {
	number := strconv.Itoa(n)
	return u.store.client.Do(ctx, "PUT part "+number, func(a *httpx.Attempt) error {
		c := call{key: u.write.Key, query: u.query + "&partNumber=" + number, header: http.Header{}, body: body}
		etag, err := u.store.putBytes(a, c, sum)
		if err == nil {
			u.mu.Lock()
			defer u.mu.Unlock()
			u.parts[n] = part{etag, sum}
		}
		return err
	})
}

// manifest returns the request that completes the upload, and the ETag that the
// object will have if the dialect's formula is known.
func (u *upload) manifest() (body []byte, etag string) {
	u.mu.Lock()
	defer u.mu.Unlock()
	doc := bytes.NewBufferString(`<CompleteMultipartUpload xmlns="http://s3.amazonaws.com/doc/2006-03-01/">`)
	var sums []store.Digest
	for _, n := range slices.Sorted(maps.Keys(u.parts)) {
		fmt.Fprintf(doc, `<Part><PartNumber>%d</PartNumber><ETag>"`, n)
		_ = xml.EscapeText(doc, []byte(u.parts[n].etag)) // a Buffer does not fail
		doc.WriteString(`"</ETag></Part>`)
		sums = append(sums, u.parts[n].sum)
	}
	doc.WriteString("</CompleteMultipartUpload>")
	if formula := u.store.dialect.parts; formula != nil {
		etag = formula.fold(sums)
	}
	return doc.Bytes(), etag
}

func (u *upload) Complete(ctx context.Context) error {
	return u.store.commit(ctx, u.write.Key, func() error { return u.complete(ctx) })
}

func (u *upload) complete(ctx context.Context) error {
	s, w := u.store, u.write
	body, etag := u.manifest()
	unanswered := false
	err := s.client.Do(ctx, "complete upload", func(a *httpx.Attempt) error {
		a.Allow(cmp.Or(s.options.Stall, store.DefaultStall) * time.Duration(1+min(w.Size/joinStep, maxJoinSteps)))
		h := http.Header{"Content-Type": {"application/xml"}}
		conditional := s.setConditions(h, w)
		err := s.fetch(a, call{method: http.MethodPost, key: w.Key, query: u.query, header: h, body: body}, func(doc []byte) error {
			_, err := parseFields(doc, "CompleteMultipartUploadResult")
			return err
		})
		if faultOf(err).code == "ConditionalRequestConflict" {
			return store.Errorf(store.Precondition, "another write to the key ended this upload")
		}
		unanswered = unanswered || store.ClassOf(err) == store.Unavailable
		return s.writeFailure(err, h, conditional)
	})
	if unanswered && (faultOf(err).code == "NoSuchUpload" || store.ClassOf(err) == store.Precondition) && s.landed(ctx, w, etag) {
		err = nil
	}
	if err != nil {
		return err
	}
	return s.checkWritten(ctx, w)
}

func (u *upload) Abort(ctx context.Context) error {
	_, err := u.store.ask(ctx, http.MethodDelete, u.write.Key, u.query)
	if faultOf(err).status == http.StatusNotFound {
		return nil
	}
	return err
}
