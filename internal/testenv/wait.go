package testenv

import (
	"cmp"
	"math/rand/v2"
	"net"
	"os"
	"strconv"
	"sync"
	"testing"
	"time"
)

// patience bounds every wait. It is long, so that a busy machine fails no test.
func patience(t testing.TB) time.Duration {
	t.Helper()
	d, err := time.ParseDuration(cmp.Or(os.Getenv("OBJPIPE_TEST_PATIENCE"), "2m"))
	if err != nil {
		t.Fatalf("OBJPIPE_TEST_PATIENCE: %v", err)
	}
	return d
}

// WaitFor polls until the condition holds, and stops the test if it never does.
func WaitFor(t testing.TB, what string, holds func() bool) {
	t.Helper()
	if !poll(t, holds) {
		t.Fatalf("gave up waiting for %s", what)
	}
}

func poll(t testing.TB, holds func() bool) bool {
	t.Helper()
	end := time.Now().Add(patience(t))
	for pause := time.Millisecond; !holds(); pause = min(2*pause, 50*time.Millisecond) {
		if time.Now().After(end) {
			return false
		}
		time.Sleep(pause)
	}
	return true
}

var portsGiven sync.Map

// FreePort returns a loopback port that nothing listens on. It lies below the
// ports that the kernel hands out, so no outgoing connection takes it meanwhile.
func FreePort(t testing.TB) int {
	t.Helper()
	const lowest, count = 10_000, 22_000
	for range 1000 {
		port := lowest + rand.IntN(count)
		if _, given := portsGiven.LoadOrStore(port, true); given {
			continue
		}
		if l, err := net.Listen("tcp", loopback(port)); err == nil && l.Close() == nil {
			return port
		}
	}
	t.Fatal("found no free port")
	return 0
}

// FreeAddr is FreePort as host:port.
func FreeAddr(t testing.TB) string {
	t.Helper()
	return loopback(FreePort(t))
}

func loopback(port int) string { return "127.0.0.1:" + strconv.Itoa(port) }

func listening(addr string) bool {
	conn, err := net.Dial("tcp", addr)
	return err == nil && conn.Close() == nil
}
