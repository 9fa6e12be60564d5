package main

import (
	"bytes"
	"compress/gzip"
	"context"
	"net/http"
	"strings"
	"sync"
	"testing"

	"objpipe/internal/fake/s3lab"
	"objpipe/internal/fake/weather"
	"objpipe/internal/testenv"
)

func TestAMissIsFilledAndAHitCostsOneRequest(t *testing.T) {
	r := newRig(t, "", "k", "ranged", "headed", "unchanged")
	r.wantContent("/dst/k", "old")
	if got := r.want(206, "GET", "/dst/ranged", "", "Range", "bytes=1-1").Body; string(got) != "l" {
		t.Errorf("the range is %q", got)
	}
	etag := r.want(200, "HEAD", "/dst/headed", "").Header.Get("ETag")
	r.want(304, "GET", "/dst/unchanged", "", "If-None-Match", etag)

	r.src.Counts()
	r.dst.Counts()
	r.wantContent("/dst/k", "old")
	r.want(404, "GET", "/other/k", "")
	r.want(404, "GET", "/nowhere/k", "")
	if src, dst := r.src.Counts().Requests(), r.dst.Counts().Requests(); src != 0 || dst != 3 {
		t.Errorf("a hit and two unmapped misses cost %d source and %d destination requests", src, dst)
	}
}

func TestAwkwardKeysAndGzipArriveUnchanged(t *testing.T) {
	t.Parallel()
	src, dst := testenv.Lab(t, "src"), testenv.Lab(t, "dst")
	keys := []string{"a/b", "a//b", "a/./b", "a/../b", "/abc", "abc", "d/", "a 1", "a+1", "a%2F?#", "测试(1)!*'.txt", "a\x1fb", "caf\u00e9", "cafe\u0301"}
	for _, key := range keys {
		src.Put("src", key, []byte(key), nil)
	}
	var packed bytes.Buffer
	zip := gzip.NewWriter(&packed)
	if _, err := zip.Write([]byte("{}")); err != nil || zip.Close() != nil {
		t.Fatal("cannot compress")
	}
	src.Put("src", "a.json", packed.Bytes(), http.Header{"Content-Encoding": {"gzip"}})

	p := startProxy(t, src.Endpoint, dst.Endpoint, usualPair)
	for _, key := range keys {
		p.wantContent(testenv.Path("dst", key), key)
	}
	if got := p.want(200, "GET", "/dst/a.json", ""); !bytes.Equal(got.Body, packed.Bytes()) || got.Header.Get("Content-Encoding") != "gzip" {
		t.Errorf("got %q with %v", got.Body, got.Header)
	}
	p.want(204, "DELETE", "/dst/a//b", "")
	p.want(404, "GET", "/dst/a//b", "")
	p.wantContent("/dst/a/b", "a/b")
}

func TestAThousandMissesShareOneRead(t *testing.T) {
	r := newRig(t, "", "k")
	gate := holdRead(t, r.src)
	r.dst.Counts()
	var replies []<-chan testenv.Reply
	for range 1000 {
		replies = append(replies, r.later("GET", "/dst/k", ""))
	}
	r.waitHeld(gate.Held)
	r.WaitFor("every caller to miss", func() bool { return r.dst.PeekCounts()[s3lab.OpGet] >= 1000 })
	gate.Release()
	for _, reply := range replies {
		if got := <-reply; got.Status != 200 || string(got.Body) != "old" {
			t.Fatalf("got %d %s", got.Status, got.Body)
		}
	}
	if reads, writes := r.src.Counts()[s3lab.OpGet], r.dst.Counts()[s3lab.OpMultipart]; reads != 1 || writes != 3 {
		t.Errorf("%d reads of the source, and %d requests where one upload takes 3", reads, writes)
	}
}

