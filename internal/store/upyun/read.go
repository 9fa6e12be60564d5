package upyun

import (
	"context"
	"net/http"
	"slices"

	"objpipe/internal/store"
	"objpipe/internal/store/httpx"
)

func downloadHeader() http.Header {
	return http.Header{"Accept-Encoding": {"identity"}, "X-Upyun-Folder": {"false"}}
}

// Read downloads part of a file. It stats a listed one first.
func (s *Store) Read(ctx context.Context, obj *store.Info, off int64, buf []byte) (*store.Info, error) {
	if !obj.Described || len(buf) == 0 {
		now, err := s.Stat(ctx, obj.Key)
		if err != nil {
			return nil, err
		}
		if now.Size != obj.Size || obj.ETag != "" && now.ETag != obj.ETag {
			return nil, errChanged
		}
		if obj = now; len(buf) == 0 {
			return obj, nil
		}
	}
	span := httpx.Span{Off: off, Len: int64(len(buf)), Size: obj.Size}
	var identified bool
	err := s.http.Do(ctx, "download", func(a *httpx.Attempt) error {
		header := downloadHeader()
		span.Ask(header)
		resp, err := s.send(a, http.MethodGet, obj.Key, header)
		if err != nil {
			return err
		}
		if isFolder(resp.Header) || resp.Header.Get("X-Upyun-List-Iter") != "" {
			return store.Errorf(store.NotFound, "the path is a folder")
		}
		if err := span.Check(resp); err != nil {
			return err
		}
		identified = slices.Contains(servedSums(resp.Header), obj.ETag)
		return a.ReadObject(resp, buf)
	})
	if class := store.ClassOf(err); class == store.Checksum || class == store.Rejected || err == nil && !identified {
		// These may be the bytes of a newer file, or the listing of a folder that took its place.
		now, statErr := s.Stat(ctx, obj.Key)
		if statErr != nil {
			return nil, statErr
		}
		if !now.SameVersion(obj.Object) {
			return nil, errChanged
		}
	}
	if err != nil {
		return nil, err
	}
	return obj, nil
}

// Proof is the file's MD5, where Upyun gives one.
func (s *Store) Proof(_ context.Context, obj *store.Info) (store.Proof, error) {
	return store.Proof{
		MD5: obj.MD5 != "", Want: obj.MD5,
		Hint: "if this repeats, Upyun's MD5 of a file that was uploaded in parts may be wrong; upload it again",
	}, nil
}
