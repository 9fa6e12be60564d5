package s3

import (
	"bytes"
	"encoding/xml"
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"
)

func listing(tail string, keys ...string) string {
	var doc strings.Builder
	doc.WriteString(xml.Header + `<ListBucketResult xmlns="http://s3.amazonaws.com/doc/2006-03-01/"><Name>bkt</Name><Prefix/>`)
	for _, key := range keys {
		fmt.Fprintf(&doc, "<Contents><Key>%s</Key><LastModified>2024-05-01T08:00:00.250Z</LastModified><ETag>&quot;%s&quot;</ETag>"+
			"<Size>4096</Size><StorageClass>STANDARD</StorageClass></Contents>", key, emptyMD5)
	}
	return doc.String() + tail + "</ListBucketResult>"
}

const (
	lastPage  = "<IsTruncated>false</IsTruncated>"
	morePages = "<IsTruncated>true</IsTruncated>"
)

func token(text string) string {
	return morePages + "<NextContinuationToken>" + text + "</NextContinuationToken>"
}

var oddListing = "\uFEFF" + listing(`<!-- a > b --><Contents a='>'>
 <Owner><Key>no</Key></Owner><Key> a&#x1F;&amp;<![CDATA[<b>]]>&#20013; </Key ><Size> 7 </Size><ETag>"ABCDEF0123456789ABCDEF0123456789-2"</ETag>
</Contents><CommonPrefixes><Prefix>d/</Prefix></CommonPrefixes>`+token("t"), "z")

func TestParsePage(t *testing.T) {
	p, err := parsePage([]byte(oddListing))
	must(t, err)
	want(t, "time", p.objects[0].ModTime, time.Date(2024, 5, 1, 8, 0, 0, 250e6, time.UTC))
	want(t, "key", p.objects[1].Key, " a\x1f&<b>中 ")
	want(t, "ETag", p.objects[1].ETag, "abcdef0123456789abcdef0123456789-2")
	want(t, "the rest", fmt.Sprintf("%d %s %t %s", p.objects[1].Size, p.folders, p.truncated, p.token), "7 [d/] true t")
}

func TestParsePageRefusesAllButAWholeListing(t *testing.T) {
	docs := []string{
		"<html><body>Welcome</body></html>",
		"<ListAllMyBucketsResult>" + lastPage + "</ListAllMyBucketsResult>",
		listing("", "a"),
		listing("<Contents><Key>a</Key></Contents>" + lastPage),
		listing(lastPage, "a&b"),
		listing(lastPage, "a</Size>"),
		listing(strings.Repeat("<a>", 100) + strings.Repeat("</a>", 100) + lastPage),
	}
	for n := range len(oddListing) {
		docs = append(docs, oddListing[:n])
	}
	for _, doc := range docs {
		if _, err := parsePage([]byte(doc)); err == nil {
			t.Errorf("accepted %q", doc)
		}
	}
}

// Whatever both parsers accept, they must read alike.
func FuzzParsePage(f *testing.F) {
	f.Add([]byte(strings.Replace(oddListing, "&#x1F;", "", 1)))
	f.Add([]byte(listing(lastPage, "a", "b&lt;")))
	f.Fuzz(func(t *testing.T, doc []byte) {
		got, err := parsePage(doc)
		var ref struct {
			Contents []struct {
				Key, ETag string
				Size      int64
			}
			IsTruncated           bool
			NextContinuationToken string
		}
		// The scanner keeps a raw CR, and knows no namespace prefixes; stores use none.
		if err != nil || xml.Unmarshal(doc, &ref) != nil || bytes.ContainsRune(doc, '\r') || prefixedName.Match(doc) {
			return
		}
		if len(got.objects) != len(ref.Contents) || got.truncated != ref.IsTruncated || got.token != ref.NextContinuationToken {
			t.Fatalf("got %+v, want %+v", got, ref)
		}
		for i, o := range ref.Contents {
			if g := got.objects[i]; g.Key != o.Key || g.Size != o.Size || g.ETag != cleanETag(o.ETag) {
				t.Fatalf("got %+v, want %+v", g, o)
			}
		}
	})
}

var prefixedName = regexp.MustCompile(`<[^\s>]*:`)

// Whatever encoding/xml writes, the scanner must accept.
func FuzzListedKey(f *testing.F) {
	f.Add("a <b>&\"'\r\n\t中")
	f.Fuzz(func(t *testing.T, key string) {
		var escaped strings.Builder
		must(t, xml.EscapeText(&escaped, []byte("k"+key)))
		doc := []byte(listing(lastPage, escaped.String()))
		var ref struct{ Contents struct{ Key string } }
		must(t, xml.Unmarshal(doc, &ref))
		p, err := parsePage(doc)
		must(t, err)
		want(t, "key", p.objects[0].Key, ref.Contents.Key)
	})
}

func BenchmarkParsePage(b *testing.B) {
	keys := make([]string, 1000)
	for i := range keys {
		keys[i] = fmt.Sprintf("photos/%032x.jpg", i)
	}
	doc := []byte(listing(lastPage, keys...))
	b.ReportAllocs()
	for b.Loop() {
		p, err := parsePage(doc)
		must(b, err)
		must(b, p.decode())
	}
	b.ReportMetric(float64(b.Elapsed())/float64(b.N*len(keys)), "ns/key")
}
