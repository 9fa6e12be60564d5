package kodo

import (
	"context"
	"encoding/hex"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"objpipe/internal/store"
	"objpipe/internal/store/httpx"
)

const (
	maxBatch = 1000
	// longestKey is unconfirmed, so Kodo is asked about longer keys too.
	longestKey = 750

	classArchive     = 2
	classDeepArchive = 3
	thawing          = 1
	thawed           = 2
	disabled         = 1
)

// A version is the fields that listing and stat share. Times count in 100 ns.
type version struct {
	Size       int64  `json:"fsize"`
	Hash       string `json:"hash"`
	MD5        string `json:"md5"`
	PutTime    int64  `json:"putTime"`
	LastModify int64  `json:"lastModify"`
	Status     int    `json:"status"`
}

func (v version) object(key string) store.Object {
	o := store.Object{
		Key: key, Size: v.Size, ETag: v.Hash, Disabled: v.Status == disabled,
		ModTime: time.Unix(0, max(v.PutTime, v.LastModify)*100).UTC(),
	}
	if sum, err := hex.DecodeString(v.MD5); err == nil && len(sum) == len(store.Digest{}) {
		o.MD5 = strings.ToLower(v.MD5)
	}
	return o
}

// A statReply describes one object, or in a batch may hold an error.
type statReply struct {
	version
	Class         int               `json:"type"`
	RestoreStatus int               `json:"restoreStatus"`
	Parts         []int64           `json:"parts"`
	Meta          map[string]string `json:"x-qn-meta"`

	MimeType           string `json:"mimeType"`
	ContentDisposition string `json:"contentDisposition"`
	ContentEncoding    string `json:"contentEncoding"`
	ContentLanguage    string `json:"contentLanguage"`
	CacheControl       string `json:"cacheControl"`
	Expires            string `json:"expires"`

	Error string `json:"error"`
}

// blank reports a reply that would otherwise pass for an empty object.
func (r *statReply) blank() bool { return r.Hash == "" && r.PutTime == 0 }

func (r *statReply) info(key string) *store.Info {
	return &store.Info{
		Object:    r.object(key),
		Attrs:     r.attrs(),
		Described: true,
		Opaque:    hashKind(r.Hash, r.Size) == opaqueHash,
		Archived:  (r.Class == classArchive || r.Class == classDeepArchive) && r.RestoreStatus != thawed,
	}
}

// possible reports whether Kodo could hold the key. It refuses to be asked
// about others, and one refusal would fail a whole batch.
func possible(key string) bool { return utf8.ValidString(key) }

// absent reports whether a refused stat means that the key is not there.
func absent(key string, status int) bool {
	return status == statusNoEntry || status == http.StatusBadRequest && len(key) > longestKey
}

// Stat describes the key.
func (s *Store) Stat(ctx context.Context, key string) (*store.Info, error) {
	reply, err := s.stat(ctx, key, "")
	if err != nil {
		return nil, err
	}
	info := reply.info(key)
	if err := s.addServedHeaders(ctx, info); err != nil {
		return nil, err
	}
	return info, nil
}

func (s *Store) stat(ctx context.Context, key, query string) (*statReply, error) {
	if !possible(key) {
		return nil, store.Errorf(store.NotFound, "stat: Kodo's keys are UTF-8, and this one is not")
	}
	var reply statReply
	err := s.http.Do(ctx, "stat", func(a *httpx.Attempt) error {
		reply = statReply{}
		err := s.send(a, http.MethodGet, s.statURL+"/stat/"+s.entry(key)+query, nil, &reply)
		if err == nil && reply.blank() {
			return errGarbled
		}
		return err
	})
	if absent(key, statusOf(err)) {
		return nil, store.Errorf(store.NotFound, "%w", err)
	}
	return &reply, err
}

// StatAll describes the keys, a thousand to a request.
func (s *Store) StatAll(ctx context.Context, keys []string) ([]*store.Info, error) {
	replies, err := s.statAll(ctx, keys)
	if err != nil {
		return nil, err
	}
	infos := make([]*store.Info, len(keys))
	for i, reply := range replies {
		if reply != nil {
			infos[i] = reply.info(keys[i])
		}
	}
	if err := s.addServedHeaders(ctx, infos...); err != nil {
		return nil, err
	}
	return infos, nil
}

func (s *Store) statAll(ctx context.Context, keys []string) ([]*statReply, error) {
	replies := make([]*statReply, len(keys))
	var asked []int
	for i, key := range keys {
		if possible(key) {
			asked = append(asked, i)
		}
	}
	for open := range slices.Chunk(asked, maxBatch) {
		err := s.http.Do(ctx, "batch stat", func(a *httpx.Attempt) (err error) {
			open, err = s.statBatch(a, keys, open, replies)
			return err
		})
		if err != nil {
			return nil, err
		}
	}
	return replies, nil
}

// statBatch asks about the keys at the open indexes. Each operation of a batch
// can fail alone, so it returns the indexes that are still open, and why.
func (s *Store) statBatch(a *httpx.Attempt, keys []string, open []int, replies []*statReply) ([]int, error) {
	ops := make([]string, len(open))
	for n, i := range open {
		ops[n] = "/stat/" + s.entry(keys[i])
	}
	var results []struct {
		Code int       `json:"code"`
		Data statReply `json:"data"`
	}
	if err := s.send(a, http.MethodPost, s.statURL+"/batch", url.Values{"op": ops}, &results); err != nil {
		return open, err
	}
	if len(results) != len(open) {
		return open, errGarbled
	}
	var left []int
	var err error
	for n, i := range open {
		switch result := &results[n]; {
		case absent(keys[i], result.Code):
		case result.Code != http.StatusOK:
			left, err = append(left, i), refusal{result.Code, result.Data.Error}.classified()
		case result.Data.blank():
			left, err = append(left, i), errGarbled
		default:
			replies[i] = &result.Data
		}
	}
	return left, err
}
