package s3lab

import (
	"encoding/json"
	"errors"
	"flag"
	"io"
	"net/http"
	"strings"

	"objpipe/internal/fake/weather"
)

// ParseFill reads a request for the fill verb.
func ParseFill(r *http.Request) (f Fill, err error) {
	err = weather.ParseQuery(r.URL.Query(), func(p *flag.FlagSet) {
		p.StringVar(&f.Bucket, "bucket", "", "")
		p.StringVar(&f.Shape, "shape", "", "")
		p.IntVar(&f.N, "n", 0, "")
		p.IntVar(&f.Size, "size", 4096, "")
		p.BoolVar(&f.Mixed, "mixed", false, "")
		p.Uint64Var(&f.Seed, "seed", 0, "")
	})
	if err != nil {
		return f, err
	}
	if f.Bucket == "" {
		return f, errors.New("name a bucket")
	}
	f.Keys, err = readKeys(r.Body)
	return f, err
}

// readKeys reads a sequence of JSON strings.
func readKeys(body io.Reader) (keys []string, err error) {
	for in := json.NewDecoder(body); in.More(); {
		var key string
		if err := in.Decode(&key); err != nil {
			return nil, err
		}
		keys = append(keys, key)
	}
	return keys, nil
}

func (s *Server) fillVerb(r *http.Request) (any, error) {
	f, err := ParseFill(r)
	if err != nil {
		return nil, err
	}
	return nil, s.Fill(f)
}

func (s *Server) diffVerb(r *http.Request) (any, error) {
	src, dst := r.URL.Query().Get("src"), r.URL.Query().Get("dst")
	if s.bucket(src) == nil || s.bucket(dst) == nil || src == dst {
		return nil, errors.New("src and dst must be two existing buckets")
	}
	return s.Diff(src, dst), nil
}

func (s *Server) uploadsVerb(*http.Request) (any, error) { return s.OpenUploads(), nil }

// refuseVerb refuses writes to a bucket of the keys in the body, of every n-th
// key that the bucket named by "of" holds now, and of those with a prefix.
func (s *Server) refuseVerb(r *http.Request) (any, error) {
	var name, prefix, of string
	var every int
	err := weather.ParseQuery(r.URL.Query(), func(p *flag.FlagSet) {
		p.StringVar(&name, "bucket", "", "")
		p.StringVar(&prefix, "prefix", "", "")
		p.StringVar(&of, "of", "", "")
		p.IntVar(&every, "every", 0, "")
	})
	if err != nil {
		return nil, err
	}
	keys, err := readKeys(r.Body)
	if err != nil {
		return nil, err
	}
	if every != 0 || of != "" {
		if every < 1 || s.bucket(of) == nil {
			return nil, errors.New("every=N goes with of=BUCKET, an existing one")
		}
		for i, key := range s.Keys(of) {
			if i%every == 0 {
				keys = append(keys, key)
			}
		}
	}
	chosen := map[string]bool{}
	for _, key := range keys {
		chosen[key] = true
	}
	s.Refuse(func(bucket, key string) bool {
		return (name == "" || bucket == name) && (chosen[key] || prefix != "" && strings.HasPrefix(key, prefix))
	})
	return nil, nil
}
