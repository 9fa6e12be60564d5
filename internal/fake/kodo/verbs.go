package kodo

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"

	"objpipe/internal/fake/s3lab"
	"objpipe/internal/fake/weather"
)

// Fill replaces a bucket's objects by generated ones, and sends no event. Each
// has a type, a cache header and user metadata, and a time that is years ago.
func (s *Server) Fill(f s3lab.Fill) error {
	meta := map[string]string{"!Cache-Control": "max-age=86400", "owner": "shop-17"}
	hashed := map[*byte]Object{} // bodies are shared, so each is hashed once
	var objects []*Object
	err := f.Generate(func(key string, body []byte, modTime time.Time) {
		o := Object{Key: key, Body: body, MimeType: "image/jpeg", Meta: meta, PutTime: modTime}
		var id *byte
		if len(body) > 0 {
			id = &body[0]
		}
		o.Hash, o.MD5 = hashed[id].Hash, hashed[id].MD5
		o.complete()
		hashed[id], objects = o, append(objects, &o)
	})
	if err != nil {
		return err
	}
	slices.SortStableFunc(objects, func(a, b *Object) int { return strings.Compare(a.Key, b.Key) })
	s.mu.Lock()
	defer s.mu.Unlock()
	s.ensure(f.Bucket).objects = slices.CompactFunc(objects, func(a, b *Object) bool { return a.Key == b.Key })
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
	if err == nil {
		s.Put(r.URL.Query().Get("bucket"), r.URL.Query().Get("key"), body)
	}
	return nil, err
}

func (s *Server) deleteVerb(r *http.Request) (any, error) {
	if !s.Delete(r.URL.Query().Get("bucket"), r.URL.Query().Get("key")) {
		return nil, errors.New("no such bucket or key")
	}
	return nil, nil
}

func (s *Server) drainVerb(r *http.Request) (any, error) { return nil, s.Drain(r.Context()) }

func (s *Server) modesVerb(r *http.Request) (any, error) {
	var m Modes
	err := weather.ParseQuery(r.URL.Query(), func(f *flag.FlagSet) {
		f.Func("markers", "", oneOf(&m.Markers, MarkersRefused, MarkersIgnored, MarkersInclusive, MarkersRealOnly, MarkersSkip))
		f.Func("cdn", "", oneOf(&m.CDN, StaleCDN, SlimmingCDN, DamagingCDN, RangelessCDN))
		f.Func("no-last-modify", "", oneOf(&m.NoLastModify, OpList, OpStat))
		f.BoolVar(&m.HideHeaders, "hide-headers", false, "")
		f.BoolVar(&m.NoParts, "no-parts", false, "")
		f.BoolVar(&m.IndexPages, "index-pages", false, "")
		f.BoolVar(&m.SpecRules, "spec-rules", false, "")
		f.BoolVar(&m.Delivery.QBox, "qbox", false, "")
		f.BoolVar(&m.Delivery.ObjectMessage, "object-message", false, "")
		f.BoolVar(&m.Delivery.Shuffled, "shuffled", false, "")
		f.BoolVar(&m.Delivery.Doubled, "doubled", false, "")
		f.BoolVar(&m.Delivery.Once, "once", false, "")
	})
	if err == nil {
		s.SetModes(m)
	}
	return nil, err
}

func oneOf[Text ~string](target *Text, choices ...Text) func(string) error {
	return func(value string) error {
		if *target = Text(value); !slices.Contains(choices, *target) {
			return fmt.Errorf("the choices are %v", choices)
		}
		return nil
	}
}
