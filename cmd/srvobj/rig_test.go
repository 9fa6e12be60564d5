package main

import (
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"syscall"
	"testing"

	"objpipe/internal/fake/s3lab"
	"objpipe/internal/testenv"
)

const usualPair = "s3://old@src s3://new@dst"

// A proxy is a running srvobj. Its Endpoint signs with the destination's keys.
type proxy struct {
	*testenv.Process
	testenv.Endpoint
	t    *testing.T
	addr string
}

// startProxy runs srvobj with more of a shell line behind its usual flags.
func startProxy(t *testing.T, src, dst testenv.Endpoint, rest string, env ...string) *proxy {
	t.Helper()
	addr := testenv.FreeAddr(t)
	env = slices.Concat(src.Env("old"), dst.Env("new"), env)
	process := testenv.Start(t, env, fmt.Sprintf("exec srvobj --listen %s --tombstones gone %s", addr, rest))
	t.Cleanup(func() {
		// A server lives through both, so nothing else would show them.
		if logged := process.Stderr(); strings.Contains(logged, "DATA RACE") || strings.Contains(logged, "panic") {
			t.Error(logged)
		}
	})
	process.WaitListening(addr)
	dst.URL = "http://" + addr
	return &proxy{process, dst, t, addr}
}

// A rig is a proxy between two fakes. The destination is CubeFS, which has no
// conditional writes and takes some keys for others.
type rig struct {
	*proxy
	src, dst *testenv.Fake
}

// newRig gives the source each key, with "old" as its content.
func newRig(t *testing.T, flags string, keys ...string) *rig {
	t.Helper()
	t.Parallel()
	r := &rig{src: testenv.Lab(t, "src"), dst: testenv.CubeFS(t, "dst", "other")}
	for _, key := range keys {
		r.src.Put("src", key, []byte("old"), nil)
	}
	r.proxy = startProxy(t, r.src.Endpoint, r.dst.Endpoint, flags+" "+usualPair)
	r.src.Counts()
	return r
}

// crash is kill -9 and a new start.
func (r *rig) crash() {
	r.Kill()
	r.proxy = startProxy(r.t, r.src.Endpoint, r.dst.Endpoint, usualPair)
}

// want sends a signed request, with header names and values in turn, and checks its status.
func (p *proxy) want(status int, method, target, body string, header ...string) testenv.Reply {
	p.t.Helper()
	reply := p.Do(p.t, method, target, headerOf(header), []byte(body))
	if reply.Status != status {
		p.t.Fatalf("%s %s: got %d %.300s, want %d\n%s", method, target, reply.Status, reply.Body, status, p.Stderr())
	}
	return reply
}

func headerOf(pairs []string) http.Header {
	header := http.Header{}
	for pair := range slices.Chunk(pairs, 2) {
		header.Add(pair[0], pair[1])
	}
	return header
}

func (p *proxy) wantContent(target, content string) {
	p.t.Helper()
	if got := p.want(200, "GET", target, "").Body; string(got) != content {
		p.t.Fatalf("GET %s: got %.100q, want %.100q", target, got, content)
	}
}

// later sends a signed request in the background. A broken one has status 0.
func (p *proxy) later(method, target, body string, header ...string) <-chan testenv.Reply {
	done := make(chan testenv.Reply, 1)
	go func() {
		reply, _ := p.Try(method, target, headerOf(header), []byte(body))
		done <- reply
	}()
	return done
}

// anonymous sends an unsigned request, to another host name unless that is "".
func (p *proxy) anonymous(method, host, target string) (status int, body string) {
	p.t.Helper()
	req, err := http.NewRequest(method, p.URL+target, nil)
	if err != nil {
		p.t.Fatal(err)
	}
	req.Host = host
	resp, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(req)
	if err != nil {
		p.t.Fatal(err)
	}
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	if err != nil {
		p.t.Fatal(err)
	}
	return resp.StatusCode, string(text)
}

// stop shuts the proxy down, which waits for its fills.
func (p *proxy) stop() testenv.Result {
	p.t.Helper()
	p.Signal(syscall.SIGTERM)
	return p.Wait().Want(p.t, 0)
}

// holdRead stops the first GET, until the gate is released or the test ends.
func holdRead(t *testing.T, fake *testenv.Fake) *s3lab.Gate {
	gate := fake.Hold(func(c *s3lab.Call) bool { return c.Op == s3lab.OpGet })
	t.Cleanup(gate.Release)
	return gate
}

func (p *proxy) waitHeld(held <-chan struct{}) {
	p.t.Helper()
	p.WaitFor("the request that is to be held", func() bool {
		select {
		case <-held:
			return true
		default:
			return false
		}
	})
}

func deleteBody(quiet bool, keys ...string) string {
	return fmt.Sprintf("<Delete><Quiet>%t</Quiet><Object><Key>%s</Key></Object></Delete>", quiet, strings.Join(keys, "</Key></Object><Object><Key>"))
}
