package upyun

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/segmentio/encoding/json"

	"objpipe/internal/fake/weather"
)

const (
	endCursor = "g2gCZAAEbmV4dGQAA2VvZg"
	maxPage   = 10_000
)

func head(c *call, n *node) {
	h, date := c.W.Header(), n.created
	kind, size := "folder", 0
	if f := n.file; f != nil {
		kind, size = "file", len(f.Body)
		if !c.modes.StickyDate {
			date = f.ModTime
		}
		f.describe(h)
		if !f.NoMD5 {
			h["Content-Md5"] = []string{f.MD5}
		}
	}
	h["X-Upyun-File-Type"] = []string{kind}
	h["X-Upyun-File-Size"] = []string{strconv.Itoa(size)}
	h["X-Upyun-File-Date"] = []string{strconv.FormatInt(date.Unix(), 10)}
	c.Send(http.StatusOK) // Content-Length is 0, not the file's size
}

func (f *File) describe(h http.Header) {
	h["Content-Type"] = []string{f.ContentType}
	for name, value := range f.Meta {
		h.Set("X-Upyun-Meta-"+name, value)
	}
}

func (s *Server) download(c *call, f *File) (code int) {
	h, status, body := c.W.Header(), http.StatusOK, f.Body
	if asked := c.R.Header.Get("Range"); asked != "" && !c.modes.Rangeless {
		var first, last int
		if _, err := fmt.Sscanf(asked, "bytes=%d-%d", &first, &last); err != nil || first < 0 || first > last || first >= len(body) {
			return codeBadRange
		}
		status, body = http.StatusPartialContent, body[first:min(last+1, len(body))]
		h.Set("Content-Range", fmt.Sprintf("bytes %d-%d/%d", first, first+len(body)-1, len(f.Body)))
	}
	f.describe(h)
	h["Last-Modified"] = []string{f.ModTime.UTC().Format(http.TimeFormat)}
	if !f.NoMD5 {
		h["Etag"] = []string{`"` + f.MD5 + `"`}
	}
	s.Count(weather.BytesOut, int64(len(body)))
	c.SendObject(status, body)
	return 0
}

// ExpireCursors makes the server refuse the listing cursors that it has issued.
func (s *Server) ExpireCursors() { s.era.Add(1) }

type listedFile struct {
	Name     string `json:"name"`
	Type     string `json:"type"`
	Length   int    `json:"length"`
	Modified int64  `json:"last_modified"`
}

func (n *node) listed() listedFile {
	if f := n.file; f != nil {
		return listedFile{n.name, f.ContentType, len(f.Body), f.ModTime.Unix()}
	}
	return listedFile{n.name, "folder", 4096, n.created.Unix()}
}

func (s *Server) list(c *call, folder *node) (code int) {
	era := fmt.Sprint(s.era.Load(), "/")
	var last string
	if cursor := c.R.Header.Get("X-List-Iter"); cursor != "" {
		raw, _ := base64.RawURLEncoding.DecodeString(cursor)
		var current bool
		if last, current = strings.CutPrefix(string(raw), era); !current {
			return codeBadCursor
		}
	}
	limit, _ := strconv.Atoi(c.R.Header.Get("X-List-Limit"))
	limit = min(cmp.Or(max(limit, 0), 100), maxPage)
	if c.Fault == weather.Short {
		limit = min(limit, weather.ShortPage)
		if c.R.Header.Get("X-List-Iter") == "" { // a page may be empty, and not the last
			limit = 0
		}
	}
	files, more := s.page(folder, last, limit, c.modes.Reversed)
	cursor := endCursor
	if more {
		if len(files) > 0 {
			last = files[len(files)-1].Name
		}
		cursor = base64.RawURLEncoding.EncodeToString([]byte(era + last))
	}

	if !c.modes.BareListings {
		c.W.Header().Set("X-Upyun-List-Iter", cursor)
	}
	var body []byte
	if c.R.Header.Get("Accept") == "application/json" {
		body, _ = json.Marshal(map[string]any{"files": files, "iter": cursor}) // strings and numbers always encode
	} else {
		body = asLines(files)
	}
	c.Send(http.StatusOK, body)
	return 0
}

// page returns the entries that come behind the name last, or from the start for "".
func (s *Server) page(folder *node, last string, limit int, reversed bool) (files []listedFile, more bool) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	rest, order := folder.children, slices.All[[]*node]
	switch at, exists := folder.find(last); {
	case reversed && last == "":
		order = slices.Backward
	case reversed:
		rest, order = rest[:at], slices.Backward
	case exists:
		rest = rest[at+1:]
	default:
		rest = rest[at:]
	}
	for _, n := range order(rest) {
		if len(files) == limit {
			return files, true
		}
		files = append(files, n.listed())
	}
	return files, false
}

func asLines(files []listedFile) []byte {
	lines := make([]string, len(files))
	for i, f := range files {
		kind := "N"
		if f.Type == "folder" {
			kind = "F"
		}
		lines[i] = fmt.Sprintf("%s\t%s\t%d\t%d", f.Name, kind, f.Length, f.Modified)
	}
	return []byte(strings.Join(lines, "\n"))
}
