package events

import (
	"encoding/json"
	"fmt"
	"net/url"
	"os"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"objpipe/internal/stream"
)

func quote(text string) string {
	quoted, _ := json.Marshal(text)
	return string(quoted)
}

func s3Body(source, name, bucket, key string) string {
	return fmt.Sprintf(`{"Records":[{"eventSource":%q,"eventName":%q,"s3":{"bucket":{"name":%q},"object":{"key":%s,"size":"5"}}}]}`, source, name, bucket, quote(key))
}

func kodoBody(event string) string {
	return `{"Message":` + quote(event) + `,"Subject":"Qiniu KODO Notification","Timestamp":"2019-01-15T19:20:07+08:00"}`
}

func kodoPut(bucket, key string) string {
	return kodoBody(fmt.Sprintf(`{"event":"put","bucket":%q,"key":%s,"time":1547551207000000000}`, bucket, quote(key)))
}

func minioSamples(t testing.TB) string {
	text, err := os.ReadFile("testdata/minio.ndjson")
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

type parseCase struct {
	name, body string
	want       []string // provider:bucket:key
	fault      string
}

func parseCases(t testing.TB) []parseCase {
	const sample = "s3:src:图片/a b+c 中文.jpg"
	long := strings.Repeat("中", 200)
	return []parseCase{
		{"MinIO captures", minioSamples(t), []string{sample, sample, sample + ".copy", sample}, ""},
		{"MinIO escapes the slash", s3Body("minio:s3", "s3:ObjectCreated:Put", "b", "d%2Fa+b%2Bc"), []string{"s3:b:d/a b+c"}, ""},
		{"AWS does not", s3Body("aws:s3", "ObjectCreated:Put", "b", "d/a+b%2Bc"), []string{"s3:b:d/a b+c"}, ""},
		{"decoded only once", s3Body("aws:s3", "ObjectCreated:Put", "b", "a%2520b"), []string{"s3:b:a%20b"}, ""},
		{"never cleaned", s3Body("aws:s3", "ObjectCreated:Put", "b", "/a//../b+"), []string{"s3:b:/a//../b "}, ""},
		{"lifecycle", s3Body("aws:s3", "LifecycleExpiration:Delete", "b", "k"), []string{"s3:b:k"}, ""},
		{"delete marker", s3Body("minio:s3", "s3:ObjectRemoved:DeleteMarkerCreated", "b", "k"), []string{"s3:b:k"}, ""},
		{"a name from the future", s3Body("aws:s3", "ObjectRenamed:Move", "b", "k"), []string{"s3:b:k"}, ""},
		{"a read", s3Body("minio:s3", "s3:ObjectAccessed:Get", "b", "k"), nil, ""},
		{"tagging", s3Body("minio:s3", "s3:ObjectCreated:PutTagging", "b", "k"), []string{"s3:b:k"}, ""},
		{"Ceph", s3Body("ceph:s3", "ObjectCreated:Put", "b", "a+b"), []string{"s3:b:a+b", "s3:b:a b"}, ""},
		{"Ceph with a bare percent", s3Body("ceph:s3", "ObjectCreated:Put", "b", "100%"), []string{"s3:b:100%"}, ""},
		{"no reading that is not UTF-8", s3Body("ceph:s3", "ObjectCreated:Put", "b", "5%ab"), []string{"s3:b:5%ab"}, ""},
		{"no reading that is too long", kodoPut("b", url.QueryEscape(long)), []string{"kodo:b:" + long}, ""},
		{"versitygw", s3Body("aws:s3", "s3:ObjectCreated:Put", "b", "a+b%20"), []string{"s3:b:a+b%20", "s3:b:a b ", "s3:b:a+b "}, ""},
		{"EventBridge", `{"source":"aws.s3","detail-type":"Object Deleted","detail":{"bucket":{"name":"b"},"object":{"key":"a+b"}}}`, []string{"s3:b:a+b", "s3:b:a b"}, ""},
		{"EventBridge ACL", `{"source":"aws.s3","detail-type":"Object ACL Updated","detail":{"bucket":{"name":"b"},"object":{"key":"k"}}}`, nil, ""},
		{"Kodo", kodoPut("b", "图/a.jpg"), []string{"kodo:b:图/a.jpg"}, ""},
		{"Kodo with an object", `{"Message":{"event":"delete","bucket":"b","key":"k"}}`, []string{"kodo:b:k"}, ""},
		{"Kodo move", kodoBody(`{"event":"move","bucket":"b","key":"k","dest_bucket":"c","dest_key":"l"}`), []string{"kodo:b:k", "kodo:c:l"}, ""},
		{"Kodo copy within a bucket", kodoBody(`{"event":"copy","bucket":"b","key":"k","dest_key":"l"}`), []string{"kodo:b:k", "kodo:b:l"}, ""},
		{"Kodo predelete", kodoBody(`{"event":"predelete","bucket":"b","key":"k"}`), nil, ""},
		{"Upyun", "code=200&message=ok&url=%2F2011%2F12%2Ffd0e30047f81fa95.mp3&time=1478701618", []string{"upyun::2011/12/fd0e30047f81fa95.mp3"}, ""},
		{"plain lines are not decoded", "\uFEFF{\"key\":\" a+%41\"}\r\n\r\n{\"key\":\"b\",\n\"bucket\":\"c\"}", []string{":: a+%41", ":c:b"}, ""},
		{"plain bytes", `{"key":"\ufffd","key_hex":"ff"}`, []string{"::\xff"}, ""},
		{"a real U+FFFD", `{"key":"\uFFFD"}`, []string{"::\uFFFD"}, ""},
		{"empty probe", "", nil, ""},
		{"object probe", "{ }\n", nil, ""},
		{"test event", `{"Service":"Amazon S3","Event":"s3:TestEvent","Bucket":"b"}`, nil, ""},

		{"good lines survive a bad one", `{"key":"a"} {"kee":"b"} {"key":"c"} {"key":`, []string{"::a", "::c"}, "no known event"},
		{"cut off", `{"Records":[{`, nil, "malformed"},
		{"text", "a.jpg\n", nil, "neither JSON"},
		{"another store's records", `{"Records":[{"cos":{}}]}`, nil, "no bucket"},
		{"no key", s3Body("aws:s3", "ObjectCreated:Put", "b", ""), nil, "no key"},
		{"an envelope in an envelope", kodoBody(kodoPut("b", "k")), nil, "no known event"},
		{"an empty envelope", kodoBody(""), nil, "empty"},
		{"half a surrogate pair", `{"key":"\ud800"}`, []string{"::\uFFFD"}, "not UTF-8"},
		{"GBK", "{\"key\":\"\xd6\"}", []string{"::\uFFFD"}, "not UTF-8"},
		{"long key", `{"key":"` + strings.Repeat("k", stream.MaxKey+1) + `"}`, nil, "longer"},
		{"deep", `{"a":` + strings.Repeat("[", 1000), nil, "nested"},
		{"deep in an envelope", kodoBody(`{"a":` + strings.Repeat("[", 1000)), nil, "nested"},
		{"brackets in a key", `{"key":"\"` + strings.Repeat("[", 100) + `"}`, []string{`::"` + strings.Repeat("[", 100)}, ""},
	}
}

func TestParse(t *testing.T) {
	for _, c := range parseCases(t) {
		t.Run(c.name, func(t *testing.T) {
			n := parse([]byte(c.body))
			var got []string
			for _, change := range n.changes {
				got = append(got, change.provider+":"+change.bucket+":"+change.key)
			}
			if !slices.Equal(got, c.want) {
				t.Errorf("changes = %q, want %q", got, c.want)
			}
			if (n.fault == nil) != (c.fault == "") || n.fault != nil && !strings.Contains(n.fault.Error(), c.fault) {
				t.Errorf("fault = %v, want %q", n.fault, c.fault)
			}
		})
	}
}

// FuzzParse checks that any body gives only keys that a stream can carry, and
// that they outlive the buffer, which the listener reuses.
func FuzzParse(f *testing.F) {
	for _, c := range parseCases(f) {
		f.Add([]byte(c.body))
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		buf := slices.Clone(body)
		changes := parse(buf).changes
		clear(buf)
		if want := parse(body).changes; !slices.Equal(changes, want) {
			t.Fatalf("changes = %q after the buffer was reused, want %q", changes, want)
		}
		for _, c := range changes {
			if c.key == "" || len(c.key) > stream.MaxKey {
				t.Fatalf("a key of %d bytes", len(c.key))
			}
		}
	})
}

