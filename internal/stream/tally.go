package stream

import (
	"strings"

	"github.com/dustin/go-humanize"
)

// A Tally counts what became of the keys of one or more batches.
type Tally struct {
	Copied      int64 `json:"copied,omitempty"`
	CopiedBytes int64 `json:"copied_bytes,omitempty"`
	Skipped     int64 `json:"skipped,omitempty"`
	Deleted     int64 `json:"deleted,omitempty"`
	Kept        int64 `json:"kept,omitempty"`
	Failed      int64 `json:"failed,omitempty"`

	Equal  int64 `json:"equal,omitempty"`
	Differ int64 `json:"differ,omitempty"`
	// Of the objects that both sides have: how many were decided by checksum, how
	// many had their bytes read, and how many also had their headers compared.
	ByChecksum int64 `json:"by_checksum,omitempty"`
	ByContent  int64 `json:"by_content,omitempty"`
	ByHeaders  int64 `json:"by_headers,omitempty"`
}

// Add adds other's counts to t.
func (t *Tally) Add(other Tally) {
	t.Copied += other.Copied
	t.CopiedBytes += other.CopiedBytes
	t.Skipped += other.Skipped
	t.Deleted += other.Deleted
	t.Kept += other.Kept
	t.Failed += other.Failed
	t.Equal += other.Equal
	t.Differ += other.Differ
	t.ByChecksum += other.ByChecksum
	t.ByContent += other.ByContent
	t.ByHeaders += other.ByHeaders
}

// Clean reports whether nothing failed and nothing differs.
func (t Tally) Clean() bool { return t.Failed == 0 && t.Differ == 0 }

// String lists the outcomes that occurred, such as "1,200 copied, 3 failed".
func (t Tally) String() string {
	var parts []string
	for _, count := range []struct {
		n    int64
		name string
	}{
		{t.Equal, "equal"}, {t.Differ, "differ"}, {t.Copied, "copied"}, {t.Skipped, "skipped"},
		{t.Deleted, "deleted"}, {t.Kept, "kept"},
	} {
		if count.n > 0 {
			parts = append(parts, humanize.Comma(count.n)+" "+count.name)
		}
	}
	return strings.Join(append(parts, humanize.Comma(t.Failed)+" failed"), ", ")
}
