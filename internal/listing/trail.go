package listing

import (
	"slices"
	"sort"
	"strings"

	"objpipe/internal/store"
)

// A trail is what has been learnt on the way to a key. Seen as a trie, the keys
// that follow it hang from the places where its path forks. The trail knows some
// of those, and how many keys hang from the deepest; the rest is extrapolated.
type trail struct {
	key   string
	forks []fork // by ascending offset; never modified, so that trails can share it
	// leafPages is the pages of keys under each branch of the last fork.
	leafPages float64
}

// A fork is a byte offset at which keys that share all before it differ.
type fork struct {
	offset  int
	classes classes
	// spacing is the mean distance in letters from one branch to the next.
	spacing float64
}

// A branch that fills this much of a page is looked into for a better measure.
const measurableBranch = store.PageSize / 4

// follow returns the trail to the last key of page, which was listed from after.
func (t trail) follow(a *alphabet, after string, page []store.Object) trail {
	next := trail{key: page[len(page)-1].Key}
	for _, f := range t.forks {
		if f.offset = counterpart(t.key, next.key, f.offset); f.offset >= 0 {
			next.forks = append(next.forks, f)
		}
	}
	if t.key != "" {
		offset := sharedLength(t.key, next.key)
		if offset < sharedLength(page[0].Key, next.key) {
			from := t.key
			if sharedLength(after, next.key) >= offset { // the branches before a cut were not seen
				from = after
			}
			next.note(a, offset, from, wordClasses(t.key[offset:]), 1)
		}
	}
	for {
		offset := sharedLength(page[0].Key, next.key)
		branches, seen, last := branchesAt(page, offset)
		next.note(a, offset, page[0].Key, seen, branches-1)
		if len(last) < measurableBranch || len(last) == len(page) {
			next.forks = slices.DeleteFunc(next.forks, func(f fork) bool { return f.offset > offset })
			next.leafPages = float64(len(page)) / store.PageSize / float64(max(1, branches-1))
			return next
		}
		page = last
	}
}

// note records a fork at which the key lies some branches past from.
func (t *trail) note(a *alphabet, offset int, from string, seen classes, branches int) {
	at, known := slices.BinarySearchFunc(t.forks, offset, func(f fork, offset int) int { return f.offset - offset })
	if !known {
		t.forks = slices.Insert(t.forks, at, fork{offset: offset})
	}
	f := &t.forks[at]
	f.classes |= seen | wordClasses(t.key[offset:])
	low, _ := runeAt(from, offset)
	high, _ := runeAt(t.key, offset)
	l := a.letters(f.classes)
	spacing := max(1, float64(l.below(high)-l.below(low))/float64(max(1, branches)))
	if known {
		spacing = (spacing + f.spacing) / 2
	}
	f.spacing = spacing
}

// branchesAt groups keys that are equal up to offset by their character there.
func branchesAt(page []store.Object, offset int) (count int, seen classes, last []store.Object) {
	for len(page) > 0 {
		r, end := runeAt(page[0].Key, offset)
		n := 1
		if end > offset {
			stem := page[0].Key[:end]
			n = sort.Search(len(page), func(i int) bool { return !strings.HasPrefix(page[i].Key, stem) })
		}
		count, seen, last, page = count+1, seen|classOf(r), page[:n], page[n:]
	}
	return count, seen, last
}

// counterpart returns the offset in b that plays the part of offset in a, or -1.
// Folders at one depth tend to be laid out alike, however long their parents' names.
func counterpart(a, b string, offset int) int {
	inA, inB := strings.LastIndexByte(a[:offset], '/')+1, 0
	for range strings.Count(a[:inA], "/") {
		slash := strings.IndexByte(b[inB:], '/')
		if slash < 0 {
			return -1
		}
		inB += slash + 1
	}
	if offset -= inA; !alike(a[inA:], b[inB:], offset) {
		return -1
	}
	return inB + offset
}

// alike reports whether two keys have one layout up to and including offset, so
// that where one forks the other probably does too.
func alike(a, b string, offset int) bool {
	shared := sharedLength(a, b)
	if offset <= shared {
		return offset < len(b)
	}
	if offset >= min(len(a), len(b)) {
		return false
	}
	for i := shared; i <= offset; i++ {
		x, y := classOf(rune(a[i])), classOf(rune(b[i]))
		if i < offset && a[i] != b[i] && (!x.inWords() || !y.inWords() || x&wide != y&wide) {
			return false
		}
	}
	return sharedLength(b[:offset], b) == offset
}
