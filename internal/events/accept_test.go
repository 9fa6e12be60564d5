package events

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"objpipe/internal/ledger"
)

const benchConnections = 64

func minioPut(t testing.TB) string {
	body, _, _ := strings.Cut(minioSamples(t), "\n")
	return body
}

func BenchmarkParse(b *testing.B) {
	for name, text := range map[string]string{"minio": minioPut(b), "kodo": kodoPut("src", "图片/a.jpg"), "plain": `{"key":"a.jpg"}`} {
		b.Run(name, func(b *testing.B) {
			body := []byte(text)
			b.ReportAllocs()
			for b.Loop() {
				if n := parse(body); len(n.changes) != 1 {
					b.Fatal(n)
				}
			}
		})
	}
}

// BenchmarkAccept posts MinIO events, each for a new key, to a handler that only
// reads them and to a listener that spools them under TMPDIR.
func BenchmarkAccept(b *testing.B) {
	b.Run("bare", func(b *testing.B) {
		postEvents(b, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { _, _ = io.Copy(io.Discard, r.Body) }))
	})
	b.Run("spool", func(b *testing.B) {
		book, err := ledger.Open(filepath.Join(b.TempDir(), "m.db"))
		if err != nil {
			b.Fatal(err)
		}
		defer book.Close()
		l, err := NewListener(Config{Sources: sourcesAt(b, "s3://src"), Token: NewToken(testToken), Logf: b.Logf})
		if err != nil {
			b.Fatal(err)
		}
		l.Sink = book.NewSpool(0)
		postEvents(b, l)
		if got := l.Counts.Accepted.Load(); got != int64(b.N) {
			b.Errorf("%d of %d events were accepted", got, b.N)
		}
	})
}

// postEvents writes its requests by hand, so that the client's cost does not hide the server's.
func postEvents(b *testing.B, h http.Handler) {
	server := httptest.NewServer(h)
	defer server.Close()
	head, tail, _ := strings.Cut(minioPut(b), "%2Fa+b")
	const digits = 10
	head = fmt.Sprintf("POST / HTTP/1.1\r\nHost: h\r\nAuthorization: Bearer %s\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n%s",
		testToken, len(head)+digits+len(tail), head)
	var sent atomic.Int64
	var clients sync.WaitGroup
	b.ResetTimer()
	for range benchConnections {
		clients.Go(func() {
			conn, err := net.Dial("tcp", server.Listener.Addr().String())
			if err != nil {
				b.Error(err)
				return
			}
			defer conn.Close()
			replies := bufio.NewReader(conn)
			for n := sent.Add(1); n <= int64(b.N); n = sent.Add(1) {
				fmt.Fprintf(conn, "%s%0*d%s", head, digits, n, tail)
				if resp, err := http.ReadResponse(replies, nil); err != nil || resp.StatusCode != http.StatusOK {
					b.Error(resp, err)
					return
				}
			}
		})
	}
	clients.Wait()
	b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "events/s")
}