func TestAFillOutlivesItsCallers(t *testing.T) {
	r := newRig(t, "--fill-wait 300ms", "k")
	gate := holdRead(t, r.src)
	ctx, leave := context.WithCancel(t.Context())
	req, _ := http.NewRequestWithContext(ctx, http.MethodGet, r.URL+"/dst/k", nil)
	var caller sync.WaitGroup
	caller.Go(func() {
		if resp, err := new(http.Transport).RoundTrip(req); err == nil {
			resp.Body.Close()
		}
	})
	r.waitHeld(gate.Held)
	leave()
	caller.Wait()
	if reply := r.want(503, "GET", "/dst/k", ""); reply.Header.Get("Retry-After") == "" {
		t.Error("no Retry-After")
	}
	gate.Release()
	r.WaitFor("the fill", func() bool { return r.dst.Get("dst", "k") != nil })
}

func TestTrueMissesAreRememberedBriefly(t *testing.T) {
	t.Run("remembered", func(t *testing.T) {
		r := newRig(t, "--miss-ttl 1h")
		r.want(404, "GET", "/dst/k", "")
		r.src.Counts()
		if reply := r.want(404, "GET", "/dst/k", ""); !bytes.Contains(reply.Body, []byte("NoSuchKey")) {
			t.Errorf("got %s", reply.Body)
		}
		if n := r.src.Counts().Requests(); n != 0 {
			t.Errorf("the second miss cost %d source requests", n)
		}
		r.want(200, "PUT", "/dst/k", "new")
		r.wantContent("/dst/k", "new")
	})
	t.Run("forgotten", func(t *testing.T) {
		r := newRig(t, "--miss-ttl 50ms")
		r.want(404, "GET", "/dst/k", "")
		r.src.Put("src", "k", []byte("late"), nil)
		r.WaitFor("the late key", func() bool { return r.Do(t, "GET", "/dst/k", nil, nil).Status == 200 })
	})
}

func TestFillsAreLimited(t *testing.T) {
	t.Run("in number", func(t *testing.T) {
		r := newRig(t, "-j 1 --fill-wait 300ms", "slow", "next")
		r.dst.Put("dst", "hit", []byte("new"), nil)
		gate := holdRead(t, r.src)
		r.later("GET", "/dst/slow", "")
		r.waitHeld(gate.Held)
		r.src.Counts()
		r.want(503, "GET", "/dst/next", "")
		r.wantContent("/dst/hit", "new")
		if n := r.src.Counts().Requests(); n != 0 {
			t.Errorf("a second fill made %d requests", n)
		}
	})
	t.Run("in rate", func(t *testing.T) {
		r := newRig(t, "--fill-rate 1 --fill-wait 500ms")
		key := "/dst/k"
		r.WaitFor("SlowDown", func() bool {
			key += "k"
			return bytes.Contains(r.Do(t, "GET", key, nil, nil).Body, []byte("SlowDown"))
		})
	})
}

func TestASourceThatIsDownGives503(t *testing.T) {
	t.Parallel()
	src, dst := testenv.Lab(t, "src"), testenv.CubeFS(t, "dst")
	src.Put("src", "k", []byte("old"), nil)
	src.Put("src", "doomed", []byte("old"), nil)
	dst.Put("dst", "hit", []byte("new"), nil)
	down := weather.Conditions{FaultRate: 1, Faults: []weather.Fault{weather.Reset}}
	src.SetWeather(down)
	p := startProxy(t, src.Endpoint, dst.Endpoint, usualPair)
	p.want(204, "DELETE", "/dst/doomed", "")
	for _, key := range []string{"/dst/k", "/dst/none"} { // down at the start, and again later
		p.want(503, "GET", key, "")
		p.want(503, "HEAD", key, "")
		p.want(404, "GET", "/dst/doomed", "")
		p.wantContent("/dst/hit", "new")
		src.SetWeather(weather.Conditions{})
		p.wantContent("/dst/k", "old")
		src.SetWeather(down)
	}
	src.SetWeather(weather.Conditions{})
	src.RemoveBucket("src")
	p.want(503, "GET", "/dst/none", "")
}

