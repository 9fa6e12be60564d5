package store

// A Range is the keys in (After, Upto], compared as bytes. An empty Upto means
// no upper bound, so the zero Range is every key.
type Range struct {
	After, Upto string
}

// Contains reports whether key lies in the range.
func (r Range) Contains(key string) bool {
	return key > r.After && !r.EndsBefore(key)
}

// EndsBefore reports whether key lies above the range.
func (r Range) EndsBefore(key string) bool {
	return r.Upto != "" && key > r.Upto
}

// Empty reports whether the bounds leave no room for a key.
func (r Range) Empty() bool {
	return r.Upto != "" && r.Upto <= r.After
}

// Intersect returns the keys that lie in both ranges; the result may be Empty.
func (r Range) Intersect(other Range) Range {
	if r.Upto == "" || other.EndsBefore(r.Upto) {
		r.Upto = other.Upto
	}
	r.After = max(r.After, other.After)
	return r
}
