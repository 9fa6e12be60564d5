package tree

import (
	"context"
	"iter"

	"objpipe/internal/store"
)

// Folders are read ahead only this far from the next key to be yielded. Memory
// therefore follows Parallel and the tree's depth, not its size.
const (
	aheadFiles        = 16 * store.PageSize
	aheadNodesPerRead = 16
)

// A node is one stretch of what remains to be yielded: some files, the unread
// rest of a folder, or the error that reading it gave.
type node struct {
	next  *node
	files []store.Object
	rest  *folder
	err   error
}

// A folder is read one page at a time, each time by a new goroutine.
type folder struct {
	key     string
	reading bool
	pull    func() ([]Entry, error, bool)
	stop    func()
}

type reply struct {
	node    *node
	entries []Entry
	err     error
	more    bool
}

// A walk is one listing: a chain of nodes in key order, in which folders near the
// head are replaced by their contents. Only the caller's goroutine touches the chain.
type walk struct {
	ctx     context.Context
	cancel  context.CancelFunc
	walker  *Walker
	want    selection
	head    *node
	replies chan reply
	reading int
}

func newWalk(ctx context.Context, w *Walker, want selection) *walk {
	ctx, cancel := context.WithCancel(ctx)
	return &walk{
		ctx: ctx, cancel: cancel, walker: w, want: want,
		head:    &node{rest: &folder{key: want.top()}},
		replies: make(chan reply, w.options.Parallel),
	}
}

// nextPage returns a full page, or a shorter one at the end or with an error.
func (w *walk) nextPage() ([]store.Object, error) {
	var page []store.Object
	for w.head != nil && len(page) < store.PageSize {
		switch head := w.head; {
		case w.ctx.Err() != nil:
			return page, w.ctx.Err()
		case head.err != nil:
			return page, head.err
		case head.rest != nil:
			w.readAhead()
			w.splice(<-w.replies)
		default:
			n := min(len(head.files), store.PageSize-len(page))
			page, head.files = append(page, head.files[:n]...), head.files[n:]
			if len(head.files) == 0 {
				w.head = head.next
			}
		}
	}
	return page, nil
}

func (w *walk) readAhead() {
	parallel := w.walker.options.Parallel
	files, nodes := 0, 0
	for n := w.head; n != nil && w.reading < parallel && files < aheadFiles && nodes < aheadNodesPerRead*parallel; n = n.next {
		files += len(n.files)
		nodes++
		f := n.rest
		if f == nil || f.reading {
			continue
		}
		f.reading = true
		w.reading++
		go func() {
			if f.pull == nil {
				f.pull, f.stop = iter.Pull2(w.walker.read(w.ctx, f.key, w.want))
			}
			entries, err, more := f.pull()
			w.replies <- reply{n, entries, err, more}
		}()
	}
}

// splice puts a page of a folder in that folder's place, followed by its rest.
func (w *walk) splice(r reply) {
	w.reading--
	at, f, following := r.node, r.node.rest, r.node.next
	f.reading, at.rest = false, nil
	if r.err != nil || !r.more {
		f.stop()
		at.err = r.err
		return
	}
	files := make([]store.Object, 0, len(r.entries))
	for i := range r.entries {
		e := &r.entries[i]
		if !e.IsDir {
			files = append(files, e.Object)
			continue
		}
		if len(files) > 0 {
			at.files, files = files, files[len(files):]
			at.next = &node{}
			at = at.next
		}
		at.rest, at.next = &folder{key: e.Key}, &node{}
		at = at.next
	}
	at.files, at.next = files, &node{rest: f, next: following}
}

func (w *walk) close() {
	w.cancel()
	for ; w.reading > 0; w.reading-- {
		<-w.replies
	}
	for n := w.head; n != nil; n = n.next {
		if n.rest != nil && n.rest.stop != nil {
			n.rest.stop()
		}
	}
}
