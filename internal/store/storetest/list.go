package storetest

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"

	"objpipe/internal/store"
)

func (s *suite) tryList(ctx context.Context, prefix string, r store.Range, afterPage func()) ([]store.Object, error) {
	var pages [][]store.Object // kept until the end, since they belong to the caller
	for page, err := range s.Store.List(ctx, prefix, r) {
		if err != nil {
			return nil, err
		}
		if len(page) > store.PageSize {
			s.Errorf("a page holds %d objects", len(page))
		}
		pages = append(pages, page)
		afterPage()
	}
	return slices.Concat(pages...), nil
}

func (s *suite) list(prefix string, r store.Range) []store.Object {
	s.Helper()
	objects, err := s.tryList(s.Context(), prefix, r, func() {})
	if err != nil {
		s.Fatalf("List(%q, %+q): %v", prefix, r, err)
	}
	return objects
}

// listed returns the key as a listing tells of it.
func (s *suite) listed(key string) *store.Info {
	s.Helper()
	objects := s.list(key, store.Range{Upto: key})
	if len(objects) != 1 || objects[0].Key != key {
		s.Fatalf("listing %q gave %+v", key, objects)
	}
	return &store.Info{Object: objects[0]}
}

// wantListing checks one listing against all, the bucket's keys in byte order.
func (s *suite) wantListing(all []string, prefix string, r store.Range) {
	s.Helper()
	want := slices.DeleteFunc(slices.Clone(all), func(key string) bool {
		return !strings.HasPrefix(key, prefix) || !r.Contains(key)
	})
	got := keysOf(s.list(prefix, r))
	same := 0
	for same < min(len(got), len(want)) && got[same] == want[same] {
		same++
	}
	if !slices.Equal(got, want) {
		s.Fatalf("List(%q, %+q) gave %d keys, want %d; after %d it goes on %q, want %q", prefix, r, len(got), len(want),
			same, got[same:min(len(got), same+4)], want[same:min(len(want), same+4)])
	}
}

func keysOf(objects []store.Object) (keys []string) {
	for _, o := range objects {
		keys = append(keys, o.Key)
	}
	return keys
}

func testEmptyBucket(s *suite) {
	s.wantListing(nil, "", store.Range{})
	s.wantListing(nil, "no/such/folder/", store.Range{After: "no/such/folder/x"})
	if s.Store.Traits().Place == "" {
		s.Error("Traits.Place is empty")
	}
}

func testPages(s *suite) {
	const n = 2*store.PageSize + 50
	name := func(i int) string { return fmt.Sprintf("d/%04d a+b", i) }
	keys := []string{"c", "d-1/x", "d.txt"} // a walk puts the last two after the folder
	for i := 1; i <= n; i++ {
		keys = append(keys, name(i))
	}
	all := s.seedKeys(keys...)

	s.wantListing(all, "", store.Range{})
	s.wantListing(all, "d/1", store.Range{})
	for _, count := range []int{store.PageSize - 1, store.PageSize, store.PageSize + 1} {
		s.wantListing(all, "d/", store.Range{Upto: name(count)})
		s.wantListing(all, "", store.Range{After: name(n - count)})
	}
	for range s.Store.List(s.Context(), "", store.Range{}) {
		break // the runtime panics if List goes on
	}

	ctx, cancel := context.WithCancel(s.Context())
	defer cancel()
	if got, err := s.tryList(ctx, "", store.Range{}, cancel); len(got) != len(all) {
		s.wantClass("a listing that was canceled halfway", err, store.Canceled)
	}
}

func testRangesAndPrefixes(s *suite) {
	all := s.seedKeys("A", "a b/c", "a!", "a-1/y", "a.txt", "a/x", "a/y-", "a/y/z", "a/y0", "a0", "b/c/d/e", "b/c/d0", "z",
		"中/文", "中文", "\uff5e", "\U0001f600") // UTF-16 orders the last two the other way
	bounds := append([]string{
		"", " ", "a", "a/", "a.", "a/w", "a/x/deeper", "a/y", "a/y/", "a//", "a/../z", "b", "b/c", "b/c/d/", "m/n/o", "中", "\U0010ffff",
	}, all...)
	prefixes := []string{"", "a", "a/", "a/y", "a/y/", "a/x", "a/x/", "a-", "a ", "b/c/d", "none", "none/", "中"}

	dice := rand.New(rand.NewPCG(1, 1))
	for _, prefix := range prefixes {
		for _, bound := range bounds {
			s.wantListing(all, prefix, store.Range{After: bound})
			s.wantListing(all, prefix, store.Range{After: bounds[dice.IntN(2)*dice.IntN(len(bounds))], Upto: bound})
		}
	}
	// A store that cleans paths must not list the folder that it takes these for.
	for _, prefix := range []string{"/a", "a//", "a/./", "b/../a"} {
		if got, _ := s.tryList(s.Context(), prefix, store.Range{}, func() {}); len(got) > 0 {
			s.Errorf("List(%q) gave %q", prefix, keysOf(got))
		}
	}
}
