package fs

import (
	"os"
	"reflect"
	"strings"
	"testing"

	"objpipe/internal/store"
)

func TestRecordVersion1(t *testing.T) {
	text, err := os.ReadFile("testdata/record-v1.txt")
	if err != nil {
		t.Fatal(err)
	}
	rec, err := decodeRecord(string(text))
	if err != nil {
		t.Fatal(err)
	}
	if rec.size != 5 || rec.attrs.Meta["owner"] != "shop\n17\xff" || rec.attrs.Headers[store.ContentType] != "text/plain" || string(rec.encode()) != string(text) {
		t.Errorf("read %+v", rec)
	}
	if _, err := decodeRecord("2" + strings.TrimPrefix(string(text), "1")); err == nil {
		t.Error("a later version was read")
	}
}

func FuzzRecord(f *testing.F) {
	f.Add("a b", "\"\n\xff\uFFFD`")
	f.Add("", "1 0 0 0 -\nmeta \"a")
	f.Fuzz(func(t *testing.T, name, value string) {
		if rec, err := decodeRecord(value); (rec == nil) == (err == nil) {
			t.Errorf("%q gave %v, %v", value, rec, err)
		}
		want := &record{modTime: -1, attrs: store.Attrs{Meta: map[string]string{name: value}, Tags: map[string]string{value: name}}}
		want.attrs.Headers[store.Expires] = value
		if got, err := decodeRecord(string(want.encode())); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%+v came back as %+v, %v", want, got, err)
		}
	})
}
