package main

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"objpipe/internal/fake/s3lab"
	"objpipe/internal/fake/weather"
	"objpipe/internal/queue"
	"objpipe/internal/testenv"
)

// The servers listen on hubAddr, which exists only in the test's own namespaces.
const hubAddr = "10.77.0.1"

// TestFleet copies a bucket with three workers in network namespaces, while one
// is killed, one is cut off, and the NATS server is killed and restarted. It
// needs root, ip and nats-server:
//
//	OBJPIPE_TEST_FLEET=500000 go test -run Fleet -v ./cmd/mqobj
func TestFleet(t *testing.T) {
	n, _ := strconv.ParseInt(os.Getenv("OBJPIPE_TEST_FLEET"), 10, 64)
	if n == 0 {
		t.Skip("set OBJPIPE_TEST_FLEET to a number of objects")
	}
	r := &rig{T: t}
	hub := os.Getenv("OBJPIPE_TEST_HUB")
	if hub == "" {
		enterHub(r)
		return
	}

	lab := s3lab.New()
	lab.MakeBucket("dst")
	if err := lab.Fill(s3lab.Fill{Bucket: "src", N: int(n), Size: 256}); err != nil {
		t.Fatal(err)
	}
	var writes atomic.Int64
	lab.OnChange(func(s3lab.Change) { writes.Add(1) })
	listener, err := net.Listen("tcp", hubAddr+":9000")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	go func() { _ = http.Serve(listener, lab) }()
	r.env = append(testenv.Endpoint{URL: "http://" + hubAddr + ":9000", AccessKey: "key", SecretKey: "secret"}.Env("lab"), "Q=nats://"+hubAddr+"/q")
	serve := func() *testenv.Process {
		p := r.start("exec nats-server -js -sd nats -a " + hubAddr)
		p.WaitOutput("Server is ready")
		return p
	}
	server := serve()
	var workers []*testenv.Process
	for i := 1; i <= 3; i++ {
		workers = append(workers, r.start(fmt.Sprintf("exec ip netns exec %s-%d %s", hub, i, copyWorker)))
	}

	began, job := time.Now(), r.start(copyJob)
	at := func(percent int64, what string) {
		job.WaitFor(what, func() bool { return writes.Load() >= n*percent/100 })
		t.Logf("%5.1fs, %d writes: %s", time.Since(began).Seconds(), writes.Load(), what)
	}
	at(15, "kill -9 worker 1")
	workers[0].Signal(syscall.SIGKILL)
	at(30, "cut worker 2 off")
	r.sh("ip route add blackhole 10.77.2.2/32").Want(t, 0)
	lab.SetWeather(weather.Conditions{Latency: 10 * time.Millisecond}) // so that worker 3 leaves work for later
	time.Sleep(queue.DefaultLease + 5*time.Second)
	lab.SetWeather(weather.Conditions{})
	r.sh("ip route del blackhole 10.77.2.2/32").Want(t, 0)
	at(30, "let worker 2 back")
	workers[1].WaitOutput("reconnected")
	at(75, "kill -9 the NATS server")
	if job.Exited() {
		t.Fatal("the job was over too soon; use more objects")
	}
	server.Kill()
	time.Sleep(3 * time.Second)
	serve()

	result := job.Wait().Want(t, 0)
	t.Logf("%5.1fs, %d writes: done\n%s", time.Since(began).Seconds(), writes.Load(), result.Stderr)
	for i, w := range workers[1:] {
		w.Signal(syscall.SIGTERM)
		t.Logf("worker %d:\n%s", i+2, w.Wait().Want(t, 0).Stderr)
	}
	diff := lab.Diff("src", "dst")
	t.Logf("buckets: %+v", diff)
	got := r.status("m.db")
	t.Logf("ledger: %#v", got)
	if diff != (s3lab.Diff{Same: int(n)}) || !got.Complete || got.Objects != n || got.Copied+got.Skipped != n || got.Failed != 0 {
		t.Fatal("the copy or the count is wrong")
	}
	r.sh("mqobj replay $Q | errsink new.db").Want(t, 0)
	if rebuilt := r.status("new.db"); rebuilt != got {
		t.Fatalf("replay rebuilt %+v", rebuilt)
	}
}

// enterHub builds the network, and runs the test again at its centre.
func enterHub(r *rig) {
	hub := fmt.Sprint("objpipe-", os.Getpid())
	for _, suffix := range []string{"", "-1", "-2", "-3"} {
		r.sh("ip netns add "+hub+suffix).Want(r, 0)
		defer r.sh("ip netns del " + hub + suffix)
	}
	r.sh(strings.NewReplacer("HUB", hub, "ADDR", hubAddr).Replace(`set -e
		ip -n HUB link set lo up
		ip -n HUB addr add ADDR/32 dev lo
		for i in 1 2 3; do
			ip -n HUB link add w$i type veth peer name eth0 netns HUB-$i
			ip -n HUB addr add 10.77.$i.1/30 dev w$i
			ip -n HUB link set w$i up
			ip -n HUB-$i addr add 10.77.$i.2/30 dev eth0
			ip -n HUB-$i link set eth0 up
			ip -n HUB-$i route add ADDR via 10.77.$i.1
		done`)).Want(r, 0)
	inner := exec.Command("ip", "netns", "exec", hub, os.Args[0], "-test.run=^TestFleet$", "-test.v")
	inner.Env = append(os.Environ(), "OBJPIPE_TEST_HUB="+hub, "OBJPIPE_TEST_PATIENCE=8m")
	inner.Stdout, inner.Stderr = os.Stdout, os.Stderr
	if err := inner.Run(); err != nil {
		r.Fatal(err)
	}
}
