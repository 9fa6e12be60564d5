package opstest

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/nats-io/nats-server/v2/server"

	"objpipe/internal/testenv"
)

// settings returns the values of a key in a unit and then its drop-in, with the
// system's directories moved into the test's.
func settings(t *testing.T, unit, key string) (values []string) {
	t.Helper()
	template, instance, isInstance := strings.Cut(unit, "@")
	if isInstance {
		template += "@"
	}
	here := strings.NewReplacer("/etc/objpipe", testenv.Dir(t), "/var/lib/objpipe", testenv.Dir(t), "%i", instance)
	for _, file := range []string{"objpipe-" + template + ".service", "objpipe-.service.d/10-common.conf"} {
		text, err := os.ReadFile(inRoot(t, "packaging/systemd/"+file))
		if err != nil {
			t.Fatal(err)
		}
		for line := range strings.Lines(string(text)) {
			if value, ok := strings.CutPrefix(strings.TrimSpace(line), key+"="); ok {
				values = append(values, here.Replace(value))
			}
		}
	}
	return values
}

// startUnit runs a unit's ExecStart as systemd would, and returns whether it has said that it is ready.
func startUnit(t *testing.T, unit string, overrides ...string) (*testenv.Process, func() bool) {
	t.Helper()
	env := settings(t, unit, "Environment")
	for _, file := range settings(t, unit, "EnvironmentFile") {
		env = append(env, testenv.Sh(t, nil, "grep ^[A-Z] "+strings.TrimPrefix(file, "-")).Want(t, 0).Lines()...)
	}
	socket := "@objpipe-test-" + testenv.FreeAddr(t)
	notices, err := net.ListenPacket("unixgram", socket)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { notices.Close() })
	var ready atomic.Bool
	go func() {
		text := make([]byte, 100)
		n, _, _ := notices.ReadFrom(text)
		ready.Store(string(text[:n]) == "READY=1")
	}()
	// systemd's ${A} is the shell's "${A}", and its $A is the shell's $A.
	line := strings.NewReplacer("${", `"${`, "}", `}"`, "|", "'|'").Replace(settings(t, unit, "ExecStart")[0])
	env = slices.Concat(env, overrides, []string{"NOTIFY_SOCKET=" + socket, "PACKAGING=" + inRoot(t, "packaging")})
	return testenv.Start(t, env, `PATH=$PACKAGING:$PATH; set -f; exec `+line), ready.Load
}

