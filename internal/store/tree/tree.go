// Package tree owns the walk that turns a store of folders into a listing in
// byte order, in which a folder sorts as its name plus "/".
package tree

import (
	"context"
	"iter"

	"objpipe/internal/store"
)

// An Entry is a file or a folder. Its Key is the whole key, and a folder's ends
// in "/". A file whose Key is that of the folder being read is its marker object.
type Entry struct {
	store.Object
	IsDir bool
}

// A Reader reads one folder at a time.
type Reader interface {
	// ReadDir yields the pages of the folder dir, which is "" or ends in "/". A
	// folder that is not there, or is a file, is empty. after is "" or a bare
	// name, which need not exist, that a Sorted store starts behind.
	ReadDir(ctx context.Context, dir, after string) iter.Seq2[[]Entry, error]
}

// Options describe a Reader.
type Options struct {
	// Sorted means that entries ascend by bare name and that after is honoured.
	// Otherwise they may come in any order.
	Sorted bool
	// Parallel bounds the folders that one listing reads at once; 0 means 16.
	Parallel int
}

const defaultParallel = 16

// A Walker lists a Reader's tree. It is safe for concurrent use.
type Walker struct {
	reader    Reader
	options   Options
	snapshots *snapshots
}

// New returns a Walker over r.
func New(r Reader, o Options) *Walker {
	if o.Parallel <= 0 {
		o.Parallel = defaultParallel
	}
	return &Walker{reader: r, options: o, snapshots: newSnapshots(r)}
}

// List is store.Lister's List. Unless the store is Sorted, listings of different
// parts of one large folder may share one recent reading of it. A listing of the
// whole folder, or of a part that was listed before, always reads it afresh.
func (w *Walker) List(ctx context.Context, prefix string, r store.Range) iter.Seq2[[]store.Object, error] {
	return func(yield func([]store.Object, error) bool) {
		want := selection{prefix, r}
		if want.empty() {
			return
		}
		walk := newWalk(ctx, w, want)
		defer walk.close()
		for {
			page, err := walk.nextPage()
			if len(page) > 0 && !yield(page, nil) {
				return
			}
			if err != nil {
				yield(nil, err)
				return
			}
			if len(page) < store.PageSize {
				return
			}
		}
	}
}

// read yields, in key order, the entries of dir that matter to want.
func (w *Walker) read(ctx context.Context, dir string, want selection) iter.Seq2[[]Entry, error] {
	if w.options.Sorted {
		return readSorted(ctx, w.reader, dir, want)
	}
	return w.snapshots.read(ctx, dir, want)
}
