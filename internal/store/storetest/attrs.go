package storetest

import (
	"bytes"
	"compress/gzip"
	"strings"

	"objpipe/internal/store"
)

func header(h store.Header, value string) (a store.Attrs) {
	a.Headers[h] = value
	return a
}

func meta(name, value string) store.Attrs { return store.Attrs{Meta: map[string]string{name: value}} }

// everydayAttrs are those that no destination may refuse.
func everydayAttrs() store.Attrs {
	a := header(store.ContentType, "image/jpeg")
	a.Headers[store.ContentDisposition] = `inline; filename="a.jpg"`
	a.Headers[store.CacheControl] = "public, max-age=60"
	a.Meta = map[string]string{"owner": "shop-17", store.ProvenanceName: "v1;a=b/c+d"}
	return a
}

var attrCases = []struct {
	name  string
	attrs store.Attrs
	// required attributes may not be refused, even by a source.
	required bool
}{
	{"type", header(store.ContentType, "image/webp"), true},
	{"type with charset", header(store.ContentType, "text/html; charset=utf-8"), true},
	{"directory type", header(store.ContentType, "application/directory"), false},
	{"disposition", header(store.ContentDisposition, `attachment; filename="a b.pdf"`), false},
	{"Chinese disposition", header(store.ContentDisposition, `attachment; filename="报告.pdf"`), false},
	{"language", header(store.ContentLanguage, "zh-CN"), false},
	{"cache", header(store.CacheControl, "public, max-age=60"), false},
	{"cache zero", header(store.CacheControl, "max-age=0"), false},
	{"cache immutable", header(store.CacheControl, "max-age=31536000, immutable"), false},
	{"expires", header(store.Expires, "Thu, 01 Jan 2099 00:00:00 GMT"), false},
	{"expired", header(store.Expires, "Thu, 01 Dec 1994 16:00:00 GMT"), false},
	{"meta", meta("owner-id", "Shop 17"), true},
	{"meta underscore", meta("file_name", "a"), false},
	{"meta Chinese", meta("n", "中文"), false},
	{"meta marks", meta("n", `a+b%20c,"d"=e`), false},
	{"meta inner spaces", meta("n", "two  spaces"), false},
	{"meta outer spaces", meta("n", " padded "), false},
	{"meta line feed", meta("n", "a\nb"), false},
	{"meta encoded word", meta("n", "=?UTF-8?B?5Lit?="), false},
	{"meta large", meta("n", strings.Repeat("v", 3000)), false},
	{"tags", store.Attrs{Tags: map[string]string{"Team": "a b+c", "path": "x/y=z"}}, false},
}

// testAttrs checks that each attribute is kept or refused, never dropped.
func testAttrs(s *suite) {
	check := func(s *suite, seed Seed, required bool) {
		if s.trySeed(seed) {
			s.wantHeld(seed)
			s.wantReadable(s.listed(seed.Key), seed)
		} else if required {
			s.Error("every store must hold this")
		}
	}
	for _, c := range attrCases {
		s.sub(c.name, func(s *suite) {
			seed := plain(strings.ReplaceAll(c.name, " ", "-"))
			seed.Attrs = c.attrs
			check(s, seed, c.required)
		})
	}
	s.sub("everyday", func(s *suite) {
		check(s, Seed{Key: "everyday", Body: []byte("x"), Attrs: everydayAttrs()}, s.dst != nil)
	})
	s.sub("gzip", func(s *suite) {
		var packed bytes.Buffer
		w := gzip.NewWriter(&packed)
		_, _ = w.Write(bytes.Repeat([]byte(`{"a":1}`), 500)) // a Buffer takes everything
		s.must(w.Close())
		check(s, Seed{Key: "a.json", Body: packed.Bytes(), Attrs: header(store.ContentEncoding, "gzip")}, false)
	})
}
