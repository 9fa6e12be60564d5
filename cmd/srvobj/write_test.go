package main

import (
	"bytes"
	"encoding/xml"
	"fmt"
	"io"
	"mime/multipart"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"objpipe/internal/fake/s3lab"
	"objpipe/internal/testenv"
)

// A write is one way of storing "new" under dst/d/k. It returns the request
// that takes effect.
type write func(r *rig) (method, target, body string, header []string)

var writes = map[string]write{
	"put":          func(*rig) (string, string, string, []string) { return "PUT", "/dst/d/k", "new", nil },
	"put of alias": func(*rig) (string, string, string, []string) { return "PUT", "/dst//d//k", "new", nil },
	"copy": func(r *rig) (string, string, string, []string) {
		r.dst.Put("other", "new", []byte("new"), nil)
		return "PUT", "/dst/d/k", "", []string{"X-Amz-Copy-Source", "/other/new"}
	},
	"form": func(*rig) (string, string, string, []string) {
		body, contentType := form("d/${filename}", "k", "new")
		return "POST", "/dst", body, []string{"Content-Type", contentType}
	},
	"multipart": func(r *rig) (string, string, string, []string) {
		target := r.beginUpload("/dst/d/k")
		etag := r.want(200, "PUT", target+"&partNumber=1", "new").Header.Get("ETag")
		return "POST", target, completion(etag), nil
	},
}

func (p *proxy) beginUpload(path string) (target string) {
	var begun struct{ UploadId string }
	if err := xml.Unmarshal(p.want(200, "POST", path+"?uploads", "").Body, &begun); err != nil {
		p.t.Fatal(err)
	}
	return path + "?uploadId=" + begun.UploadId
}

func completion(etag string) string {
	return "<CompleteMultipartUpload><Part><PartNumber>1</PartNumber><ETag>" + etag + "</ETag></Part></CompleteMultipartUpload>"
}

func form(key, filename, content string) (body, contentType string) {
	var text bytes.Buffer
	w := multipart.NewWriter(&text)
	_ = w.WriteField("key", key) // a Buffer takes everything
	file, _ := w.CreateFormFile("file", filename)
	_, _ = io.WriteString(file, content)
	_ = w.Close()
	return text.String(), w.FormDataContentType()
}

// serveForm stands in for the form uploads that the fake lacks.
func (r *rig) serveForm(c *s3lab.Call) bool {
	file, header, err := c.R.FormFile("file")
	if err != nil {
		return false
	}
	content, _ := io.ReadAll(file)
	r.dst.Put(c.Bucket, strings.ReplaceAll(c.R.FormValue("key"), "${filename}", header.Filename), content, nil)
	return true
}

// completesFill picks the request that makes a fill visible on CubeFS.
func completesFill(c *s3lab.Call) bool {
	return c.R.Method == http.MethodPost && c.Query.Has("uploadId") && c.R.UserAgent() == "objpipe"
}

func TestAFillThatHasReadTheSourceYieldsToAWrite(t *testing.T) {
	for name, prepare := range writes {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, "", "d/k")
			r.dst.SetHook(r.serveForm)
			method, target, body, header := prepare(r)
			gate := holdRead(t, r.src)
			reader := r.later("GET", "/dst/d/k", "")
			r.waitHeld(gate.Held)
			r.want(200, method, target, body, header...)
			gate.Release()
			if got := <-reader; string(got.Body) != "new" {
				t.Errorf("the reader got %d %s", got.Status, got.Body)
			}
			r.wantContent("/dst/d/k", "new")
		})
	}
}

// The fill has seen the key absent and its last request is on the way. A write that went
// ahead now would be buried.
func TestAWriteWaitsForAFillThatIsStoring(t *testing.T) {
	for name, prepare := range writes {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, "", "d/k")
			method, target, body, header := prepare(r)
			held, release := make(chan struct{}), make(chan struct{})
			r.dst.SetHook(func(c *s3lab.Call) bool {
				if completesFill(c) {
					close(held)
					<-release
				}
				return r.serveForm(c)
			})
			reader := r.later("GET", "/dst/d/k", "")
			r.waitHeld(held)
			writer := r.later(method, target, body, header...)
			time.Sleep(200 * time.Millisecond) // time for the write to jump the queue, if it can
			close(release)
			if read, written := <-reader, <-writer; read.Status != 200 || written.Status != 200 {
				t.Fatalf("read %d, wrote %d %s", read.Status, written.Status, written.Body)
			}
			r.wantContent("/dst/d/k", "new")
		})
	}
}

