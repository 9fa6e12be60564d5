package store

import (
	"crypto/md5"
	"encoding/hex"
	"io"
	"time"
)

// An Object is what a listing tells of a key.
type Object struct {
	Key  string
	Size int64
	// ETag changes whenever the content does. It has no quotes, and is in lower
	// case where it is hex. It is empty where a listing gives nothing of the kind.
	ETag    string
	ModTime time.Time
	// MD5 is the content's MD5 in lower-case hex, where the store vouches for
	// it. An S3 listing cannot: an encrypted object's ETag only looks like one.
	MD5 string
	// Disabled marks an object that its owner has withdrawn from readers.
	Disabled bool
}

// SameVersion reports whether o and other describe one state of a key. Times
// count in whole seconds, because listings and HEAD differ below that.
func (o Object) SameVersion(other Object) bool {
	return o.ETag == other.ETag && o.Size == other.Size &&
		o.ModTime.Unix() == other.ModTime.Unix() && o.Disabled == other.Disabled
}

// Info is an object with its attributes. It is not modified once returned.
type Info struct {
	Object
	Attrs Attrs
	// Described is false when the Info only wraps a listed Object.
	Described bool
	// Opaque means that this ETag is no checksum, though it may look like one.
	Opaque bool
	// Archived means that the bytes cannot be read until they are restored.
	Archived bool
	// Folder marks a tree-shaped store's directory, answering for a key that ends
	// in "/". It is empty and has no attributes.
	Folder bool
	// Edited means that the store knows that the bytes were changed in place
	// after objpipe wrote them.
	Edited bool
}

// A Digest is an MD5 sum.
type Digest [md5.Size]byte

// Hex spells the digest as an ETag does.
func (d Digest) Hex() string { return hex.EncodeToString(d[:]) }

// A Proof says how to recompute a store's checksum of an object. At most one of
// MD5, Fold and NewHash is set. With none, the store has no usable checksum.
type Proof struct {
	// MD5 means that Want is the hex MD5 of the whole content.
	MD5 bool
	// Fold makes the checksum from the MD5s of consecutive Parts of these sizes.
	Fold  func([]Digest) string
	Parts []int64
	// NewHash starts a checksum of the provider's own kind.
	NewHash func() Hash

	Want string
	// Guess means that a mismatch may be due to a wrong guess at Parts.
	Guess bool
	// Local means that the bytes cross no network, so there is nothing to prove.
	Local bool
	// Hint is added to the message about a mismatch.
	Hint string
}

// A Hash takes an object's bytes in order and spells their checksum.
type Hash interface {
	io.Writer
	Checksum() string
}
