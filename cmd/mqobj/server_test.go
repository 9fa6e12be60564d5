package main

import (
	"crypto/tls"
	"debug/buildinfo"
	"encoding/pem"
	"fmt"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/nats-io/nats-server/v2/server"

	"objpipe/internal/stream"
	"objpipe/internal/testenv"
)

func TestUsage(t *testing.T) {
	r := newRig(t)
	for script, want := range map[string]string{
		"mqobj":      "say send, work or replay",
		"mqobj send": "QUEUE is missing",
		"mqobj send nats://me:hunter2@127.0.0.1/q":   "must not hold credentials",
		"mqobj send nats://127.0.0.1/a.b":            "a queue's address is",
		"mqobj send nats://127.0.0.1:x/q":            "a queue's address is",
		"mqobj send $Q --lease 0s":                   "--lease must be",
		"mqobj send $Q --history 1KB":                "--history must be",
		"mqobj send $Q --stage move":                 "copy or verify",
		"echo k | mqobj send --keys --replicas 3 $Q": "--replicas",
		"mqobj work $Q cpobj":                        "the command is missing",
		"mqobj work $Q -- no-such-program":           "cannot run",
		"mqobj replay $Q-other":                      "has no queue q-other",
		"NATS_CREDS=hunter2 mqobj replay $Q":         "NATS_CREDS must name",
		"NATS_NKEY=hunter2 mqobj replay $Q":          "NATS_NKEY must name",
		"NATS_TOKEN_FILE=hunter2 mqobj replay $Q":    "NATS_TOKEN_FILE must name",
	} {
		result := r.sh(script)
		r.wantError(result, 2, want)
		if strings.Contains(result.Stdout+result.Stderr, "hunter2") {
			t.Errorf("%s shows the secret: %s", script, result)
		}
	}
	result := r.sh("echo k | mqobj send --keys nats://" + testenv.FreeAddr(t) + "/q")
	if r.wantError(result, 3, "cannot connect"); strings.Contains(result.Stdout, "127.0.0.1") {
		t.Errorf("the stream names the server: %s", result)
	}
}

func TestJetStreamIsOff(t *testing.T) {
	r := newRig(t, func(o *server.Options) { o.JetStream = false })
	r.wantError(r.sh("mqobj work $Q -- $STUB"), 2, "JetStream is off")
}

func TestPasswordAndTLS(t *testing.T) {
	issuer := httptest.NewTLSServer(nil) // only for its loopback certificate
	issuer.Close()
	r := newRig(t, func(o *server.Options) {
		o.Users = []*server.User{
			{Username: "me", Password: "hunter2"},
			{Username: "guest", Password: "hunter2", Permissions: &server.Permissions{Publish: &server.SubjectPermission{Deny: []string{"objpipe.>"}}}},
		}
		o.TLSConfig, o.TLSTimeout, o.AuthTimeout = &tls.Config{Certificates: issuer.TLS.Certificates}, 60, 60
	})
	r.write("ca.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: issuer.Certificate().Raw})))
	r.write("password", "\uFEFFhunter2\r\n")
	r.env = append(r.env, "Q=tls://"+r.addr+"/q", "NATS_CA=ca.pem", "NATS_USER=me")
	r.listing("in", job, pages("k", 2, 2)...)

	r.wantError(r.sh("NATS_CA= mqobj replay $Q"), 2, "not trusted")
	r.wantError(r.sh("NATS_USER=guest NATS_PASSWORD=hunter2 mqobj send $Q <in"), 3, "may not use the queue")
	wrong := r.sh("NATS_PASSWORD=hunter3 mqobj send $Q <in")
	if r.wantError(wrong, 3, "does not accept the credentials"); strings.Contains(wrong.String(), "hunter") {
		t.Fatal(wrong)
	}
	r.start("NATS_PASSWORD_FILE=password mqobj work $Q -- $STUB")
	r.wantDone(r.sh("NATS_PASSWORD=hunter2 mqobj send $Q <in"), 0, 2, stream.Tally{Copied: 4})
}

func TestAReplicatedQueueOutlivesItsLeader(t *testing.T) {
	ports := []int{testenv.FreePort(t), testenv.FreePort(t), testenv.FreePort(t)}
	member := func(i int, o *server.Options) {
		o.ServerName, o.Cluster = fmt.Sprint(i), server.ClusterOpts{Name: "c", Host: "127.0.0.1", Port: ports[i]}
		o.Routes = server.RoutesFromStr(fmt.Sprintf("nats://127.0.0.1:%d,nats://127.0.0.1:%d", ports[(i+1)%3], ports[(i+2)%3]))
	}
	r := newRig(t, func(o *server.Options) { member(0, o) })
	stops, hosts := map[string]func(){"0": r.stop}, r.addr
	for i := 1; i < 3; i++ {
		o := serverOptions(t)
		member(i, o)
		stops[o.ServerName], hosts = embed(t, o).Shutdown, fmt.Sprint(hosts, ",127.0.0.1:", o.Port)
	}
	r.env = append(r.env, "Q=nats://"+hosts+"/q")
	r.listing("in", job, pages("hold", 20, 1000)...)
	r.worker("")
	send := r.start("mqobj send --replicas 3 --lease 3s $Q <in")
	send.WaitFor("the first batches", func() bool { return len(r.seen("a")) >= 2 })
	work, err := r.jetStream().Stream(t.Context(), "objpipe_q_work")
	if err != nil || work.CachedInfo().Config.Replicas != 3 {
		t.Fatalf("the stream is not replicated: %v", err)
	}
	stops[work.CachedInfo().Cluster.Leader]()
	r.write("go", "")
	r.wantDone(send.Wait(), 0, 20, stream.Tally{Copied: 20_000})
}

func TestTheServerStaysOutOfTheBinary(t *testing.T) {
	info, err := buildinfo.ReadFile(filepath.Join(testenv.Bin(t), "mqobj"))
	if err != nil {
		t.Fatal(err)
	}
	var modules []string
	for _, dep := range info.Deps {
		modules = append(modules, dep.Path)
	}
	if !slices.Contains(modules, "github.com/nats-io/nats.go") || slices.Contains(modules, "github.com/nats-io/nats-server/v2") {
		t.Fatal(modules)
	}
}
