package storetest

import (
	"slices"
	"strings"

	"objpipe/internal/store"
)

// An oddKey is a key that some store or client has mistaken for its twin.
type oddKey struct {
	name, key, twin string
	// everyday keys may not be refused.
	everyday bool
}

func longKey(n int) string { return strings.Repeat(strings.Repeat("k", 204)+"/", 6)[:n] }

var oddKeys = []oddKey{
	{"space", "space a", "space+a", true},
	{"percent", "percent%20a%2Fb", "percent a/b", true},
	{"bare percent", "bare 100%", "bare 100%25", true},
	{"query", "query?a=b&c#d", "query", true},
	{"signed marks", "测试(1)!*'.txt", "测试", true},
	{"markup", `xml<a>&amp;"`, `xml<a>&"`, true},
	{"punctuation", "marks$,:;=@[]^`{|}~", "marks", true},
	{"Chinese", "商家/门店 图片.jpg", "商家/门店图片.jpg", true},
	{"emoji", "emoji😀", "emoji\ufffd", true},
	{"case", "CASE", "case", true},
	{"decomposed", "cafe\u0301", "caf\u00e9", true},
	{"Latin-1 twin", "latin\u00e4\u00b8\u00ad", "latin中", true},
	{"dot file", ".hidden/..a", "hidden/a", true},
	{"outer spaces", " outer ", "outer", false},
	{"backslash", `back\slash`, "back/slash", false},
	{"leading slash", "/lead", "lead", false},
	{"double slash", "double//b", "double/b", false},
	{"dot", "dot/./b", "dot/b", false},
	{"dot dot", "dots/../up", "up", false},
	{"above the root", "../../above", "above", false},
	{"trailing slash", "full/", "full0", false},
	{"tab", "tab\ta", "tab a", false},
	{"line feed", "lf\na", "lf", false},
	{"carriage return", "cr\ra", "cr", false},
	{"control", "control\x1f", "control\ufffd", false},
	{"delete", "del\x7f", "del", false},
	{"NUL", "nul\x00a", "nul", false},
	{"noncharacter", "non\uffff", "non\ufffd", false},
	{"not UTF-8", "bad\xff", "bad\ufffd", false},
	{"long name", strings.Repeat("n", 300), strings.Repeat("n", 255), false},
	{"1024 bytes", longKey(1024), longKey(300), false},
	{"1100 bytes", "x" + longKey(1099), "x" + longKey(300), false},
}

// testOddKeys checks that each key is held byte for byte or refused, and that
// its twin is left alone either way.
func testOddKeys(s *suite) {
	var held []string
	for _, odd := range oddKeys {
		s.sub(odd.name, func(s *suite) {
			s.seed(plain(odd.twin))
			held = append(held, odd.twin)
			switch {
			case s.trySeed(plain(odd.key)):
				held = append(held, odd.key)
				s.wantHeld(plain(odd.key))
				s.wantReadable(s.listed(odd.key), plain(odd.key))
			case odd.everyday:
				s.Errorf("%q is an everyday key", odd.key)
			default:
				_, err := s.Store.Stat(s.Context(), odd.key)
				s.wantClass("Stat of a key that the store cannot hold", err, store.NotFound, store.Unsupported, store.Rejected)
			}
			s.wantHeld(plain(odd.twin))
		})
	}
	s.sub("folder marker", func(s *suite) {
		// A tree-shaped store answers for it with a directory, which it does not list.
		if marker := (Seed{Key: "folder/"}); s.trySeed(marker) && !s.wantHeld(marker).Folder {
			held = append(held, marker.Key)
		}
	})
	slices.Sort(held)
	s.wantListing(held, "", store.Range{})
	for _, key := range held {
		s.wantListing(held, "", store.Range{After: key})
	}
}
