package reconcile

import (
	"strings"
	"time"

	"objpipe/internal/store"
	"objpipe/internal/stream"
)

// A view is what has been seen of one key. Nothing in this file does I/O.
type view struct {
	// src and dst are nil where the key is absent. src may be only listed.
	src, dst *store.Info
	// origin is set if dst is ours.
	origin               *provenance
	srcTraits, dstTraits store.Traits
}

func (p *Pair) view(key string, src, dst *store.Info) view {
	return view{src, dst, p.originOf(key, dst), p.src.Traits(), p.dst.Traits()}
}

// A verdict is what to do about a key.
type verdict int

const (
	nothing   verdict = iota // neither side has it
	skip                     // the destination matches
	write                    // copy the source
	remove                   // the source is gone, and the destination is ours to delete
	leave                    // the source is gone, and the destination is someone else's
	altered                  // someone changed our copy
	conflict                 // someone else's object is in the way
	readToSee                // skip if the bytes are equal, else conflict
)

// decide is the table of docs/architecture.md. found is the difference that
// cmpobj reported for the key, if any.
func (v view) decide(overwrite bool, found stream.Diff) verdict {
	switch {
	case v.dst == nil && v.src == nil:
		return nothing
	case v.dst == nil:
		return write
	}
	ours := overwrite || v.origin != nil
	switch {
	case v.changedSinceWritten() && !overwrite && !v.damagedInUpload():
		return altered
	case v.src == nil && ours && !v.dst.Folder:
		return remove
	case v.src == nil:
		return leave
	case v.origin != nil:
		if found == stream.Content || v.changedSinceWritten() || !v.origin.describes(v.src.Object) || v.attrsDiffer() {
			return write
		}
		return skip
	}
	content := v.sameContent()
	switch {
	case content == store.Yes && found != stream.Content && (!v.attrsDiffer() || !overwrite && found == ""):
		return skip
	case overwrite:
		return write
	case content == store.Unknown && found == "":
		return readToSee
	}
	return conflict
}

// afterCutOver corrects a verdict on an object that the application may have
// touched: its server-side copies and its tagging keep our provenance.
func (v view) afterCutOver(what verdict, buried bool, found stream.Diff) verdict {
	switch {
	case buried && v.dst != nil:
		return leave
	case what == write && v.origin != nil && v.origin.describes(v.src.Object) && v.attrsDiffer() && found != stream.Content:
		return altered
	}
	return what
}

// changedSinceWritten reports whether dst is ours but no longer what we wrote.
func (v view) changedSinceWritten() bool {
	if v.origin == nil {
		return false
	}
	wrote := v.origin.source
	return v.dst.Edited || v.dst.Size != wrote.Size || v.dst.MD5 != "" && wrote.MD5 != "" && v.dst.MD5 != wrote.MD5
}

// longestUpload is CubeFS's limit on one request.
const longestUpload = 5 * time.Minute

// damagedInUpload recognises our own upload that the store kept although it
// failed its checksum, and that we were killed before we could send again.
func (v view) damagedInUpload() bool {
	return v.dstTraits.KeepsBadBytes && !v.dst.Edited && v.dst.Size == v.origin.source.Size &&
		v.dst.ModTime.Add(-v.dstTraits.Skew).Sub(v.origin.readAt).Abs() < longestUpload
}

// attrDiffs is empty when the source is only listed, so that nothing is known.
func (v view) attrDiffs() []store.Mismatch {
	if !v.src.Described || v.dst.Folder {
		return nil
	}
	return v.src.Attrs.Diff(v.dst.Attrs)
}

func (v view) attrsDiffer() bool { return len(v.attrDiffs()) > 0 }

// settledWhenRead reports whether dst is a copy made well after the source's
// last change. If not, its metadata may have changed again within that second.
func (v view) settledWhenRead() bool {
	return v.origin != nil && wellAfter(v.origin.readAt, v.src.ModTime.Add(-v.srcTraits.Skew))
}

// sameContent compares the stores' own sizes and checksums.
func (v view) sameContent() store.Support {
	src, dst := v.src, v.dst
	switch {
	case src.Size != dst.Size:
		return store.No
	case src.Size == 0:
		return store.Yes
	case src.MD5 != "" && dst.MD5 != "":
		return yesIf(src.MD5 == dst.MD5)
	case v.hashETags() && src.ETag != "" && src.ETag == dst.ETag:
		return store.Yes
	}
	return store.Unknown
}

// sameContentByOrigin is sameContent, helped by provenance where checksums
// cannot be compared.
func (v view) sameContentByOrigin() store.Support {
	if known := v.sameContent(); known != store.Unknown || v.origin == nil || v.changedSinceWritten() {
		return known
	}
	switch wrote := v.origin.source; {
	case v.partsETagsClash():
		return store.Unknown
	case wrote.ETag != "" && wrote.ETag == v.src.ETag:
		return store.Yes
	case wrote.MD5 != "" && v.src.MD5 != "":
		return yesIf(wrote.MD5 == v.src.MD5)
	}
	return store.Unknown
}

// partsETagsClash reports unequal multipart ETags that a faithful copy, which
// keeps the source's part sizes, would most likely have had equal.
func (v view) partsETagsClash() bool {
	_, srcParts, _ := strings.Cut(v.src.ETag, "-")
	_, dstParts, _ := strings.Cut(v.dst.ETag, "-")
	return v.hashETags() && srcParts != "" && srcParts == dstParts &&
		v.srcTraits.PartsETag == v.dstTraits.PartsETag
}

func (v view) hashETags() bool {
	return v.srcTraits.HashETags && v.dstTraits.HashETags && !v.src.Opaque && !v.dst.Opaque
}

func yesIf(ok bool) store.Support {
	if ok {
		return store.Yes
	}
	return store.No
}

// longestCommit is how long a store may take to keep or undo a write that it has received.
const longestCommit = 10 * time.Second

// listedEqual reports whether listings alone settle a key: equal size and
// content hash, and a destination written after the source last changed.
func listedEqual(src, dst *store.Object, srcTraits, dstTraits *store.Traits) bool {
	sameHash := dst.ETag != "" && dstTraits.HashETags && (src.MD5 == dst.ETag || srcTraits.HashETags && src.ETag == dst.ETag)
	pending := dstTraits.ListsPending && time.Since(dst.ModTime.Add(-dstTraits.Skew)) < longestCommit
	return sameHash && src.Size == dst.Size && !src.Disabled && !pending &&
		wellAfter(dst.ModTime.Add(-dstTraits.Skew), src.ModTime.Add(-srcTraits.Skew))
}

// Retries can keep a write this long behind its read, and a large one longer.
const (
	longestDelay = 15 * time.Minute
	slowestCopy  = 100 << 10 // bytes a second
)

// readSinceChange reports whether dst was written so long after the source last
// changed that it must also have been read since. If not, it may have the headers
// of an earlier version, left by a copy that never got to look again. ahead is
// how far the destination's clock runs ahead of the source's.
func readSinceChange(src, dst *store.Object, ahead time.Duration) bool {
	return dst.ModTime.Sub(src.ModTime)-ahead >= longestDelay+time.Duration(src.Size/slowestCopy)*time.Second
}