func TestUnitsRun(t *testing.T) {
	t.Parallel()
	m := newMigration(t, "photos")
	queue, err := server.NewServer(&server.Options{Host: "127.0.0.1", Port: -1, JetStream: true, StoreDir: t.TempDir(), NoSigs: true})
	if err != nil {
		t.Fatal(err)
	}
	queue.Start()
	t.Cleanup(func() { queue.Shutdown(); queue.WaitForShutdown() })
	testenv.WaitFor(t, "NATS", queue.JetStreamEnabled)
	testenv.WaitFor(t, "NATS's port", func() bool { return queue.Addr() != nil })
	proxy, port := testenv.FreeAddr(t), strconv.Itoa(testenv.FreePort(t))
	m.env = append(m.env, "EVENT_LISTEN="+m.addr, "PROXY_LISTEN="+proxy, "OBJPIPE_QUEUE="+queue.ClientURL()+"/photos")
	write(t, "filled-in", strings.Join(m.env, "\n")+"\n")
	m.sh(fmt.Sprintf("cp %q/* . && cat filled-in >>objpipe.env", inRoot(t, "packaging/examples"))).Want(t, 0)

	serve := func(unit string) *testenv.Process {
		t.Helper()
		if kind := settings(t, unit, "Type"); !slices.Equal(kind, []string{"notify"}) {
			t.Errorf("%s has the type %s", unit, kind)
		}
		p, ready := startUnit(t, unit)
		p.WaitFor(unit+" to be ready", ready)
		return p
	}
	wantEnd := func(unit string, p *testenv.Process, status int, restarted bool) {
		t.Helper()
		p.Wait().Want(t, status)
		if slices.Contains(strings.Fields(settings(t, unit, "RestartPreventExitStatus")[0]), strconv.Itoa(status)) == restarted {
			t.Errorf("%s has the wrong restart rule for status %d", unit, status)
		}
	}
	wantRun := func(unit string, status int, restarted bool, overrides ...string) {
		t.Helper()
		p, _ := startUnit(t, unit, overrides...)
		wantEnd(unit, p, status, restarted)
	}
	stop := func(p *testenv.Process, status int) {
		t.Helper()
		p.Signal(syscall.SIGTERM)
		p.Wait().Want(t, status)
	}
	const byTerm = 128 + 15 // systemd counts it as a clean end

	listener, follower := serve("listen"), serve("follow@photos")
	m.sh("evtail subscribe --url http://$ADDR/ kodo://old@photos").Want(t, 0)
	m.old.Put("photos", "fresh", []byte("x"))
	m.awaitCopy("photos", "fresh")
	follower.SignalTool("cpobj", syscall.SIGKILL)
	wantEnd("follow@photos", follower, 3, true)
	wantRun("follow@photos", 2, false, "CPOBJ_OPTIONS=--typo")
	stop(serve("follow@photos"), byTerm)
	stop(listener, 0)

	wantRun("copy@photos", 2, false, "LSOBJ_OPTIONS=--typo")
	wantRun("copy@photos", 3, true, "OBJPIPE_NEW_SECRET_KEY=wrong")
	m.new.Put("photos", "k0", []byte("foreign"), nil)
	wantRun("copy@photos", 1, false)
	m.new.Delete("photos", "k0")
	copier, _ := startUnit(t, "copy@photos")
	copier.Wait().Want(t, 0)

	worker := serve("worker@photos")
	m.new.Delete("photos", "k1")
	m.sh("lsobj kodo://old@photos | mqobj send").Want(t, 0)
	m.sh("lsobj kodo://old@photos | cmpobj s3://new@photos").Want(t, 0)
	worker.SignalTool("mqobj", syscall.SIGTERM)
	worker.Wait().Want(t, 0)

	m.new.Delete("photos", "k2")
	server := serve("proxy@photos")
	through := m.new.Endpoint
	through.URL = "http://" + proxy
	through.Expect(t, "GET", "/photos/k2", nil, "", http.StatusOK, "photos2")
	through.Expect(t, "DELETE", "/photos/k2", nil, "", http.StatusNoContent, "")
	wantRun("proxy@photos", 2, false) // the address is taken
	stop(server, byTerm)
	for _, unit := range []string{"follow@photos", "copy@photos"} {
		if _, err := os.Stat(strings.TrimPrefix(settings(t, unit, "AssertPathExists")[0], "!")); err != nil {
			t.Errorf("%s would start after cut-over: %v", unit, err)
		}
	}

	status := serve("status@" + port)
	testenv.Endpoint{URL: "http://127.0.0.1:" + port}.Expect(t, "GET", "/metrics", nil, "", http.StatusOK, "kodo://old@photos")
	stop(status, 0)
}

func TestUnitsVerify(t *testing.T) {
	t.Parallel()
	testenv.Need(t, "systemd-analyze")
	r := testenv.Sh(t, []string{"PACKAGING=" + filepath.Join(testenv.Root(t), "packaging"), "BIN=" + testenv.Bin(t)}, `set -e
		cp -R "$PACKAGING/systemd/." .
		sed -i "s,^ExecStart=objpipe-pipe,ExecStart=$PACKAGING/objpipe-pipe,; t; s,^ExecStart=,&$BIN/," *.service
		systemd-analyze verify ./*.service
		systemd-analyze security --offline=true --threshold=20 ./*.service >/dev/null`).Want(t, 0)
	if strings.Contains(r.Stderr, "objpipe-") {
		t.Errorf("warnings: %s", r)
	}
}
