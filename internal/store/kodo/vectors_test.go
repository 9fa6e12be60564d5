package kodo

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	fake "objpipe/internal/fake/kodo"
	"objpipe/internal/store"
)

func pattern(n int) []byte {
	unit := "A" + strings.Repeat("b", 4093) + "\r\n"
	return bytes.Repeat([]byte(unit), n/len(unit)+1)[:n]
}

// The provider and the fake must each meet the vectors, most of them Qiniu's own.
func TestHashVectors(t *testing.T) {
	const mib = 1 << 20
	for _, v := range []struct {
		data  []byte
		parts []int64
		want  string
	}{
		{nil, nil, "Fto5o-5ea0sNMlW_75VgGJCv2AcJ"},
		{[]byte("etag"), nil, "FpLiADEaVoALPkdb8tJEJyRTXoe_"},
		{pattern(4 * mib), nil, "FicHOveBNs5Kn9d74M3b9tI4D-8r"},
		{pattern(4*mib + 1), nil, "lmT19sLwEuU8M3gGzj3IFNUGHniT"},
		{pattern(9 * mib), nil, "ljgVjMtyMsOgIySv79U8Qz4TrUO4"},
		{[]byte("helloworld"), []int64{5, 5}, "ns56DcSIfBFUENXjdhsJTIvl3Rcu"},
		{pattern(8*mib + mib/2), []int64{mib / 2, 8 * mib}, "nt82yvMNHlNgZ4H8_A_4de84mr2f"},
	} {
		if got := fake.Hash(v.data, v.parts...); got != v.want || hashKind(v.want, int64(len(v.data))) == opaqueHash {
			t.Errorf("the fake gives %s for %s, or that is taken for opaque", got, v.want)
		}
		for _, step := range []int{4093, 16 * mib} {
			var h store.Hash = newBlockHasher()
			if v.parts != nil {
				h = newPartHasher(v.parts)
			}
			for piece := range slices.Chunk(v.data, step) {
				_, _ = h.Write(piece)
			}
			if got := h.Checksum(); got != v.want {
				t.Errorf("in steps of %d: got %s, want %s", step, got, v.want)
			}
			if _, _ = h.Write([]byte{0}); h.Checksum() == v.want {
				t.Errorf("one more byte leaves %s as it is", v.want)
			}
		}
	}
}

func TestSignatureVectors(t *testing.T) {
	keys, server := Credentials{"ak", "sk"}, fake.New("ak", "sk")
	for target, want := range map[string]string{
		"http://rs.test/stat/Yjpr": "Qiniu ak:esPVWnDdFYHlvn3jPRPVzZMg89Q=",
		"http://rs.test/cb":        "QBox ak:0DMJNFTMPq6LLxP-9YwBeUc3MII=",
	} {
		r := httptest.NewRequest(http.MethodPost, target, nil)
		r.Header.Set("Content-Type", "application/x-www-form-urlencoded")
		r.Header.Set("Authorization", want)
		_, err := VerifyCallback(r, nil, keys)
		if got := server.Authorization(strings.Fields(want)[0], r, nil); got != want || err != nil {
			t.Errorf("%s: the fake gives %s, the provider %v", want, got, err)
		}
	}

	const signed = "http://io.test/a%20b%3F?e=1700000000&token=ak:7mQD-e8JKOzmaKfY3U-arn2yY54="
	s := &Store{api: &api{signer: keys.signer()}, downloadURL: "http://io.test"}
	if got := s.signedURL("a b?", time.Unix(1700000000, 0)); got != signed {
		t.Errorf("got %s", got)
	}
	if got := builtMarker("a/b"); got != "eyJjIjowLCJrIjoiYS9iIn0=" {
		t.Errorf("got marker %s", got)
	}
}

// A marker must never start beyond its key, and a URL must be sent as it was signed.
func FuzzKeysOnTheWire(f *testing.F) {
	for _, key := range []string{"", "..", "/a//b+c d%2F?#", "商\xe5\xae", "\ufffd\xff", "\x00\"\\<\u2028"} {
		f.Add(key)
	}
	f.Fuzz(func(t *testing.T, key string) {
		var marker struct{ K string }
		raw, _ := base64.URLEncoding.DecodeString(builtMarker(key))
		if err := json.Unmarshal(raw, &marker); err != nil || !strings.HasPrefix(key, marker.K) || utf8.ValidString(key) && marker.K != key {
			t.Errorf("the marker is %s: %v", raw, err)
		}
		path := "/" + escapeKey(key)
		if u, err := url.Parse("http://io.test" + path); err != nil || u.RequestURI() != path || u.Path != "/"+key {
			t.Errorf("%s is read as %v, %v", path, u, err)
		}
	})
}