func TestARefusedCallerLearnsNothing(t *testing.T) {
	r := newRig(t, "", "absent", "k")
	r.dst.Put("dst", "present", []byte("new"), nil)
	r.src.Put("src", "unfit", []byte("old"), http.Header{"Content-Encoding": {"gzip"}})

	forger := *r.proxy
	forger.SecretKey = "wrong"
	forger.want(403, "GET", "/dst/k", "")
	if n := r.src.Counts().Requests(); n != 0 {
		t.Errorf("a bad signature cost %d source requests", n)
	}
	for _, key := range []string{"absent", "present", "unfit", "none"} {
		if status, body := r.anonymous("GET", "", "/dst/"+key); status != 403 || !strings.Contains(body, "AccessDenied") {
			t.Errorf("%s: got %d %s", key, status, body)
		}
	}
	r.src.SetWeather(weather.Conditions{FaultRate: 1, Faults: []weather.Fault{weather.Broken}})
	_, absent := r.anonymous("GET", "", "/dst/k")
	if _, present := r.anonymous("GET", "", "/dst/present"); present != absent {
		t.Errorf("with the source down, a present key gives %s and an absent one %s", present, absent)
	}
}

func TestA403ForAMissingKeyFills(t *testing.T) {
	r := newRig(t, "", "k")
	r.dst.SetHook(func(c *s3lab.Call) bool { // anyone may read, and nobody may list
		obj := r.dst.Get("dst", c.Key)
		if c.R.Header.Get("Authorization") != "" || obj == nil {
			return false
		}
		c.Send(200, obj.Bytes())
		return true
	})
	if status, body := r.anonymous("GET", "", "/dst/k"); status != 200 || body != "old" {
		t.Errorf("got %d %s", status, body)
	}
}

func TestWhatTheDestinationCannotHoldIsAnError(t *testing.T) {
	r := newRig(t, "", "a//b", "a/b")
	r.src.Put("src", "packed", []byte("old"), http.Header{"Content-Encoding": {"gzip"}})
	for _, target := range []string{"/dst/packed", "/dst/packed", "/dst/a//b"} {
		if reply := r.want(502, "GET", target, ""); !bytes.Contains(reply.Body, []byte("unsupported")) {
			t.Errorf("%s: got %s", target, reply.Body)
		}
	}
	r.want(404, "GET", "/dst/no//such", "")
	if out := r.stop().Stdout; strings.Count(out, `"class":"unsupported"`) != 2 || len(r.dst.Keys("dst")) != 0 {
		t.Errorf("the destination has %q after %s", r.dst.Keys("dst"), out)
	}
}

func TestOnlyTheCurrentVersionIsFilled(t *testing.T) {
	r := newRig(t, "", "k")
	r.want(404, "GET", "/dst/k?versionId=v1", "")
	if n := r.src.Counts().Requests(); n != 0 {
		t.Errorf("a request for a version cost %d source requests", n)
	}
	r.wantContent("/dst/k?versionId=null", "old")
}

func TestMappingsSelectAndRename(t *testing.T) {
	t.Parallel()
	src, dst := testenv.Lab(t, "one", "two"), testenv.Lab(t, "dst", "more")
	for _, name := range []string{"one/my img/a", "one/secret", "two/my img/a", "two/my img/b", "two/x"} {
		bucket, key, _ := strings.Cut(name, "/")
		src.Put(bucket, key, []byte(name), nil)
	}
	testenv.Sh(t, nil, `printf '\357\273\277# buckets\r\n\r\ns3://old@one/my\\ img/ s3://new@dst/in\r\n s3://old@two/my\\ img/\ts3://new@dst/in/ # second' >pairs`).Want(t, 0)
	p := startProxy(t, src.Endpoint, dst.Endpoint, "--mappings pairs s3://old@two s3://new@more")
	p.wantContent("/dst/in/my%20img/a", "one/my img/a")
	p.wantContent("/dst/in/my%20img/b", "two/my img/b")
	p.wantContent("/more/x", "two/x")
	p.want(404, "GET", "/dst/in/secret", "")
	p.want(404, "GET", "/dst/my%20img/a", "")
	if out := p.stop().Stdout; !strings.Contains(out, `{"key":"my img/b","result":"copied","source":"s3://old@two/my img/"}`) {
		t.Errorf("the lines do not name their sources: %s", out)
	}

	p = startProxy(t, src.Endpoint, dst.Endpoint, "--strip-prefix 'my img/' s3://old@two s3://new@dst")
	p.wantContent("/dst/b", "two/my img/b")
}
