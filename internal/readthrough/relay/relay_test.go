package relay

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"
)

// A wire is one end of a connection, on which a test plays a caller or the server.
type wire struct {
	net.Conn
	t  *testing.T
	in *bufio.Reader
}

func newWire(t *testing.T, c net.Conn, err error) wire {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { c.Close() })
	_ = c.SetDeadline(time.Now().Add(time.Minute))
	return wire{c, t, bufio.NewReader(c)}
}

func (w wire) say(text string) {
	w.t.Helper()
	if _, err := io.WriteString(w, text); err != nil {
		w.t.Fatal(err)
	}
}

func (w wire) hear(want string) {
	w.t.Helper()
	got := make([]byte, len(want))
	if _, err := io.ReadFull(w.in, got); err != nil || string(got) != want {
		w.t.Fatalf("got %q, %v; want %q", got, err, want)
	}
}

// hearHead wants these lines and no others, in any order.
func (w wire) hearHead(want ...string) {
	w.t.Helper()
	var got []string
	for {
		line, err := w.in.ReadString('\n')
		if err != nil {
			w.t.Fatalf("after %q: %v", got, err)
		}
		if line == "\r\n" {
			break
		}
		got = append(got, strings.TrimSuffix(line, "\r\n"))
	}
	slices.Sort(got)
	if !slices.Equal(got, slices.Sorted(slices.Values(want))) {
		w.t.Fatalf("got %q, want %q", got, want)
	}
}

func (w wire) hearEnd() {
	w.t.Helper()
	rest, err := io.ReadAll(w.in)
	if timeout, ok := errors.AsType[net.Error](err); len(rest) > 0 || ok && timeout.Timeout() {
		w.t.Fatalf("want the connection to end, got %q, %v", rest, err)
	}
}

func headOf(lines ...string) string { return strings.Join(lines, "\r\n") + "\r\n\r\n" }

// relayed returns a caller's connection to a relay, and the server's Accept.
func relayed(t *testing.T) (caller wire, accept func() wire) {
	t.Parallel()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	upstream := New(url.URL{Scheme: "http", Host: listener.Addr().String()})
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		reply, err := upstream.Send(w, r)
		if err != nil {
			w.Header()["Date"] = nil
			w.WriteHeader(http.StatusBadGateway)
			return
		}
		defer reply.Close()
		if reply.Relay() != nil {
			panic(http.ErrAbortHandler)
		}
	}))
	t.Cleanup(front.Close)
	t.Cleanup(func() { listener.Close() })
	c, err := net.Dial("tcp", front.Listener.Addr().String())
	return newWire(t, c, err), func() wire {
		_ = listener.(*net.TCPListener).SetDeadline(time.Now().Add(time.Minute))
		c, err := listener.Accept()
		return newWire(t, c, err)
	}
}

var (
	get     = []string{"GET /b/k HTTP/1.1", "Host: h"}
	emptyOK = []string{"HTTP/1.1 200 OK", "Content-Length: 0"}
)

func TestNothingIsAddedOrRespelled(t *testing.T) {
	caller, accept := relayed(t)
	request := []string{
		"GET //b/../%2e/测(1)!*'%7e+?b=%zz;&a HTTP/1.1", "Host: B.example:80", "X-Amz-Meta-N: 中  文", "X-Amz-Meta-N: 2",
		"Te: trailers", "Authorization: AWS4-HMAC-SHA256 Credential=c, SignedHeaders=host;te, Signature=s",
	}
	caller.say(headOf(append(request, "Keep-Alive: 5")...))
	server := accept()
	server.hearHead(request...)
	reply := []string{"HTTP/1.1 200 OK", "Content-Length: 6", "ETag: \"e\"", "x-amz-meta-low: 中文", "Vary: a", "Vary: b", "Content-Encoding: gzip"}
	server.say(headOf(append(reply, "Connection: keep-alive")...) + "<html>")
	caller.hearHead(reply...)
	caller.hear("<html>")

	caller.say(headOf("HEAD /b/k HTTP/1.1", "Host: h"))
	server.hearHead("HEAD /b/k HTTP/1.1", "Host: h") // on the same connection
	server.say(headOf(reply...))
	caller.hearHead(reply...)
}

func TestBodiesStreamInBothDirections(t *testing.T) {
	caller, accept := relayed(t)
	request := []string{"PUT /b/k HTTP/1.1", "Host: h", "Transfer-Encoding: chunked", "Trailer: Sum"}
	caller.say(headOf(request...) + "3\r\none\r\n")
	server := accept()
	server.hearHead(request...)
	server.hear("3\r\none\r\n")
	caller.say("0\r\nSum: 1\r\n\r\n")
	server.hear("0\r\nSum: 1\r\n\r\n")

	reply := []string{"HTTP/1.1 200 OK", "Transfer-Encoding: chunked"}
	server.say(headOf(reply...) + "1\r\n \r\n")
	caller.hearHead(reply...)
	caller.hear("1\r\n \r\n")
	server.say("0\r\n\r\n")
	caller.hear("0\r\n\r\n")
}

