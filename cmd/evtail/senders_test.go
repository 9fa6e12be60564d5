package main

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	"objpipe/internal/fake/kodo"
	"objpipe/internal/testenv"
)

func drainSender(t *testing.T, src *testenv.FakeKodo) {
	t.Helper()
	if err := src.Drain(t.Context()); err != nil {
		t.Fatal(err)
	}
}

func TestSubscribe(t *testing.T) {
	src := testenv.Kodo(t, "photos", "docs")
	env := slices.Concat(src.Env("old"), tokenEnv)
	l := listen(t, env, `evtail --listen $ADDR kodo://old@photos/in/`)
	testenv.Sh(t, env, `evtail subscribe --url http://127.0.0.1:1/ kodo://old@photos`).Want(t, 0)
	r := testenv.Sh(t, env, `evtail subscribe kodo://old@photos/in/ kodo://old@docs --url `+l.url).Want(t, 0)
	if len(src.Rules("photos")) != 1 || strings.Contains(r.Stderr, "t0ken") {
		t.Errorf("rules = %+v after %s", src.Rules("photos"), r)
	}

	src.SetModes(kodo.Modes{Delivery: kodo.Delivery{QBox: true, ObjectMessage: true}})
	src.Put("docs", "elsewhere", nil)
	src.Move("docs", "elsewhere", "photos", "in/moved")
	drainSender(t, src)
	for _, outcome := range []string{"is removed", "was not there"} {
		wantText(t, testenv.Sh(t, env, `evtail unsubscribe kodo://old@photos`).Want(t, 0).Stderr, outcome)
	}
	src.Put("photos", "in/unheard", nil)
	drainSender(t, src)
	_, keys := keysOf(t, stop(t, l.Process).Stdout)
	wantKeys(t, slices.Compact(keys), "in/moved")
}

func TestKodoSignature(t *testing.T) {
	src := testenv.Kodo(t, "photos")
	l := listen(t, slices.Concat(src.Env("old"), tokenEnv), `evtail --listen $ADDR kodo://old@photos`)
	src.AddRule("photos", kodo.Rule{Name: "r", CallbackURLs: []string{l.url + "/cb"}, AccessKey: src.AccessKey})
	for key, qbox := range map[string]bool{"body signed": false, "body not signed": true} {
		src.SetModes(kodo.Modes{Delivery: kodo.Delivery{QBox: qbox, Once: true}})
		src.Put("photos", key, nil)
		drainSender(t, src)
	}
	r := stop(t, l.Process)
	_, keys := keysOf(t, r.Stdout)
	wantKeys(t, keys, "body signed")
	wantText(t, r.Stderr, "does not cover the body")
}

func TestUpyunSignature(t *testing.T) {
	src := testenv.Upyun(t, "photos")
	l := listen(t, slices.Concat(src.Env("old"), tokenEnv), `evtail --listen $ADDR upyun://old@photos`)
	for key, want := range map[string]int{"图片/a b.jpg": 200, "redated": 503} {
		req, err := src.Callback(l.url+"/to/photos", key)
		if err != nil {
			t.Fatal(err)
		}
		if want != http.StatusOK {
			req.Header.Set("Date", "Wed, 09 Nov 2016 14:26:58 GMT")
		}
		if status, text := send(http.DefaultClient, req); status != want {
			t.Errorf("%s: %d %s", key, status, text)
		}
	}
	_, keys := keysOf(t, stop(t, l.Process).Stdout)
	wantKeys(t, keys, "图片/a b.jpg")
}
