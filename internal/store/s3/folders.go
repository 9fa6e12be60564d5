package s3

import (
	"cmp"
	"context"
	"iter"
	"slices"
	"strings"

	"objpipe/internal/store"
	"objpipe/internal/store/tree"
)

// folders reads a store that lists depth first. The tokens of such stores lose
// keys, so each page starts behind the greatest bare name of the one before.
type folders struct{ *Store }

// ReadDir implements tree.Reader.
func (s folders) ReadDir(ctx context.Context, dir, after string) iter.Seq2[[]tree.Entry, error] {
	return func(yield func([]tree.Entry, error) bool) {
		if s.fatal(s.flawsOf(dir))&(pathFlaws|backslash) != 0 {
			return // the store would answer for another folder
		}
		q := pageQuery{prefix: dir, limit: store.PageSize, delimited: true}
		if start := s.startFor(dir + after); len(start) > len(dir) {
			q.after = start
		}
		for {
			entries, truncated, err := s.readPage(ctx, q)
			if err != nil {
				yield(nil, err)
				return
			}
			if len(entries) > 0 {
				q.after = bareKey(entries[len(entries)-1], dir)
			}
			entries = slices.DeleteFunc(entries, func(e tree.Entry) bool { return after != "" && bareKey(e, dir)[len(dir):] <= after })
			if !yield(entries, nil) || !truncated {
				return
			}
		}
	}
}

// readPage returns the entries behind q.after, by bare name.
func (s folders) readPage(ctx context.Context, q pageQuery) (entries []tree.Entry, truncated bool, err error) {
	p, err := s.page(ctx, q)
	if err != nil {
		return nil, false, err
	}
	entries = make([]tree.Entry, 0, len(p.objects)+len(p.folders))
	for _, o := range p.objects {
		entries = append(entries, tree.Entry{Object: o})
	}
	for i, key := range p.folders {
		if err := s.checkFolderName(ctx, key, p.folders[:i]); err != nil {
			return nil, false, err
		}
		entries = append(entries, tree.Entry{Object: store.Object{Key: key}, IsDir: true})
	}
	dir := q.prefix
	for _, e := range entries {
		if key := bareKey(e, dir); !strings.HasPrefix(key, dir) || strings.Contains(key[len(dir):], "/") || e.IsDir && key == e.Key {
			return nil, false, s.disorder("lists %q in the folder %q", e.Key, dir)
		} else if key < q.after && key != dir {
			return nil, false, s.disorder("lists %q after %q", e.Key, q.after)
		}
	}
	// The folder that ended the last page comes again, and so may the marker.
	entries = slices.DeleteFunc(entries, func(e tree.Entry) bool { return bareKey(e, dir) <= q.after })
	slices.SortStableFunc(entries, func(a, b tree.Entry) int { return cmp.Compare(bareKey(a, dir), bareKey(b, dir)) })
	if p.truncated && len(entries) == 0 {
		return nil, false, s.disorder("goes round in circles in the folder %q", dir)
	}
	return entries, p.truncated, nil
}

func bareKey(e tree.Entry, dir string) string {
	if e.IsDir && e.Key != dir {
		return strings.TrimSuffix(e.Key, "/")
	}
	return e.Key
}

// checkFolderName refuses a name under which the folder would seem empty, such as
// one in which the store has put U+FFFD for a control character.
func (s folders) checkFolderName(ctx context.Context, key string, earlier []string) error {
	if s.fatal(s.flawsOf(key))&(pathFlaws|backslash) != 0 {
		return s.disorder("lists the folder %q, which a tree cannot hold", key)
	}
	if !s.dialect.bytesAsRunes || !strings.Contains(key, "\uFFFD") {
		return nil
	}
	if !slices.Contains(earlier, key) {
		if _, err := s.Stat(ctx, key); store.ClassOf(err) != store.NotFound {
			return err
		}
	}
	return store.Errorf(store.Unsupported, "the store cannot list the folder %q, whose name has a control character; rename it", key)
}
