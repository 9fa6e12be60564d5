package main

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"objpipe/internal/fake/kodo"
	"objpipe/internal/fake/s3lab"
	"objpipe/internal/fake/weather"
	"objpipe/internal/store"
	"objpipe/internal/testenv"
)

const verifyAll = "lsobj s3://l@src | cmpobj --settle 0s s3://l@dst"

// page spells a listing of one-byte objects. An empty next makes it the last.
func page(next string, keys ...string) string {
	var text strings.Builder
	for _, key := range keys {
		fmt.Fprintf(&text, `<Contents><Key>%s</Key><Size>1</Size><ETag>"9dd4e461268c8034f5c8564e155c67a6"</ETag>`+
			`<LastModified>2024-05-01T08:00:00Z</LastModified></Contents>`, key)
	}
	if next != "" {
		text.WriteString("<NextContinuationToken>" + next + "</NextContinuationToken>")
	}
	return fmt.Sprintf("<ListBucketResult>%s<KeyCount>%d</KeyCount><IsTruncated>%t</IsTruncated></ListBucketResult>", &text, len(keys), next != "")
}

func listsSource(c *s3lab.Call) bool { return c.Op == s3lab.OpList && c.Bucket == "src" }

func TestFolderMarkersAreObjects(t *testing.T) {
	s := newScene(t, 0)
	s.Put("src", "d/", nil, nil)
	s.Put("src", "e/", []byte("abc"), nil)
	if r := s.run(1, verifyAll); !strings.Contains(r.Stdout, `"d/","diff":"missing"`) || !strings.Contains(r.Stdout, `"e/","diff":"missing"`) {
		t.Fatal(r)
	}
	s.run(0, copyAll+" && "+verifyAll)
	s.wantEqual()
}

func TestAnUntrustworthyListingCausesNoDeleteAndNoDifference(t *testing.T) {
	s := newScene(t, 0)
	s.Put("src", "foo/x", []byte("x"), nil)
	s.Put("src", "foo.conda", []byte("x"), nil)
	s.run(0, copyAll)
	for name, c := range map[string]struct {
		env    string
		answer func(*s3lab.Call)
	}{
		"a gateway's error page": {answer: func(c *s3lab.Call) { http.Error(c.W, "<html>Gateway Time-out</html>", http.StatusGatewayTimeout) }},
		"a refused connection":   {env: "OBJPIPE_L_ENDPOINT=http://" + testenv.FreeAddr(t)},
		"keys out of order": {answer: func(c *s3lab.Call) {
			pages := map[string]string{"": page("2", "foo/x"), "2": page("", "foo.conda")}
			fmt.Fprint(c.W, pages[c.Query.Get("continuation-token")])
		}},
	} {
		s.SetHook(func(call *s3lab.Call) bool {
			if listsSource(call) {
				c.answer(call)
			}
			return listsSource(call)
		})
		for _, stage := range []string{"cpobj --delete", "cmpobj --settle 0s"} {
			if r := s.run(3, c.env+" lsobj --attempts 2 s3://l@src | "+stage+" s3://l@dst"); strings.Contains(r.Stdout, `"diff"`) {
				t.Errorf("%s: %s", name, r)
			}
			s.wantEqual()
		}
	}
}

func TestKodosEmptyPageIsNotTheEnd(t *testing.T) {
	s, src := newScene(t, 0), testenv.Kodo(t, "src")
	src.Put("src", "a", []byte("x"))
	src.SetHook(func(op string, w http.ResponseWriter, r *http.Request) bool {
		if op != kodo.OpList {
			return false
		}
		switch r.FormValue("marker") {
		case "":
			fmt.Fprint(w, `{"marker":"more","items":[]}`)
		case "more":
			fmt.Fprintf(w, `{"items":[{"key":"a","fsize":1,"hash":%q,"putTime":1}]}`, kodo.Hash([]byte("x")))
		default:
			fmt.Fprint(w, `{"items":[]}`)
		}
		return true
	})
	testenv.Sh(t, append(s.Env("l"), src.Env("k")...), "lsobj kodo://k@src | cpobj s3://l@dst").Want(t, 0)
	s.wantBody("a", "x")
}

