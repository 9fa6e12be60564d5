package cubefs_test

import (
	"encoding/xml"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"testing"

	"objpipe/internal/testenv"
)

type page struct {
	Keys                  []string `xml:"Contents>Key"`
	Prefixes              []string `xml:"CommonPrefixes>Prefix"`
	IsTruncated           bool
	NextContinuationToken string
	EncodingType          string
	KeyCount              int
}

// A volume is bucket "b" of a fake.
type volume struct {
	*testenv.Fake
	t       *testing.T
	maxKeys int
}

func newVolume(t *testing.T, keys ...string) volume {
	v := volume{testenv.CubeFS(t, "b"), t, 1000}
	for _, key := range keys {
		v.Put("b", key, []byte("x"), nil)
	}
	return v
}

func numbered(format string, n int) (keys []string) {
	for i := range n {
		keys = append(keys, fmt.Sprintf(format, i))
	}
	return keys
}

func (v volume) page(q url.Values) (p page) {
	v.t.Helper()
	q.Set("list-type", "2")
	q.Set("max-keys", strconv.Itoa(v.maxKeys))
	// Thousands of pages are read, so they skip the network and the signing.
	v.Authorize()
	reply := httptest.NewRecorder()
	v.ServeHTTP(reply, &http.Request{Method: http.MethodGet, URL: &url.URL{Path: "/b", RawQuery: q.Encode()}, Body: http.NoBody})
	if err := xml.Unmarshal(reply.Body.Bytes(), &p); err != nil || reply.Code != http.StatusOK {
		v.t.Fatalf("listing %v: %d %s", q, reply.Code, reply.Body)
	}
	return p
}

// byTokens lists as ordinary clients do.
func (v volume) byTokens(prefix, delimiter string) (keys, prefixes []string) {
	q := url.Values{"prefix": {prefix}, "delimiter": {delimiter}}
	for tokens := map[string]bool{}; ; {
		p := v.page(q)
		keys, prefixes = append(keys, p.Keys...), append(prefixes, p.Prefixes...)
		if !p.IsTruncated || tokens[p.NextContinuationToken] { // they can go round in circles
			return keys, prefixes
		}
		tokens[p.NextContinuationToken] = true
		q.Set("continuation-token", p.NextContinuationToken)
	}
}

func (v volume) walkByTokens(dir string) []string {
	keys, dirs := v.byTokens(dir, "/")
	for _, sub := range sortedSet(dirs) {
		keys = append(keys, v.walkByTokens(sub)...)
	}
	return keys
}

// safeWalk starts each page at the greatest bare name of the one before.
func (v volume) safeWalk(dir string) (keys []string) {
	for after, more := "", true; more; {
		p := v.page(url.Values{"prefix": {dir}, "delimiter": {"/"}, "start-after": {after}})
		keys = append(keys, p.Keys...)
		for _, sub := range p.Prefixes {
			if sub != after+"/" {
				keys = append(keys, v.safeWalk(sub)...)
			}
		}
		for _, entry := range slices.Concat(p.Keys, p.Prefixes) {
			after = max(after, strings.TrimSuffix(entry, "/"))
		}
		more = p.IsTruncated
	}
	return keys
}

func sortedSet(keys []string) []string { return slices.Compact(slices.Sorted(slices.Values(keys))) }

func TestWalkOrder(t *testing.T) {
	got, _ := newVolume(t, "a-1/y", "a.txt", "a/x", "a0").byTokens("", "")
	if want := []string{"a/x", "a-1/y", "a.txt", "a0"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestPagingLosesKeys(t *testing.T) {
	for _, c := range []struct {
		name, prefix string
		keys         []string
		listed       int
		lost         string
	}{
		{"one large folder", "", numbered("d/%05d", 5000), 2000, "d/02000"},
		{"the same as the top folder", "d/", numbered("d/%05d", 5000), 5000, ""},
		{"many small folders", "", numbered("p/d%05d/x", 5000), 2000, "p/d02000/x"},
		{"a file that sorts below the marker", "", append(numbered("a/%05d", 1500), "a.txt", "b"), 1501, "a.txt"},
		{"empty folders", "", append(numbered("p/d%05d/", 1500), "p/z"), 0, "p/z"},
	} {
		t.Run(c.name, func(t *testing.T) {
			v := newVolume(t, c.keys...)
			if got, _ := v.byTokens(c.prefix, ""); len(got) != c.listed || slices.Contains(got, c.lost) {
				t.Errorf("listed %d keys, want %d without %q", len(got), c.listed, c.lost)
			}
			if got := v.safeWalk(""); !slices.Equal(slices.Sorted(slices.Values(got)), sortedSet(v.Keys("b"))) {
				t.Errorf("the safe walk gave %d keys of %d", len(got), len(v.Keys("b")))
			}
		})
	}
}

func TestTokenRewindsToTheLastFile(t *testing.T) {
	keys, prefixes := newVolume(t, append(numbered("d%05d/x", 2500), "a")...).byTokens("", "/")
	if len(keys) != 1 || len(sortedSet(prefixes)) != 2500 || len(prefixes) != 2500+999 {
		t.Errorf("got %d keys and %d prefixes, %d of them distinct", len(keys), len(prefixes), len(sortedSet(prefixes)))
	}
}

func TestOnlyTheSafeWalkSurvivesAwkwardTrees(t *testing.T) {
	const trees = 50
	names := []string{"a", "a-1", "a.txt", "a0", "a b", "a!", "b", "b.", "b-", "中"}
	dice, v := rand.New(rand.NewPCG(1, 1)), newVolume(t)
	var grow func(dir string, depth int)
	grow = func(dir string, depth int) {
		for _, name := range names {
			if roll := dice.IntN(10); roll < 3 {
				v.Put("b", dir+name, nil, nil)
			} else if roll < 7 && depth > 0 {
				grow(dir+name+"/", depth-1)
			}
		}
	}
	var flatLosses, tokenLosses int
	for range trees {
		v.RemoveBucket("b")
		v.MakeBucket("b")
		grow("", 2)
		v.maxKeys = 2 + dice.IntN(6)
		all := sortedSet(v.Keys("b"))
		if got := v.safeWalk(""); !slices.Equal(slices.Sorted(slices.Values(got)), all) {
			t.Fatalf("the safe walk gave %q, want %q", got, all)
		}
		if got, _ := v.byTokens("", ""); len(sortedSet(got)) < len(all) {
			flatLosses++
		}
		if len(sortedSet(v.walkByTokens(""))) < len(all) {
			tokenLosses++
		}
	}
	t.Logf("of %d trees, flat paging lost keys in %d and a walk by tokens in %d", trees, flatLosses, tokenLosses)
	if flatLosses == 0 || tokenLosses == 0 {
		t.Error("the fake is kinder than the real server")
	}
}

func TestEncodingTypeCorruptsKeys(t *testing.T) {
	v := newVolume(t, "a b", "c\x1f", "中", "文/x")
	p := v.page(url.Values{"encoding-type": {"url"}, "delimiter": {"/"}})
	if !slices.Equal(p.Keys, []string{"a+b", "c%1F", "%C3%A4%C2%B8%C2%AD"}) || !slices.Equal(p.Prefixes, []string{"文/"}) ||
		p.EncodingType != "" || p.KeyCount != 3 {
		t.Errorf("got %+v", p)
	}
	if p := v.page(url.Values{"prefix": {"c"}}); !slices.Equal(p.Keys, []string{"c\ufffd"}) {
		t.Errorf("without encoding, got %q", p.Keys)
	}
}
