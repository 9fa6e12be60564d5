package store

import (
	"context"
	"errors"
	"fmt"
)

// A Class is a kind of failure. Its text is the "class" field of the stream.
type Class string

// Providers translate their codes into these classes, and callers act on them.
const (
	Unavailable  Class = "unavailable"  // a network or server fault
	Throttled    Class = "throttled"    // the store asks for fewer requests
	Checksum     Class = "checksum"     // bytes did not match their checksum
	NotFound     Class = "not_found"    // no such key, and nothing else
	Changed      Class = "changed"      // the object moved while it was being read
	Precondition Class = "precondition" // a conditional write found another object
	Denied       Class = "denied"       // the credentials are good but may not do this
	Rejected     Class = "rejected"     // any other refusal
	Unsupported  Class = "unsupported"  // the destination cannot hold the key or an attribute
	Archived     Class = "archived"     // the bytes must be restored first
	Disabled     Class = "disabled"     // the source has withdrawn the object from readers
	Conflict     Class = "conflict"     // the destination holds someone else's object
	Altered      Class = "altered"      // our copy was changed by someone else
	Held         Class = "held"         // the delete brake is on
	Credentials  Class = "credentials"  // the store does not accept the credentials
	NoBucket     Class = "no_bucket"    // the bucket or root directory is not there
	Disorder     Class = "disorder"     // a listing is not in byte order
	Config       Class = "config"       // a setting or argument is wrong
	Canceled     Class = "canceled"     // objpipe itself gave up the call
	Internal     Class = "internal"     // anything that nobody classified
)

// JobLevel reports whether a failure of this class dooms every other object too.
func (c Class) JobLevel() bool {
	return c == Credentials || c == NoBucket || c == Disorder || c == Config
}

// Permanent reports whether trying the same object again is pointless until a
// person, or a new write to the source, changes something.
func (c Class) Permanent() bool {
	return c == Unsupported || c == Conflict || c == Altered || c == Disabled
}

// An Error is a classified failure. Its text holds no secret, URL or endpoint.
type Error struct {
	Class Class
	Err   error
	// Attempts counts the requests that were made; 0 if nobody counted.
	Attempts int
}

func (e *Error) Error() string { return e.Err.Error() }
func (e *Error) Unwrap() error { return e.Err }

// Errorf formats an error of the class.
func Errorf(class Class, format string, args ...any) error {
	return &Error{Class: class, Err: fmt.Errorf(format, args...)}
}

// ClassOf returns the outermost class in err's chain, and "" for nil.
func ClassOf(err error) Class {
	if err == nil {
		return ""
	}
	if e, ok := errors.AsType[*Error](err); ok {
		return e.Class
	}
	if errors.Is(err, context.Canceled) {
		return Canceled
	}
	return Internal
}

// AttemptsOf returns how many requests were made before err became final.
func AttemptsOf(err error) int {
	if e, ok := errors.AsType[*Error](err); ok {
		return max(1, e.Attempts)
	}
	return 1
}
