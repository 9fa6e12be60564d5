package events

import (
	"errors"
	"net/http"
	"path/filepath"
	"slices"
	"strings"

	"objpipe/internal/store"
)

// routePrefix starts a URL path that says which sources a request is about.
const routePrefix = "/to/"

// A Source is a location whose events are wanted.
type Source struct {
	store.Location
	// Signed reports whether the provider signed all of a request, body included,
	// with this source's credentials. It is nil if there are none to check with.
	Signed func(r *http.Request, body []byte) bool
}

// A followed source has its names at hand for the accept path.
type followed struct {
	Source
	spelled string
	// bucket is what senders call it: for a directory, its last element.
	bucket string
}

// A scope is the sources that a request may concern.
type scope []*followed

func newScope(sources []Source) scope {
	var all scope
	for _, src := range sources {
		all = append(all, &followed{src, src.String(), filepath.Base(src.Bucket)})
	}
	return all
}

func (s scope) where(keep func(*followed) bool) scope {
	var kept scope
	for _, src := range s {
		if keep(src) {
			kept = append(kept, src)
		}
	}
	return kept
}

// under narrows s by a path of the form /to/[provider/][name@]bucket. Any other
// path leaves it whole.
func (s scope) under(path string) scope {
	target, narrows := strings.CutPrefix(path, routePrefix)
	if !narrows {
		return s
	}
	provider, host, ok := strings.Cut(strings.TrimSuffix(target, "/"), "/")
	if !ok {
		provider, host = "", provider
	}
	return s.where(func(src *followed) bool {
		return (provider == "" || provider == src.Provider) && (host == src.bucket || host == src.Name+"@"+src.bucket)
	})
}

var errWhichBucket = errors.New(`several buckets are followed here; post to ` + routePrefix + `BUCKET, or give each line a "bucket"`)

// concerned returns the sources that c's bucket may be, whatever their prefixes.
func (s scope) concerned(c change) (scope, error) {
	if c.bucket != "" {
		s = s.where(func(src *followed) bool { return src.bucket == c.bucket })
	}
	if c.provider == "" {
		// An application can be told to say more. A store cannot, and may not retry.
		if slices.ContainsFunc(s, func(src *followed) bool { return src.bucket != s[0].bucket }) {
			return nil, errWhichBucket
		}
		return s, nil
	}
	if own := s.where(func(src *followed) bool { return src.Provider == c.provider }); len(own) > 0 {
		return own, nil
	}
	// The sender's bucket may be read through its S3 gateway, or through a mount.
	return s.where(func(src *followed) bool { return src.Provider == store.S3 || src.Provider == store.Dir }), nil
}
