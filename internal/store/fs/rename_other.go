//go:build !linux

package fs

// publishNew gives the draft a name that must be free, or fails with EEXIST.
func (d *draft) publishNew(to folder, name string) error { return d.link(to, name) }