func TestAFillInPartsYieldsToAWrite(t *testing.T) {
	r := newRig(t, "")
	r.src.PutParts("src", "big", [][]byte{make([]byte, 5<<20), []byte("tail")}, nil)
	gate := r.dst.Hold(func(c *s3lab.Call) bool { return c.Query.Has("partNumber") })
	defer gate.Release()
	reader := r.later("GET", "/dst/big", "")
	r.waitHeld(gate.Held)
	r.want(200, "PUT", "/dst/big", "new")
	gate.Release()
	if got := <-reader; string(got.Body) != "new" || r.dst.OpenUploads() != 0 {
		t.Errorf("got %d and %d bytes, with %d uploads left open", got.Status, len(got.Body), r.dst.OpenUploads())
	}
}

// The source loses the key just after the fill, which then wants its copy back.
func TestAFillDoesNotTakeBackAWrite(t *testing.T) {
	r := newRig(t, "", "k")
	var looks atomic.Int32
	r.dst.OnChange(func(s3lab.Change) { r.src.Delete("src", "k") })
	held, release := make(chan struct{}), make(chan struct{})
	r.src.SetHook(func(c *s3lab.Call) bool {
		// The second look after the copy follows the last look at the destination.
		if c.Op == s3lab.OpHead && r.dst.Get("dst", "k") != nil && looks.Add(1) == 2 {
			close(held)
			<-release
		}
		return false
	})
	reader := r.later("GET", "/dst/k", "")
	r.waitHeld(held)
	r.want(200, "PUT", "/dst/k", "new")
	close(release)
	<-reader
	r.wantContent("/dst/k", "new")
}

func TestRequestsAboutAKeyThatHasNotArrived(t *testing.T) {
	t.Parallel()
	src, dst := testenv.Lab(t, "src"), testenv.Lab(t, "dst", "other")
	for _, key := range []string{"a b+c", "self", "tagged", "read-tags", "untagged", "taken", "matched", "denied"} {
		src.Put("src", key, []byte("old"), headerOf([]string{"X-Amz-Tagging", "t=1"}))
	}
	p := startProxy(t, src.Endpoint, dst.Endpoint, usualPair)

	p.want(200, "PUT", "/other/copy", "", "X-Amz-Copy-Source", "dst/a%20b%2Bc")
	p.wantContent("/other/copy", "old")
	p.want(404, "PUT", "/other/copy", "", "X-Amz-Copy-Source", "/dst/none")
	p.want(200, "PUT", "/dst/self", "", "X-Amz-Copy-Source", "/dst/self", "X-Amz-Metadata-Directive", "REPLACE", "X-Amz-Meta-N", "1")
	if got := dst.Get("dst", "self"); string(got.Bytes()) != "old" || got.Header.Get("X-Amz-Meta-N") != "1" {
		t.Errorf("after a copy onto itself: %q with %v", got.Bytes(), got.Header)
	}

	p.want(200, "PUT", "/dst/tagged?tagging", "<Tagging><TagSet><Tag><Key>t</Key><Value>2</Value></Tag></TagSet></Tagging>")
	p.want(204, "DELETE", "/dst/untagged?tagging", "")
	p.want(200, "GET", "/dst/read-tags?tagging", "")
	got := fmt.Sprint(dst.Get("dst", "tagged").Tags, dst.Get("dst", "untagged").Tags, dst.Get("dst", "read-tags").Tags)
	if want := "map[t:2] map[] map[t:1]"; got != want {
		t.Errorf("the tags are %s, want %s", got, want)
	}

	p.want(412, "PUT", "/dst/taken", "new", "If-None-Match", "*")
	p.wantContent("/dst/taken", "old")
	p.want(200, "PUT", "/dst/free", "new", "If-None-Match", "*")
	p.want(200, "PUT", "/dst/matched", "new", "If-Match", `"`+src.Get("src", "matched").ETag+`"`)
	p.wantContent("/dst/matched", "new")

	src.Counts()
	p.SecretKey = "wrong"
	p.want(403, "PUT", "/other/copy", "", "X-Amz-Copy-Source", "/dst/denied")
	p.want(403, "PUT", "/dst/denied?tagging", "<Tagging/>")
	if n := src.Counts().Requests(); n != 0 {
		t.Errorf("bad signatures cost %d source requests", n)
	}
}

func TestBodiesThatCannotBeUnderstoodAreNotPassedOn(t *testing.T) {
	r := newRig(t, "")
	r.dst.Counts()
	keyless, contentType := form("", "k", "new")
	r.want(400, "POST", "/dst", keyless, "Content-Type", contentType)
	r.want(400, "POST", "/dst?delete", "<Delete><Object><Key>k")
	r.want(400, "POST", "/dst?delete", deleteBody(true, strings.Split(strings.Repeat("k", 1001), "")...))
	if n := r.dst.Counts().Requests(); n != 0 {
		t.Errorf("%d requests reached the destination", n)
	}
}