func TestAListedKeyThatCannotBeReadIsNotGone(t *testing.T) {
	s := newScene(t, 0)
	s.Put("src", "a", []byte("old"), nil)
	s.run(0, copyAll)
	s.Put("src", "a", []byte("new"), nil)
	var tries atomic.Int64
	s.SetHook(func(c *s3lab.Call) bool {
		if c.Bucket == "src" && c.Key == "a" {
			c.Fault = weather.Reset
			tries.Add(1)
		}
		return false
	})
	wantFailure(t, s.run(1, copyAll+" --delete --attempts 3"), "a", store.Unavailable)
	if s.wantBody("a", "old"); tries.Load() < 3 {
		t.Errorf("it was tried %d times", tries.Load())
	}
}

// Some stores keep chunk framing as part of the body, and some refuse the newer checksums.
func TestUploadsArePlain(t *testing.T) {
	s := newScene(t, 0)
	s.Put("src", "small", []byte("hello"), nil)
	s.PutParts("src", "parts", [][]byte{noise(5 << 20), noise(5)}, nil)
	s.SetHook(func(c *s3lab.Call) bool {
		sent := strings.ToLower(fmt.Sprint(c.R.Header, c.R.TransferEncoding))
		for _, word := range []string{"chunked", "streaming-", "trailer", "checksum-"} {
			if strings.Contains(sent, word) {
				t.Errorf("%s %s has %q: %s", c.R.Method, c.Key, word, sent)
			}
		}
		if c.R.Method == http.MethodPut && c.R.Header.Get("Content-Md5") == "" {
			t.Errorf("%s has no Content-MD5", c.R.URL)
		}
		return false
	})
	s.run(0, copyAll)
	s.wantEqual()
}

func TestACopyInOtherPartsIsMadeOnce(t *testing.T) {
	s := newScene(t, 0)
	original := s.PutParts("src", "k", [][]byte{noise(6 << 20), noise(5 << 20), noise(1 << 20)}, nil)
	s.run(0, copyAll+" --buffer 10MiB")
	if s.wantEqual(); s.Get("dst", "k").ETag == original.ETag {
		t.Fatal("the copy kept the source's parts")
	}
	s.wantNoTransfer(copyAll)
	s.run(0, verifyAll)
}

func TestASlowOrSilentTransferIsCutAndRepeated(t *testing.T) {
	for _, op := range []string{s3lab.OpGet, s3lab.OpPut} {
		for _, fault := range []weather.Fault{weather.Trickle, weather.Stall} {
			t.Run(op+" "+string(fault), func(t *testing.T) {
				s := newScene(t, 0)
				s.Put("src", "k", noise(1<<20), nil)
				var met atomic.Bool
				s.SetHook(func(c *s3lab.Call) bool {
					if c.Op == op && !met.Swap(true) {
						c.Fault = fault
					}
					return false
				})
				s.run(0, copyAll+" --stall-timeout 500ms")
				if s.wantEqual(); !met.Load() {
					t.Error("no request met the fault")
				}
			})
		}
	}
}

func TestADeleteEventOnlyAsksTheSource(t *testing.T) {
	s := newScene(t, 0)
	s.Put("src", "gone", []byte("x"), nil)
	s.Put("src", "live", []byte("x"), nil)
	s.run(0, copyAll)
	s.Delete("src", "gone")
	addr := testenv.FreeAddr(t)
	p := s.start("evtail --listen " + addr + " s3://l@src | cpobj --delete -v s3://l@dst")
	p.WaitListening(addr)
	for key, name := range map[string]string{"gone": "DeleteMarkerCreated", "live": "Delete"} {
		resp, err := http.Post("http://"+addr, "application/json", strings.NewReader(`{"Records":[{"eventSource":"minio:s3",`+
			`"eventName":"s3:ObjectRemoved:`+name+`","s3":{"bucket":{"name":"src"},"object":{"key":"`+key+`","versionId":"1"}}}]}`))
		if err != nil {
			t.Fatal(err)
		}
		_, _ = io.Copy(io.Discard, resp.Body)
		resp.Body.Close()
		p.WaitOutput(`"key":"` + key + `"`)
	}
	s.wantEqual()
}
