package s3

import (
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"unicode/utf8"

	"pgregory.net/rapid"

	"objpipe/internal/fake/s3lab"
	"objpipe/internal/fake/weather"
	"objpipe/internal/store"
)

// pages answers each listing by its token or marker.
func pages(byToken map[string]string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(w, byToken[r.FormValue("continuation-token")+r.FormValue("marker")])
	}
}

func numbered(format string, n int) (keys []string) {
	for i := range n {
		keys = append(keys, fmt.Sprintf(format, i))
	}
	return keys
}

func TestListFollowsAnEmptyTruncatedPage(t *testing.T) {
	s := scripted(t, "", pages(map[string]string{"": listing(token("1")), "1": listing(lastPage, "a", "a&#x1F;b", "b+%20")}))
	wantKeys(t, s, "", store.Range{}, "a", "a\x1fb", "b+%20")
}

func TestListFallsBackToV1(t *testing.T) {
	const v1 = "<Marker/><EncodingType>url</EncodingType>"
	s := scripted(t, "", pages(map[string]string{
		"":    listing(v1+morePages+"<NextMarker>a+1</NextMarker>", "a+1"),
		"a 1": listing(v1+morePages, "a+2"),
		"a 2": listing(v1+lastPage, "a%2B1"),
	}))
	wantKeys(t, s, "", store.Range{}, "a 1", "a 2", "a+1")
	wantKeys(t, s, "", store.Range{After: "a 1"}, "a 2", "a+1")
}

func TestListRefusesWhatItCannotTrust(t *testing.T) {
	for name, c := range map[string]struct {
		pages  map[string]string
		prefix string
		r      store.Range
		class  store.Class
	}{
		"across pages":     {pages: map[string]string{"": listing(token("1"), "foo/x"), "1": listing(lastPage, "foo.conda")}, class: store.Disorder},
		"beyond the range": {pages: map[string]string{"": listing(lastPage, "a/x", "a.txt")}, r: store.Range{Upto: "a.z"}, class: store.Disorder},
		"outside prefix":   {pages: map[string]string{"": listing(lastPage, "e")}, prefix: "d", class: store.Disorder},
		"start ignored":    {pages: map[string]string{"": listing(lastPage, "a", "c")}, r: store.Range{After: "b"}, class: store.Disorder},
		"circle":           {pages: map[string]string{"": listing(token("1")), "1": listing(token("2")), "2": listing(token("1"))}, class: store.Disorder},
		"no way on":        {pages: map[string]string{"": listing(morePages)}, class: store.Disorder},
		"web page":         {pages: map[string]string{"": "<html>It works</html>"}, class: store.Unavailable},
		"empty reply":      {class: store.Unavailable},
		"error in a 200":   {pages: map[string]string{"": "<Error><Code>NoSuchBucket</Code></Error>"}, class: store.NoBucket},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := list(t, scripted(t, "", pages(c.pages)), c.prefix, c.r)
			wantError(t, err, c.class)
			if c.class == store.Disorder {
				wantError(t, err, c.class, "OBJPIPE_X_DIALECT=tree")
			}
		})
	}
}

func TestListThatIsAlwaysCutOffFails(t *testing.T) {
	f, s := lab(t, "")
	must(t, f.Fill(s3lab.Fill{Bucket: bucket, N: 50}))
	f.SetWeather(weather.Conditions{FaultRate: 1, Faults: []weather.Fault{weather.Cut}})
	keys, err := list(t, s, "", store.Range{})
	wantError(t, err, store.Unavailable)
	want(t, "keys", len(keys), 0)
	want(t, "attempts", store.AttemptsOf(err), 3)
}

func TestListAsksForNoPageThatItDoesNotNeed(t *testing.T) {
	for _, dialect := range []string{"generic", "ceph"} {
		f, s := lab(t, dialect)
		keys := numbered("k%04d", 2500)
		must(t, f.Fill(s3lab.Fill{Bucket: bucket, Keys: keys}))
		wantKeys(t, s, "", store.Range{Upto: keys[1999]}, keys[:2000]...)
		wantKeys(t, s, "k", store.Range{After: "l"})
		wantKeys(t, s, "k", store.Range{Upto: "j"})
		want(t, "requests", f.Counts().Requests(), 2)
	}
}

