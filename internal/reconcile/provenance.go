package reconcile

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"maps"
	"net/url"
	"strconv"
	"strings"
	"time"

	"objpipe/internal/store"
)

const (
	provenanceVersion = "1"
	unknownMD5        = "-"
)

// A provenance is what a copy records of its origin; see docs/formats/provenance.md.
type provenance struct {
	id string
	// source holds the size, ETag and time of what was copied, and the content's
	// MD5 if that was known before the upload began.
	source store.Object
	// readAt is when the source was read, by the copier's clock.
	readAt time.Time
}

// originID is the digest that makes a copy ours: it names one key of one bucket.
func (p *Pair) originID(key string) string {
	sum := sha256.Sum256([]byte(p.srcLoc.Provider + "\x00" + p.srcLoc.Bucket + "\x00" + key))
	return hex.EncodeToString(sum[:12])
}

func (v provenance) String() string {
	return strings.Join([]string{
		provenanceVersion, v.id,
		strconv.FormatInt(v.source.Size, 10),
		strconv.FormatInt(v.source.ModTime.Unix(), 10),
		strconv.FormatInt(v.readAt.Unix(), 10),
		cmp.Or(v.source.MD5, unknownMD5),
		url.QueryEscape(v.source.ETag),
	}, ":")
}

// parseProvenance returns nil for text that is not a provenance of this version.
func parseProvenance(text string) *provenance {
	fields := strings.Split(text, ":")
	if len(fields) != 7 || fields[0] != provenanceVersion {
		return nil
	}
	size, errSize := strconv.ParseInt(fields[2], 10, 64)
	modTime, errModTime := strconv.ParseInt(fields[3], 10, 64)
	readAt, errReadAt := strconv.ParseInt(fields[4], 10, 64)
	etag, errETag := url.QueryUnescape(fields[6])
	if cmp.Or(errSize, errModTime, errReadAt, errETag) != nil {
		return nil
	}
	v := &provenance{id: fields[1], readAt: time.Unix(readAt, 0)}
	v.source = store.Object{Size: size, ETag: etag, ModTime: time.Unix(modTime, 0)}
	if fields[5] != unknownMD5 {
		v.source.MD5 = fields[5]
	}
	return v
}

// originOf returns dst's provenance if dst is our copy of key, and otherwise nil.
func (p *Pair) originOf(key string, dst *store.Info) *provenance {
	if dst == nil {
		return nil
	}
	if v := parseProvenance(dst.Attrs.Meta[store.ProvenanceName]); v != nil && v.id == p.originID(key) {
		return v
	}
	return nil
}

// describes reports whether the copy was made from this version of the source.
func (v *provenance) describes(src store.Object) bool {
	src.Disabled = false
	return v.source.SameVersion(src)
}

// withProvenance returns attrs carrying text as their provenance, or none for "".
// A source that is itself a copy has one of its own, which must not be passed on.
func withProvenance(attrs store.Attrs, text string) store.Attrs {
	meta := make(map[string]string, len(attrs.Meta)+1)
	maps.Copy(meta, attrs.Meta)
	if meta[store.ProvenanceName] = text; text == "" {
		delete(meta, store.ProvenanceName)
	}
	attrs.Meta = meta
	return attrs
}
