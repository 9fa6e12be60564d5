package upyun

import (
	"errors"
	"flag"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"

	"objpipe/internal/fake/s3lab"
	"objpipe/internal/fake/weather"
)

// Fill replaces a bucket by a generated one. Each file has a type, user
// metadata and a secret, and a time that is years ago.
func (s *Server) Fill(f s3lab.Fill) error {
	meta := map[string]string{"owner": "shop-17", "secret": "open-sesame"}
	var files []*File
	err := f.Generate(func(key string, body []byte, modTime time.Time) {
		files = append(files, &File{Key: key, Body: body, ContentType: "image/jpeg", Meta: meta, ModTime: modTime})
	})
	if err != nil {
		return err
	}
	// In this order nearly every insertion is at the end of its folder.
	slices.SortStableFunc(files, func(a, b *File) int { return strings.Compare(a.Key, b.Key) })
	root := &node{created: time.Now()}
	sums := map[*byte]string{} // bodies are shared, so each is hashed once
	for _, file := range files {
		var id *byte
		if len(file.Body) > 0 {
			id = &file.Body[0]
		}
		file.MD5 = sums[id]
		file.complete()
		sums[id] = file.MD5
		if err := root.insert(file.Key, file, file.ModTime); err != nil {
			return err
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.buckets[f.Bucket] = root
	return nil
}

func (s *Server) fillVerb(r *http.Request) (any, error) {
	f, err := s3lab.ParseFill(r)
	if err != nil {
		return nil, err
	}
	return nil, s.Fill(f)
}

// putVerb uploads the request's body to ?bucket=&key=.
func (s *Server) putVerb(r *http.Request) (any, error) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return nil, err
	}
	return nil, s.Put(r.URL.Query().Get("bucket"), r.URL.Query().Get("key"), body)
}

func (s *Server) deleteVerb(r *http.Request) (any, error) {
	if !s.Delete(r.URL.Query().Get("bucket"), r.URL.Query().Get("key")) {
		return nil, errors.New("no such bucket or path")
	}
	return nil, nil
}

func (s *Server) modesVerb(r *http.Request) (any, error) {
	var m Modes
	err := weather.ParseQuery(r.URL.Query(), func(f *flag.FlagSet) {
		f.BoolVar(&m.Reversed, "reversed", false, "")
		f.BoolVar(&m.StickyDate, "sticky-date", false, "")
		f.BoolVar(&m.BareListings, "bare-listings", false, "")
		f.BoolVar(&m.Rangeless, "rangeless", false, "")
	})
	if err == nil {
		s.SetModes(m)
	}
	return nil, err
}
