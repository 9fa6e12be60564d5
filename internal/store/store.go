// Package store owns what every provider has in common: objects, locations,
// error classes, and the small interfaces that the rest of objpipe works
// through. Providers are its subpackages.
//
// Every method is safe for concurrent use and does its own retrying, so an
// error that it returns is final.
package store

import (
	"context"
	"iter"
	"time"
)

// A Lister enumerates keys.
type Lister interface {
	// List yields the objects that have the prefix and lie in the range, in
	// strictly ascending byte order, at most PageSize at a time. A page may be
	// empty and belongs to the caller. An error ends the sequence; a sequence
	// that ends without one was complete. The caller may stop at any page.
	List(ctx context.Context, prefix string, r Range) iter.Seq2[[]Object, error]
	Traits() Traits
}

// PageSize is the most objects in one page of a listing.
const PageSize = 1000

// A Source is a bucket or directory that can be read.
type Source interface {
	Lister
	// Stat describes the key. An absent key is a NotFound error.
	Stat(ctx context.Context, key string) (*Info, error)
	// Read fills buf with the bytes of obj from offset off, and returns obj's
	// full description. If the store no longer holds that size and ETag, the
	// error is Changed. obj may come from a listing; see Info.Described.
	Read(ctx context.Context, obj *Info, off int64, buf []byte) (*Info, error)
	// Proof says how to check obj's bytes against the store's own checksum.
	// obj comes from Stat or Read.
	Proof(ctx context.Context, obj *Info) (Proof, error)
}

// A BatchStater is a Source that describes many keys in one request.
type BatchStater interface {
	// StatAll returns one entry for each key, nil where the key is absent.
	StatAll(ctx context.Context, keys []string) ([]*Info, error)
}

// A Destination is a Source that can also be written.
type Destination interface {
	Source
	// Accepts returns an Unsupported error, naming the cause and the way out,
	// if the store would refuse, alter or alias the object's key or, when obj
	// is Described, its attributes. It does no I/O.
	Accepts(obj *Info) error
	// Put stores the object in one piece, and has the store check it against
	// sum. When it fails, no damaged bytes stay under the key.
	Put(ctx context.Context, w Write, body []byte, sum Digest) error
	// Begin starts an upload in parts.
	Begin(ctx context.Context, w Write) (Upload, error)
	// Delete removes obj, which came from Stat. An absent key is no error. A
	// store that can tell that the key now holds another object fails with
	// Precondition.
	Delete(ctx context.Context, obj *Info) error
}

// An Upload is an object being written in parts. It ends with a successful
// Complete or with Abort.
type Upload interface {
	// Put stores part n, counted from 1, which starts at offset off. Parts
	// arrive concurrently and in any order.
	Put(ctx context.Context, n int, off int64, body []byte, sum Digest) error
	Complete(ctx context.Context) error
	Abort(ctx context.Context) error
}

// A Write says what to store under a key.
type Write struct {
	Key   string
	Size  int64
	Attrs Attrs
	// ModTime is the source's time, for stores that can set one.
	ModTime time.Time
	// IfAbsent and IfETag ask for a Precondition error unless the key is absent,
	// or holds that ETag. A store that lacks conditions writes regardless.
	IfAbsent bool
	IfETag   string
}

// Traits are the differences between stores that callers must know about.
type Traits struct {
	// Place names the bucket or directory, whatever the spelling of its
	// location. Place+key is equal for two stores only if it is one object. It
	// may hold an endpoint, so it is never printed.
	Place string
	// Seeks means that List starts anywhere at a small cost, so a key space can
	// be split into ranges, and one listing is cheaper than many Stats.
	Seeks bool
	// ListsAhead means that the server prepares a long listing to the bucket's
	// end, so that cutting one into ranges multiplies its work.
	ListsAhead bool
	// ListsPending means that a listing may show a write that is still under way,
	// and that is undone if its client has died.
	ListsPending bool
	// HashETags means that ETags in listings derive from content, so that equal
	// ETags imply equal bytes, even between stores.
	HashETags bool
	// PartsETag names the formula of multipart ETags; "" if it is unknown.
	// Stores with the same formula give equal parts equal ETags.
	PartsETag string
	// Skew is how far the store's clock runs ahead of ours.
	Skew time.Duration

	// Exclusive is whether Write.IfAbsent is enforced.
	Exclusive Support
	// KeepsBadBytes means that a Put is visible before its checksum is checked.
	KeepsBadBytes bool
	// PickyAttrs means that Accepts may refuse everyday headers.
	PickyAttrs bool
	// Tree means that key "a" excludes key "a/b".
	Tree bool
}

// Support says whether a store has a feature.
type Support int

// Only trying a feature can settle Unknown.
const (
	Unknown Support = iota
	Yes
	No
)
