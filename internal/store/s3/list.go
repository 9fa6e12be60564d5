package s3

import (
	"context"
	"iter"
	"net/http"
	"net/url"
	"slices"
	"sort"
	"strconv"
	"strings"
	"unicode/utf8"

	"objpipe/internal/store"
	"objpipe/internal/store/httpx"
)

const (
	// maxEmptyPages ends a listing that hands out fresh tokens and never a key.
	maxEmptyPages = 100_000
	// shortListing is how many pages are not worth having the server list ahead.
	shortListing = 4
)

// List implements store.Lister.
func (s *Store) List(ctx context.Context, prefix string, r store.Range) iter.Seq2[[]store.Object, error] {
	if s.walker != nil {
		return s.walker.List(ctx, prefix, r)
	}
	return func(yield func([]store.Object, error) bool) {
		if r.Empty() || r.EndsBefore(prefix) || r.After > prefix && !strings.HasPrefix(r.After, prefix) {
			return
		}
		if err := s.listFlat(ctx, prefix, r, func(objects []store.Object) bool { return yield(objects, nil) }); err != nil {
			yield(nil, err)
		}
	}
}

func (s *Store) listFlat(ctx context.Context, prefix string, r store.Range, yield func([]store.Object) bool) error {
	q := pageQuery{prefix: prefix, limit: store.PageSize}
	// Stores refuse a start outside the prefix, or answer it with nothing.
	if start := s.startFor(r.After); strings.HasPrefix(start, prefix) {
		q.after = start
	}
	last := q.after
	fruitless := map[pageQuery]bool{}
	for pages := 1; ; pages++ {
		p, err := s.page(ctx, q)
		if err != nil {
			return err
		}
		// Keys beyond the range are checked too: they may betray the order.
		for _, o := range p.objects {
			if !strings.HasPrefix(o.Key, prefix) {
				return s.disorder("lists %q under the prefix %q", o.Key, prefix)
			}
			if o.Key <= last {
				return s.disorder("lists %q after %q", o.Key, last)
			}
			last = o.Key
		}
		if err := s.checkOrder(ctx, prefix, r.Upto, p); err != nil {
			return err
		}
		from := sort.Search(len(p.objects), func(i int) bool { return p.objects[i].Key > r.After })
		to := sort.Search(len(p.objects), func(i int) bool { return r.EndsBefore(p.objects[i].Key) })
		for objects := range slices.Chunk(p.objects[from:to], store.PageSize) {
			if !yield(objects) {
				return nil
			}
		}
		if !p.truncated || r.Upto != "" && last >= r.Upto {
			return nil
		}

		if len(p.objects) > 0 {
			clear(fruitless)
		} else {
			fruitless[q] = true
		}
		q.token, q.after = p.token, last
		if p.marker != "" && s.listsV1.Load() {
			q.after = p.marker
		}
		if s.dialect.listsAhead && pages < shortListing && len(p.objects) > 0 {
			q.token, q.after = "", last
		}
		if fruitless[q] || len(fruitless) > maxEmptyPages {
			return s.disorder("goes round in circles after %q", last)
		}
	}
}

func (s *Store) disorder(format string, args ...any) error {
	advice := "set " + s.loc.Variable("DIALECT") + "=tree (or cubefs, or seaweedfs) if it keeps its keys in folders"
	if s.dialect.walk {
		advice = "set " + s.loc.Variable("DIALECT") + "=generic if it lists in byte order"
	}
	return store.Errorf(store.Disorder, "the store "+format+"; %s", append(args, advice)...)
}

// startFor returns a start-after that stores take, at or closely below bound.
func (s *Store) startFor(bound string) string {
	start := s.sendablePrefix(bound)
	if below, ok := s.belowDotSegment(start); ok {
		return below
	}
	rest := bound[len(start):]
	if r, size := utf8.DecodeRuneInString(rest); r != utf8.RuneError || size != 1 || len(start)+2*utf8.UTFMax > s.maxKey() {
		return start
	}
	// Stand behind the last character that sorts below the bytes that are not one.
	below := rune(sort.Search(utf8.MaxRune+1, func(r int) bool {
		if !utf8.ValidRune(rune(r)) {
			r = 0xD7FF // the last character before the surrogates
		}
		return string(rune(r)) > rest
	}) - 1)
	if !utf8.ValidRune(below) {
		below = 0xD7FF
	}
	return start + string(below) + string(utf8.MaxRune)
}

// belowDotSegment steps back from a "." or ".." segment, which MinIO refuses in
// start-after even among spaces. Where keys may have such folders, that would
// repeat them whole, so only a closing segment counts.
func (s *Store) belowDotSegment(start string) (string, bool) {
	at := 0
	for segment := range strings.SplitSeq(start, "/") {
		dots := strings.TrimSpace(segment)
		if (dots == "." || dots == "..") && (s.fatal(dotSegment) != 0 || at+len(segment) == len(start)) {
			return start[:at+strings.IndexByte(segment, '.')] + "-" + string(utf8.MaxRune), true
		}
		at += len(segment) + 1
	}
	return "", false
}

// sendablePrefix cuts text before a NUL, invalid UTF-8, or the store's limit.
func (s *Store) sendablePrefix(text string) string {
	for i := 0; i < len(text); {
		r, size := utf8.DecodeRuneInString(text[i:])
		if r == 0 || r == utf8.RuneError && size == 1 || i+size > s.maxKey() {
			return text[:i]
		}
		i += size
	}
	return text
}

// A pageQuery asks for one page. A token takes the place of after.
type pageQuery struct {
	prefix, after, token string
	limit                int
	delimited            bool
}

func (q pageQuery) encode(v1, urlEncoded bool) string {
	text := "max-keys=" + strconv.Itoa(q.limit) + "&prefix=" + url.QueryEscape(q.prefix)
	if q.delimited {
		text += "&delimiter=%2F"
	}
	if urlEncoded {
		text += "&encoding-type=url"
	}
	if !v1 {
		text += "&list-type=2"
	}
	switch {
	case q.token != "" && !v1:
		text += "&continuation-token=" + url.QueryEscape(q.token)
	case q.after != "" && !v1:
		text += "&start-after=" + url.QueryEscape(q.after)
	case q.after != "":
		text += "&marker=" + url.QueryEscape(q.after)
	}
	return text
}

func (s *Store) page(ctx context.Context, q pageQuery) (page, error) {
	v1, encoded := s.listsV1.Load(), !s.dialect.plainLists
	p, err := s.pageAs(ctx, q, v1, encoded)
	if !v1 && (p.onlyV1 || faultOf(err).notImplemented()) {
		s.listsV1.Store(true)
		return s.page(ctx, q)
	}
	// A store may put U+FFFD for a character that XML forbids.
	if err == nil && !encoded && slices.ContainsFunc(p.objects, func(o store.Object) bool { return strings.Contains(o.Key, "\uFFFD") }) {
		return s.pageAs(ctx, q, v1, true)
	}
	return p, err
}

func (s *Store) pageAs(ctx context.Context, q pageQuery, v1, encoded bool) (page, error) {
	var p page
	err := s.client.Do(ctx, "LIST", func(a *httpx.Attempt) error {
		return s.fetch(a, call{method: http.MethodGet, query: q.encode(v1, encoded)}, func(doc []byte) (err error) {
			switch p, err = parsePage(doc); {
			case err != nil:
				return err
			case p.encoded:
				return p.decode()
			case encoded && s.dialect.bytesAsRunes:
				return p.decodeBytesAsRunes()
			}
			return nil
		})
	})
	if err != nil {
		return page{}, err
	}
	return p, nil
}