func TestListSendsOnlyAValidStartInsideThePrefix(t *testing.T) {
	f, s := lab(t, "")
	keys := []string{"d/a", "d/中", "d/文", "e"}
	must(t, f.Fill(s3lab.Fill{Bucket: bucket, Keys: keys}))
	f.SetHook(func(c *s3lab.Call) bool {
		start := c.Query.Get("start-after")
		if !utf8.ValidString(start) || start != "" && !strings.HasPrefix(start, c.Query.Get("prefix")) {
			t.Errorf("sent start-after=%q", start)
		}
		return false
	})
	wantKeys(t, s, "d/", store.Range{After: "b"}, keys[:3]...)
	wantKeys(t, s, "d/", store.Range{After: "d/\xe4\xb8", Upto: "d/\xe6"}, "d/中")
	wantKeys(t, s, "", store.Range{After: "d/\xff"}, "e")
}

func TestStartIsValidAndNeverAboveItsBound(t *testing.T) {
	s := &Store{dialect: generic}
	rapid.Check(t, func(t *rapid.T) {
		bound := rapid.StringMatching(`[a/. 中\x00]{0,6}`).Draw(t, "text") + string(rapid.SliceOfN(rapid.Byte(), 0, 4).Draw(t, "bytes"))
		if start := s.startFor(bound); start > bound || !utf8.ValidString(start) {
			t.Fatalf("startFor(%q) = %q", bound, start)
		}
	})
}

// depthFirst serves keys as a walk does. It takes start-after as a place in the
// walk if it seeks, and otherwise drops the keys that are not above it as bytes.
func depthFirst(keys []string, seeks bool) http.HandlerFunc {
	walked := func(key string) string { return strings.ReplaceAll(key, "/", "\x00") }
	keys = slices.SortedFunc(slices.Values(keys), func(a, b string) int { return strings.Compare(walked(a), walked(b)) })
	return func(w http.ResponseWriter, r *http.Request) {
		prefix, after := r.FormValue("prefix"), r.FormValue("start-after")+r.FormValue("continuation-token")
		limit, _ := strconv.Atoi(r.FormValue("max-keys"))
		var files, folders []string
		tail := lastPage
		for _, key := range keys {
			if !strings.HasPrefix(key, prefix) || seeks && walked(key) <= walked(after) || !seeks && key <= after {
				continue
			}
			name, _, nested := strings.Cut(key[len(prefix):], "/")
			if len(files)+len(folders) == limit {
				tail = token(files[len(files)-1])
				break
			} else if nested && r.FormValue("delimiter") != "" {
				folders = slices.Compact(append(folders, "<CommonPrefixes><Prefix>"+prefix+name+"/</Prefix></CommonPrefixes>"))
			} else {
				files = append(files, key)
			}
		}
		_, _ = io.WriteString(w, listing(strings.Join(folders, "")+tail, files...))
	}
}

func TestAnUnknownDepthFirstStoreIsFoundOut(t *testing.T) {
	for _, neighbour := range []string{"a.txt", "a-1/y"} {
		keys := append(append([]string{neighbour}, numbered("a/%04d", 1500)...), "b")
		for _, seeks := range []bool{false, true} {
			// In none of these does a page show a key out of order.
			for _, r := range []store.Range{{Upto: "a.z"}, {Upto: "a/0500"}, {}} {
				_, err := list(t, scripted(t, "", depthFirst(keys, seeks)), "", r)
				wantError(t, err, store.Disorder, "DIALECT=tree")
			}
			wantKeys(t, scripted(t, "tree", depthFirst(keys, seeks)), "", store.Range{}, keys...)
		}
	}
}

func TestOrderChecksAreFew(t *testing.T) {
	f, s := lab(t, "")
	var keys []string
	for folder := range 40 {
		keys = append(keys, numbered(fmt.Sprintf("%02d/%%03d", folder), 1000)...)
	}
	must(t, f.Fill(s3lab.Fill{Bucket: bucket, Keys: keys}))
	wantKeys(t, s, "", store.Range{}, keys...)
	if n := f.Counts().Requests(); n > 40+1+freeFolderChecks+40/pagesPerFolderCheck {
		t.Errorf("40 pages took %d requests", n)
	}

	f.Put(bucket, "00.txt", nil, nil)
	s = open(t, f.Endpoint, "", store.Options{})
	var delimited atomic.Int64
	f.SetHook(func(c *s3lab.Call) bool { delimited.Add(int64(len(c.Query["delimiter"]))); return false })
	wantKeys(t, s, "", store.Range{}, append([]string{"00.txt"}, keys...)...)
	want(t, "checks until the order is proven", delimited.Load(), 1)
}

func TestTheTreeDialectLosesNothingOnAStoreInByteOrder(t *testing.T) {
	f, s := lab(t, "tree")
	must(t, f.Fill(s3lab.Fill{Bucket: bucket, Keys: append(numbered("a-%04d", 1200), "a/x")}))
	_, err := list(t, s, "", store.Range{})
	wantError(t, err, store.Disorder, "DIALECT=generic")
}
