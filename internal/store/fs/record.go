package fs

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/pkg/xattr"
	"golang.org/x/sys/unix"

	"objpipe/internal/store"
)

// The format is described in docs/formats/xattr.md.
const (
	xattrName     = "user.objpipe"
	recordVersion = "1"
	noMD5         = "-"

	// maxRecord is Linux's limit. ext4 has room for a little less than a block,
	// and says ENOSPC beyond that.
	maxRecord   = 64 << 10
	roomyRecord = 3500
)

// A record is a file's attributes, and the state in which objpipe left it.
type record struct {
	size, modTime int64
	// sealed is the latest change time at which the file counts as untouched.
	sealed int64
	md5    string
	attrs  store.Attrs
}

func (r *record) encode() []byte {
	sum := r.md5
	if sum == "" {
		sum = noMD5
	}
	// sealed has a fixed width, so that setting it later cannot run out of room.
	text := fmt.Appendf(nil, "%s %d %d %019d %s\n", recordVersion, r.size, r.modTime, r.sealed, sum)
	add := func(kind, name, value string) { text = fmt.Appendf(text, "%s %q %q\n", kind, name, value) }
	for h, value := range r.attrs.Headers {
		if value != "" {
			add("header", store.HeaderNames[h], value)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(r.attrs.Meta)) {
		add("meta", name, r.attrs.Meta[name])
	}
	for _, name := range slices.Sorted(maps.Keys(r.attrs.Tags)) {
		add("tag", name, r.attrs.Tags[name])
	}
	return text
}

var errBadRecord = store.Errorf(store.Rejected, "the file's %s attribute is damaged, or from a newer objpipe; upgrade, or remove it with setfattr -x", xattrName)

func decodeRecord(text string) (*record, error) {
	first, rest, whole := strings.Cut(text, "\n")
	fields := strings.Split(first, " ")
	if !whole || len(fields) != 5 || fields[0] != recordVersion {
		return nil, errBadRecord
	}
	r := &record{attrs: store.Attrs{Meta: map[string]string{}, Tags: map[string]string{}}}
	for i, field := range []*int64{&r.size, &r.modTime, &r.sealed} {
		var err error
		if *field, err = strconv.ParseInt(fields[i+1], 10, 64); err != nil {
			return nil, errBadRecord
		}
	}
	if fields[4] != noMD5 {
		r.md5 = fields[4]
	}
	for line := range strings.Lines(rest) {
		var kind, name, value string
		if _, err := fmt.Sscanf(line, "%s %q %q\n", &kind, &name, &value); err != nil {
			return nil, errBadRecord
		}
		switch header := slices.Index(store.HeaderNames[:], name); {
		case kind == "header" && header >= 0:
			r.attrs.Headers[header] = value
		case kind == "meta":
			r.attrs.Meta[name] = value
		case kind == "tag":
			r.attrs.Tags[name] = value
		default:
			return nil, errBadRecord
		}
	}
	return r, nil
}

// loadRecord returns nil for a file that has none.
func loadRecord(fd int) (*record, error) {
	buf := make([]byte, 1024)
	n, err := unix.Fgetxattr(fd, xattrName, buf)
	if errors.Is(err, unix.ERANGE) {
		buf = make([]byte, maxRecord)
		n, err = unix.Fgetxattr(fd, xattrName, buf)
	}
	switch {
	case errors.Is(err, xattr.ENOATTR) || errors.Is(err, unix.ENOTSUP):
		return nil, nil
	case err != nil:
		return nil, err
	}
	return decodeRecord(string(buf[:n]))
}

func (r *record) save(fd int) error {
	text := r.encode()
	err := unix.Fsetxattr(fd, xattrName, text, 0)
	switch {
	case errors.Is(err, unix.ENOTSUP):
		return store.Errorf(store.Unsupported, "the file system has no extended attributes, which hold headers and provenance; use one that has, such as ext4 or XFS")
	case errors.Is(err, unix.E2BIG), errors.Is(err, unix.ERANGE), errors.Is(err, unix.ENOSPC) && len(text) > roomyRecord:
		return store.Errorf(store.Unsupported, "%d bytes of headers, metadata and tags do not fit in an extended attribute here; XFS holds 64 KiB", len(text))
	}
	return err
}
