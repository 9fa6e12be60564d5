package main

import (
	"crypto/md5"
	"encoding/base64"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"objpipe/internal/fake/s3lab"
	"objpipe/internal/testenv"
)

func (p *proxy) deleteAll(status int, quiet bool, keys ...string) {
	p.t.Helper()
	body := deleteBody(quiet, keys...)
	sum := md5.Sum([]byte(body))
	p.want(status, "POST", "/dst?delete", body, "Content-Md5", base64.StdEncoding.EncodeToString(sum[:]))
}

func (p *proxy) wantTombstones(n int) {
	p.t.Helper()
	if found, err := filepath.Glob(filepath.Join(testenv.Dir(p.t), "gone/??/*")); err != nil || len(found) != n {
		p.t.Fatalf("want %d tombstones, got %q, %v", n, found, err)
	}
}

func TestADeleteStaysDeleted(t *testing.T) {
	keys := []string{"filled", "unfilled", "many-filled", "many-unfilled", "quiet", "null", "version"}
	r := newRig(t, "", keys...)
	for _, key := range []string{"filled", "many-filled", "version"} {
		r.wantContent("/dst/"+key, "old")
	}
	r.src.Counts()
	r.want(204, "DELETE", "/dst/filled", "")
	r.want(204, "DELETE", "/dst/unfilled?x-id=DeleteObject", "")
	r.want(204, "DELETE", "/dst/null?versionId=null", "")
	r.want(204, "DELETE", "/dst/version?versionId=the-only-one", "")
	r.deleteAll(200, false, "many-filled", "many-unfilled")
	r.deleteAll(200, true, "quiet")
	if n := r.src.Counts().Requests(); n != 0 {
		t.Errorf("the deletes cost %d source requests", n)
	}
	r.crash()
	for _, key := range keys {
		r.want(404, "GET", "/dst/"+key, "")
	}
	r.want(404, "PUT", "/other/copy", "", "X-Amz-Copy-Source", "/dst/unfilled")

	r.want(200, "PUT", "/dst/filled", "new")
	r.wantContent("/dst/filled", "new")
	r.dst.Delete("dst", "filled") // as a lifecycle rule would
	r.want(404, "GET", "/dst/filled", "")
}

func TestARefusedDeleteHidesNothing(t *testing.T) {
	t.Parallel()
	src, dst := testenv.Lab(t, "src"), testenv.Lab(t, "dst")
	for _, key := range []string{"kept-filled", "kept-unfilled", "loud", "quiet"} {
		src.Put("src", key, []byte("old"), nil)
	}
	p := startProxy(t, src.Endpoint, dst.Endpoint, usualPair)
	p.wantContent("/dst/kept-filled", "old")
	dst.Refuse(func(_, key string) bool { return strings.HasPrefix(key, "kept") })
	p.want(403, "DELETE", "/dst/kept-filled", "")
	p.want(403, "DELETE", "/dst/kept-unfilled", "")
	p.deleteAll(200, false, "kept-filled", "kept-unfilled", "loud")
	p.deleteAll(200, true, "kept-filled", "kept-unfilled", "quiet")
	dst.Refuse(nil)
	forger := *p
	forger.SecretKey = "wrong"
	forger.deleteAll(403, true, "kept-filled", "kept-unfilled")
	p.want(404, "DELETE", "/dst/kept-unfilled?uploadId=none", "")
	p.want(204, "DELETE", "/dst/kept-unfilled?versionId=another", "")
	p.want(412, "DELETE", "/dst/kept-unfilled", "", "If-Match", `"another"`)

	p.wantTombstones(2)
	p.wantContent("/dst/kept-filled", "old")
	p.wantContent("/dst/kept-unfilled", "old")
	p.want(404, "GET", "/dst/loud", "")
	p.want(404, "GET", "/dst/quiet", "")
}

// The proxy dies after the destination has decided, and before it has heard.
func TestACrashLeavesTheDestinationsVerdictInForce(t *testing.T) {
	for _, c := range []struct {
		name             string
		filled, accepted bool
		want             int
	}{
		{"accepted", true, true, 404},
		{"refused", true, false, 200},
		{"refused before the key arrived", false, false, 200},
	} {
		t.Run(c.name, func(t *testing.T) {
			r := newRig(t, "", "k")
			if c.filled {
				r.wantContent("/dst/k", "old")
			}
			decided := make(chan struct{})
			r.dst.SetHook(func(call *s3lab.Call) bool {
				if call.Op != s3lab.OpDelete {
					return false
				}
				if c.accepted {
					r.dst.Delete("dst", "k")
				}
				close(decided)
				<-call.R.Context().Done()
				return true
			})
			r.later("DELETE", "/dst/k", "")
			r.waitHeld(decided)
			r.crash()
			r.want(c.want, "GET", "/dst/k", "")
		})
	}
}