func TestTheServerDecidesWhetherToContinue(t *testing.T) {
	caller, accept := relayed(t)
	request := []string{"PUT /b/k HTTP/1.1", "Host: h", "Content-Length: 3", "Expect: 100-continue"}
	caller.say(headOf(request...))
	server := accept()
	server.hearHead(request...)
	server.say(headOf("HTTP/1.1 100 Continue"))
	caller.hearHead("HTTP/1.1 100 Continue")
	caller.say("one")
	server.hear("one")
	server.say(headOf(emptyOK...))
	caller.hearHead(emptyOK...)

	caller.say(headOf(request...))
	server.hearHead(request...)
	server.say(headOf("HTTP/1.1 403 Forbidden", "Content-Length: 0"))
	server.hearEnd()
	if text, err := io.ReadAll(caller.in); err != nil || !bytes.Contains(text, []byte("403 Forbidden")) {
		t.Errorf("the caller got %q, %v", text, err)
	}
}

func TestAnEarlyRefusalReachesACallerWhoIsStillSending(t *testing.T) {
	caller, accept := relayed(t)
	request := []string{"PUT /b/k HTTP/1.1", "Host: h", "Content-Length: 1000"}
	caller.say(headOf(request...) + "one")
	server := accept()
	server.hearHead(request...)
	server.hear("one")
	server.say(headOf("HTTP/1.1 403 Forbidden", "Content-Length: 0"))
	caller.hearHead("HTTP/1.1 403 Forbidden", "Content-Length: 0", "Connection: close")
	server.hearEnd()
	caller.hearEnd()
}

func TestACutBodyStaysCut(t *testing.T) {
	t.Run("request", func(t *testing.T) {
		caller, accept := relayed(t)
		request := []string{"PUT /b/k HTTP/1.1", "Host: h", "Transfer-Encoding: chunked"}
		caller.say(headOf(request...) + "3\r\none\r\n")
		server := accept()
		server.hearHead(request...)
		server.hear("3\r\none\r\n")
		caller.Close()
		server.hearEnd()
	})
	for _, framing := range []string{"Content-Length: 9", "Transfer-Encoding: chunked"} {
		t.Run(framing, func(t *testing.T) {
			caller, accept := relayed(t)
			caller.say(headOf(get...))
			server := accept()
			server.hearHead(get...)
			server.say(headOf("HTTP/1.1 200 OK", framing) + "3\r\none\r\n")
			server.Close()
			resp, err := http.ReadResponse(caller.in, nil)
			if err == nil {
				_, err = io.ReadAll(resp.Body)
			}
			if err == nil {
				t.Error("the reply looks whole")
			}
		})
	}
}

func TestOnlyReadsAreRepeatedOnABrokenConnection(t *testing.T) {
	caller, accept := relayed(t)
	caller.say(headOf(get...))
	server := accept()
	server.hearHead(get...)
	server.say(headOf(emptyOK...))
	caller.hearHead(emptyOK...)

	caller.say(headOf(get...))
	server.hearHead(get...)
	server.Close()
	server = accept()
	server.hearHead(get...)
	server.say(headOf(emptyOK...))
	caller.hearHead(emptyOK...)

	caller.say(headOf("DELETE /b/k HTTP/1.1", "Host: h"))
	server.hearHead("DELETE /b/k HTTP/1.1", "Host: h")
	server.Close()
	caller.hearHead("HTTP/1.1 502 Bad Gateway", "Content-Length: 0")
}

func TestSurplusBytesNeverAnswerTheNextCaller(t *testing.T) {
	caller, accept := relayed(t)
	caller.say(headOf(get...))
	server := accept()
	server.hearHead(get...)
	server.say(headOf(emptyOK...) + headOf("HTTP/1.1 418 Surplus", "Content-Length: 0"))
	caller.hearHead(emptyOK...)
	server.hearEnd()
}

// Where both parsers take a head, they must agree on its status and on where its body ends.
func FuzzHeadAgreesWithNetHTTP(f *testing.F) {
	for _, fields := range []string{"content-length: 5", "Transfer-Encoding: Chunked", "Content-Length: 1\r\nContent-Length: 2", "A: b\r\n c", "Content-Length : 5"} {
		f.Add(headOf("HTTP/1.1 200 OK", fields))
	}
	f.Fuzz(func(t *testing.T, text string) {
		got, err := readHead(bufio.NewReaderSize(strings.NewReader(text), 16), new([]byte))
		want, theirErr := http.ReadResponse(bufio.NewReader(strings.NewReader(text)), &http.Request{Method: http.MethodHead})
		if err != nil || theirErr != nil {
			return
		}
		ours, theirs := fmt.Sprint(got.Status, got.length, got.chunked), fmt.Sprint(want.StatusCode, want.ContentLength, want.TransferEncoding != nil)
		if ours != theirs {
			t.Errorf("%q: got %s, want %s", text, ours, theirs)
		}
	})
}
