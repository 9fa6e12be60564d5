package tree

import (
	"context"
	"iter"
	"slices"
	"strings"
	"unicode/utf8"

	"objpipe/internal/store"
)

// readSorted streams a folder that ascends by bare name. That differs from key
// order only in that folder "a" comes too early, before names such as "a.txt",
// so folders are held back. Each held name extends the one before it, which
// makes them a short stack with the least key on top.
func readSorted(ctx context.Context, r Reader, dir string, want selection) iter.Seq2[[]Entry, error] {
	return func(yield func([]Entry, error) bool) {
		after := seekPoint(dir, want)
		held := skippedFolders(dir, after, want)
		var last Entry
		var lastName string
		var out []Entry
		for page, err := range r.ReadDir(ctx, dir, after) {
			if err != nil {
				yield(nil, err)
				return
			}
			out = make([]Entry, 0, len(page))
			finished := false
			for i := range page {
				e := &page[i]
				name, err := bareName(dir, e)
				if err == nil && last.Key != "" && (name < lastName || e.Key == last.Key) {
					err = store.Errorf(store.Disorder, "the store listed %q after %q, out of order", e.Key, last.Key)
				}
				if err != nil {
					yield(nil, err)
					return
				}
				last, lastName = *e, name
				if after != "" && name <= after {
					continue
				}
				bare := e.Key[:len(dir)+len(name)]
				for len(held) > 0 && held[len(held)-1].Key < bare {
					out, held = append(out, held[len(held)-1]), held[:len(held)-1]
				}
				finished = finished || want.above(bare) || e.Key == want.Upto && !e.IsDir
				switch {
				case !want.wants(e):
				case e.IsDir:
					held = append(held, *e)
				default:
					out = append(out, *e)
				}
			}
			if finished {
				break
			}
			if len(out) > 0 && !yield(out, nil) {
				return
			}
			out = nil
		}
		slices.Reverse(held)
		yield(append(out, held...), nil)
	}
}

// seekPoint returns a bare name that is safe to send, and that no selected file
// of dir sorts at or below.
func seekPoint(dir string, want selection) string {
	bound := max(want.After, want.prefix)
	rest, inside := strings.CutPrefix(bound, dir)
	if !inside {
		return ""
	}
	name, _, deeper := strings.Cut(rest, "/")
	switch {
	case deeper && name != "":
		name += ".~" // just below name+"/"
	case bound != want.After:
		name = justBelow(name) // a prefix may itself be a key
	}
	name = printablePrefix(name)
	for _, dots := range []string{".", ".."} {
		if tail, ok := strings.CutPrefix(name, dots); ok && tail < "/" {
			return "-" // so that these are listed, not guessed; see mayAlias
		}
	}
	return name
}

func justBelow(name string) string {
	r, size := utf8.DecodeLastRuneInString(name)
	stem := name[:len(name)-size]
	if r--; r == '/' {
		r--
	}
	if below := stem + string(r) + "~"; below < name {
		return below
	}
	return stem
}

// printablePrefix cuts name at the first byte that a query or an XML reply might not carry.
func printablePrefix(name string) string {
	if i := strings.IndexFunc(name, func(r rune) bool { return r < ' ' || r >= utf8.RuneError && r <= 0xFFFF }); i >= 0 {
		return name[:i]
	}
	return name
}

// skippedFolders returns the folders that a seek to after jumps over though their
// keys lie ahead: "a" and "a.txt" for "a.txt". Opening one that does not exist
// costs an empty reply, where seeking back to it could cost the whole folder.
func skippedFolders(dir, after string, want selection) []Entry {
	var folders []Entry
	for end := 1; end <= len(after); end++ {
		if end == len(after) || after[end] < '/' {
			e := Entry{Object: store.Object{Key: dir + after[:end] + "/"}, IsDir: true}
			if want.wants(&e) {
				folders = append(folders, e)
			}
		}
	}
	return folders
}
