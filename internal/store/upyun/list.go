package upyun

import (
	"bytes"
	"cmp"
	"context"
	"iter"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/segmentio/encoding/json"

	"objpipe/internal/store"
	"objpipe/internal/store/httpx"
	"objpipe/internal/store/tree"
)

const (
	// endCursor alone ends a listing: a page may be short or empty.
	endCursor = "g2gCZAAEbmV4dGQAA2VvZg"
	// pageLimit is the most that Upyun's own SDK asks for.
	pageLimit = 4096
	maxPage   = 32 << 20
	// maxRestarts bounds how often a folder is read again because its cursor expired.
	maxRestarts = 3
)

type listPage struct {
	Files []struct {
		Name     string `json:"name"`
		Type     string `json:"type"`
		Length   int64  `json:"length"`
		Modified int64  `json:"last_modified"`
	} `json:"files"`
	Cursor string `json:"iter"`
}

// page reads one page of the folder dir. If that is a file, the error is NotFound.
func (s *Store) page(ctx context.Context, dir, cursor string, limit int) (*listPage, error) {
	var page listPage
	// GET on a file gives its bytes, which may even look like a listing.
	mayBeFile := dir != "" && cursor == ""
	for {
		var doubted bool
		err := s.http.Do(ctx, "list", func(a *httpx.Attempt) error {
			header := http.Header{"Accept": {"application/json"}, "X-Upyun-Folder": {"true"}, "X-List-Limit": {strconv.Itoa(limit)}}
			if cursor != "" {
				header.Set("X-List-Iter", cursor)
			}
			resp, err := s.send(a, http.MethodGet, dir, header)
			if err != nil {
				return err
			}
			if doubted = mayBeFile && len(servedSums(resp.Header)) > 0; doubted {
				return nil
			}
			err = page.read(resp)
			if doubted = mayBeFile && err != nil; doubted {
				return nil
			}
			return err
		})
		if !doubted {
			return &page, err
		}
		h, err := s.head(ctx, strings.TrimSuffix(dir, "/"))
		if err != nil {
			return nil, err
		}
		if !isFolder(h) {
			return nil, store.Errorf(store.NotFound, "list: the path is a file")
		}
		mayBeFile = false
	}
}

func (p *listPage) read(resp *http.Response) error {
	var buf bytes.Buffer
	if err := httpx.ReadAll(&buf, resp, maxPage); err != nil {
		return err
	}
	*p = listPage{}
	err := json.Unmarshal(buf.Bytes(), p)
	if p.Cursor = cmp.Or(p.Cursor, resp.Header.Get("X-Upyun-List-Iter")); err != nil || p.Cursor == "" {
		return errGarbled
	}
	return nil
}

func (p *listPage) entries(dir string) ([]tree.Entry, error) {
	entries := make([]tree.Entry, len(p.Files))
	for i, f := range p.Files {
		key := dir + f.Name
		switch {
		case !possible(f.Name) || strings.Contains(f.Name, "/"):
			return nil, store.Errorf(store.Rejected, "list: Upyun gives no way to ask for %q; rename it there", key)
		case f.Type == "folder":
			entries[i] = tree.Entry{Object: store.Object{Key: key + "/"}, IsDir: true}
		default:
			entries[i].Object = store.Object{Key: key, Size: f.Length, ModTime: time.Unix(f.Modified, 0).UTC()}
		}
	}
	return entries, nil
}

// folders is the tree.Reader of a Store.
type folders struct{ *Store }

// ReadDir may yield an entry twice, which the walker allows of an unsorted store.
func (f folders) ReadDir(ctx context.Context, dir, _ string) iter.Seq2[[]tree.Entry, error] {
	return func(yield func([]tree.Entry, error) bool) {
		if dir != "" && !possible(strings.TrimSuffix(dir, "/")) {
			return
		}
		for cursor, restarts := "", 0; cursor != endCursor; {
			page, err := f.page(ctx, dir, cursor, pageLimit)
			var entries []tree.Entry
			switch {
			case store.ClassOf(err) == store.NotFound && dir != "":
				return
			case refusalOf(err).Code == codeBadCursor && restarts < maxRestarts:
				cursor, restarts = "", restarts+1
				continue
			case err != nil:
			case page.Cursor == cursor:
				err = store.Errorf(store.Disorder, "list: Upyun answers a cursor with the same cursor, so the listing would never end")
			default:
				cursor = page.Cursor
				entries, err = page.entries(dir)
			}
			if !yield(entries, err) || err != nil {
				return
			}
		}
	}
}