func TestADeleteBeatsAFillInFlight(t *testing.T) {
	for _, stage := range []string{"reading", "storing"} {
		t.Run(stage, func(t *testing.T) {
			r := newRig(t, "", "k")
			gate := holdRead(t, r.src)
			if stage == "storing" {
				gate.Release()
				gate = r.dst.Hold(completesFill)
			}
			reader := r.later("GET", "/dst/k", "")
			r.waitHeld(gate.Held)
			if stage == "reading" {
				r.want(204, "DELETE", "/dst/k", "")
				r.dst.OnChange(func(c s3lab.Change) { t.Errorf("the deleted key was written: %+v", c) })
			}
			deleter := r.later("DELETE", "/dst/k", "")
			gate.Release()
			if <-reader; (<-deleter).Status != 204 {
				t.Fatal("the delete failed")
			}
			r.want(404, "GET", "/dst/k", "")
		})
	}
}

func TestADeleteUnderAnAliasStaysDeleted(t *testing.T) {
	r := newRig(t, "", "a/filled", "a/unfilled", "lead", "many/k", "b")
	r.wantContent("/dst/a//filled", "old")
	r.want(204, "DELETE", "/dst/a//filled", "")
	r.want(204, "DELETE", "/dst/a//unfilled", "")
	r.want(204, "DELETE", "/dst//lead", "")
	r.deleteAll(200, true, "/many//k")
	r.want(204, "DELETE", "/dst/a/../b", "") // to CubeFS this is no alias
	for _, key := range []string{"a/filled", "a//filled", "a/unfilled", "lead", "/lead", "many/k"} {
		r.want(404, "GET", "/dst/"+key, "")
	}
	r.wantContent("/dst/b", "old")
}

func TestVirtualHosts(t *testing.T) {
	for _, flags := range []string{"", "--domain s3.test"} {
		t.Run("flags "+flags, func(t *testing.T) {
			t.Parallel()
			src, dst := testenv.Lab(t, "src"), testenv.Lab(t, "dst", "other")
			dst.Authorize()
			front := dst.Endpoint
			front.URL = testenv.Serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if bucket, hosted := strings.CutSuffix(r.Host, ".s3.test:9000"); hosted {
					r.URL.Path = "/" + bucket + r.URL.Path
				}
				dst.ServeHTTP(w, r)
			}))
			for _, key := range []string{"a", "b", "c", "dst/c"} {
				src.Put("src", key, []byte("old"), nil)
			}
			p := startProxy(t, src.Endpoint, front, flags+" "+usualPair)
			for _, step := range []struct {
				method, host, path string
				want               int
			}{
				{"GET", "dst.s3.test:9000", "/a", 200},
				{"DELETE", "dst.s3.test:9000", "/b", 204},
				{"GET", "s3.test:9000", "/dst/b", 404},
				// Neither of these is about key c of dst.
				{"DELETE", "other.s3.test:9000", "/dst/c", 204},
				{"DELETE", "dst.s3.test:9000", "/dst/c", 204},
				{"GET", "s3.test:9000", "/dst/c", 200},
				{"GET", "dst.s3.test:9000", "/dst/c", 404},
			} {
				if status, body := p.anonymous(step.method, step.host, step.path); status != step.want {
					t.Fatalf("%+v: got %d %s", step, status, body)
				}
			}
		})
	}
}

func TestAnUnreadableResultIsNoSuccess(t *testing.T) {
	r := newRig(t, "", "k")
	r.dst.SetHook(func(c *s3lab.Call) bool {
		if c.Op == s3lab.OpDeleteMany {
			fmt.Fprint(c.W, "<DeleteResult><Error><Key>what?</Key></Error></DeleteResult>")
		}
		return c.Op == s3lab.OpDeleteMany
	})
	r.deleteAll(502, true, "k")
	r.wantContent("/dst/k", "old")
}

func TestLostTombstonesStopFillsAndDeletes(t *testing.T) {
	r := newRig(t, "", "deleted", "hit")
	r.wantContent("/dst/hit", "old")
	r.want(204, "DELETE", "/dst/deleted", "")
	if err := os.RemoveAll(filepath.Join(testenv.Dir(t), "gone")); err != nil {
		t.Fatal(err)
	}
	r.want(503, "GET", "/dst/deleted", "")
	r.want(503, "DELETE", "/dst/hit", "")
	r.wantContent("/dst/hit", "old")
}

func TestProxiesAndCopiesShareTombstonesInABucket(t *testing.T) {
	t.Parallel()
	src, dst := testenv.Lab(t, "src"), testenv.CubeFS(t, "dst", "gone")
	src.Put("src", "deleted", []byte("old"), nil)
	src.Put("src", "live", []byte("old"), nil)
	one := startProxy(t, src.Endpoint, dst.Endpoint, "--tombstones s3://new@gone "+usualPair)
	two := startProxy(t, src.Endpoint, dst.Endpoint, "--tombstones s3://new@gone s3://old@src s3://again@dst", dst.Env("again")...)
	one.want(204, "DELETE", "/dst/deleted", "")
	two.want(404, "GET", "/dst/deleted", "")
	testenv.Sh(t, append(src.Env("old"), dst.Env("new")...), "lsobj s3://old@src | cpobj --tombstones s3://new@gone s3://new@dst").Want(t, 0)
	if keys := dst.Keys("dst"); len(keys) != 1 || keys[0] != "live" {
		t.Errorf("the destination has %q", keys)
	}
}