// FuzzKeyArrives spells a key in every way that a sender may.
func FuzzKeyArrives(f *testing.F) {
	for _, key := range []string{"d/a b+c", "%2F", "100%", "/lead", "测试(1)!*'.txt", "a\x1fb\n", "cafe\u0301", "\uFFFD"} {
		f.Add(key)
	}
	f.Fuzz(func(t *testing.T, key string) {
		if key == "" || len(key) > maxStoredKey || !utf8.ValidString(key) || strings.Contains(key, "\x00") {
			t.Skip()
		}
		bodies := []string{
			`{"key":` + quote(key) + `}`,
			s3Body("minio:s3", "s3:ObjectCreated:Put", "b", url.QueryEscape(key)),
			s3Body("aws:s3", "ObjectCreated:Put", "b", strings.ReplaceAll(url.QueryEscape(key), "%2F", "/")),
		}
		for _, spelled := range []string{key, url.QueryEscape(key), url.PathEscape(key)} {
			bodies = append(bodies, kodoPut("b", spelled), s3Body("ceph:s3", "ObjectCreated:Put", "b", spelled), "code=200&url="+url.QueryEscape("/"+spelled))
		}
		for _, body := range bodies {
			n := parse([]byte(body))
			if n.fault != nil || !slices.ContainsFunc(n.changes, func(c change) bool { return c.key == key }) {
				t.Errorf("%s gives %q, %v", body, n.changes, n.fault)
			}
		}
	})
}
