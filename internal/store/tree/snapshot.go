package tree

import (
	"container/heap"
	"context"
	"iter"
	"slices"
	"sort"
	"strings"

	"objpipe/internal/store"
)

// runLength is how many entries of one folder are sorted in memory.
const runLength = 8 * store.PageSize

// A snapshot is a folder's entries in key order: in memory, or in blocks of a
// temporary file.
type snapshot struct {
	entries []Entry
	file    *spill
	blocks  []block
}

type block struct {
	firstKey string
	extent
}

func takeSnapshot(ctx context.Context, r Reader, dir string) (*snapshot, error) {
	var entries []Entry
	var runs []extent
	scratch := new(spill)
	defer scratch.close()
	for page, err := range r.ReadDir(ctx, dir, "") {
		if err != nil {
			return nil, err
		}
		for i := range page {
			if _, err := bareName(dir, &page[i]); err != nil {
				return nil, err
			}
		}
		if entries = append(entries, page...); len(entries) >= runLength {
			run, err := scratch.write(sortEntries(entries))
			if err != nil {
				return nil, err
			}
			runs, entries = append(runs, run), entries[:0]
		}
	}
	if len(runs) == 0 {
		return &snapshot{entries: sortEntries(entries)}, nil
	}
	run, err := scratch.write(sortEntries(entries))
	if err != nil {
		return nil, err
	}
	snap := &snapshot{file: new(spill)}
	if err := snap.merge(ctx, scratch, append(runs, run)); err != nil {
		snap.close()
		return nil, err
	}
	return snap, nil
}

// sortEntries also drops repeats, which a folder that changes while it is read can give.
func sortEntries(entries []Entry) []Entry {
	slices.SortFunc(entries, func(a, b Entry) int { return strings.Compare(a.Key, b.Key) })
	return slices.CompactFunc(entries, func(a, b Entry) bool { return a.Key == b.Key })
}

func (s *snapshot) merge(ctx context.Context, scratch *spill, runs []extent) error {
	var heads cursorHeap
	for _, run := range runs {
		c := scratch.open(run)
		if c.advance() {
			heads = append(heads, c)
		} else if c.err != nil {
			return c.err
		}
	}
	heap.Init(&heads)
	var page []Entry
	for last := ""; len(heads) > 0; {
		c := heads[0]
		if c.entry.Key != last {
			page, last = append(page, c.entry), c.entry.Key
		}
		if c.advance() {
			heap.Fix(&heads, 0)
		} else if heap.Pop(&heads); c.err != nil {
			return c.err
		}
		if len(page) == store.PageSize || len(heads) == 0 && len(page) > 0 {
			at, err := s.file.write(page)
			if err != nil {
				return err
			}
			s.blocks, page = append(s.blocks, block{page[0].Key, at}), page[:0]
			if err := ctx.Err(); err != nil {
				return err
			}
		}
	}
	return nil
}

// small reports whether reading the folder again costs about as much as one page.
func (s *snapshot) small() bool { return s.file == nil && len(s.entries) <= store.PageSize }

func (s *snapshot) close() {
	if s.file != nil {
		s.file.close()
	}
}

// pages yields the entries that matter to want.
func (s *snapshot) pages(want selection) iter.Seq2[[]Entry, error] {
	return func(yield func([]Entry, error) bool) {
		if s.file == nil {
			for chunk := range slices.Chunk(s.entries, store.PageSize) {
				page := slices.DeleteFunc(slices.Clone(chunk), func(e Entry) bool { return !want.wants(&e) })
				if len(page) > 0 && !yield(page, nil) {
					return
				}
			}
			return
		}
		// A folder that holds the lower bound is the last entry at or below it.
		from := max(want.After, want.prefix)
		first := sort.Search(len(s.blocks), func(i int) bool { return s.blocks[i].firstKey > from })
		for _, b := range s.blocks[max(first-1, 0):] {
			if want.above(b.firstKey) {
				return
			}
			page := make([]Entry, 0, store.PageSize)
			c := s.file.open(b.extent)
			for c.advance() {
				if want.wants(&c.entry) {
					page = append(page, c.entry)
				}
			}
			if !yield(page, c.err) || c.err != nil {
				return
			}
		}
	}
}

type cursorHeap []*cursor

func (h cursorHeap) Len() int           { return len(h) }
func (h cursorHeap) Less(i, j int) bool { return h[i].entry.Key < h[j].entry.Key }
func (h cursorHeap) Swap(i, j int)      { h[i], h[j] = h[j], h[i] }
func (h *cursorHeap) Push(c any)        { *h = append(*h, c.(*cursor)) }
func (h *cursorHeap) Pop() any {
	last := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return last
}
