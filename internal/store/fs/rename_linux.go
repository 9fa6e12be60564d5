package fs

import (
	"errors"

	"golang.org/x/sys/unix"
)

// publishNew gives the draft a name that must be free, or fails with EEXIST.
func (d *draft) publishNew(to folder, name string) error {
	err := unix.Renameat2(int(d.folder), d.name, int(to), name, unix.RENAME_NOREPLACE)
	if errors.Is(err, unix.EINVAL) || errors.Is(err, unix.ENOSYS) { // NFS, and most of FUSE
		return d.link(to, name)
	}
	return err
}
