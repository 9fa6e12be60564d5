package stream

import (
	"slices"
	"strings"
	"time"

	"github.com/bmatcuk/doublestar/v4"

	"objpipe/internal/store"
)

// A Filter selects the objects of a job. It travels in Start, because later
// stages must know which destination keys are none of the job's business.
type Filter struct {
	// A key must match one Include, if there are any, and no Exclude. A glob with
	// no "/" is matched against the key's last segment, any other against all of it.
	Include []string `json:"include,omitempty"`
	Exclude []string `json:"exclude,omitempty"`
	// Sizes are inclusive bounds.
	MinSize int64  `json:"min_size,omitempty"`
	MaxSize *int64 `json:"max_size,omitempty"`
	// An object's time must be at or after Since, and before Before.
	Since  time.Time `json:"since,omitzero"`
	Before time.Time `json:"before,omitzero"`
}

// Validate fails with a Config error on a malformed glob.
func (f *Filter) Validate() error {
	for _, glob := range slices.Concat(f.Include, f.Exclude) {
		if !doublestar.ValidatePattern(glob) {
			return store.Errorf(store.Config, "bad glob %q; close every [ and {, or escape it with a backslash", glob)
		}
	}
	return nil
}

// SelectsKey applies the globs alone.
func (f *Filter) SelectsKey(key string) bool {
	return (len(f.Include) == 0 || matchesAny(f.Include, key)) && !matchesAny(f.Exclude, key)
}

// Selects applies the whole filter.
func (f *Filter) Selects(o *store.Object) bool {
	return o.Size >= f.MinSize && (f.MaxSize == nil || o.Size <= *f.MaxSize) &&
		(f.Since.IsZero() || !o.ModTime.Before(f.Since)) &&
		(f.Before.IsZero() || o.ModTime.Before(f.Before)) &&
		f.SelectsKey(o.Key)
}

func matchesAny(globs []string, key string) bool {
	for _, glob := range globs {
		name := key
		if !strings.Contains(glob, "/") {
			name = key[strings.LastIndexByte(key, '/')+1:]
		}
		if doublestar.MatchUnvalidated(glob, name) {
			return true
		}
	}
	return false
}
