package testenv

import (
	"bytes"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
)

// A Process is a program that runs in a process group of its own.
type Process struct {
	t              testing.TB
	cmd            *exec.Cmd
	stdout, stderr output
	done           chan struct{}
}

type output struct {
	mu  sync.Mutex
	buf bytes.Buffer
}

func (o *output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.buf.Write(p)
}

func (o *output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.buf.String()
}

func spawn(t testing.TB, dir string, env []string, name string, args ...string) *Process {
	t.Helper()
	p := &Process{t: t, cmd: exec.Command(name, args...), done: make(chan struct{})}
	p.cmd.Dir, p.cmd.Env, p.cmd.Stdout, p.cmd.Stderr = dir, env, &p.stdout, &p.stderr
	p.cmd.SysProcAttr = ownGroup()
	if err := p.cmd.Start(); err != nil {
		t.Fatal(err)
	}
	go func() {
		defer close(p.done)
		_ = p.cmd.Wait() // the status is in ProcessState
	}()
	t.Cleanup(func() { p.Kill() })
	return p
}

// Stdout returns what has been printed so far.
func (p *Process) Stdout() string { return p.stdout.String() }

// Stderr returns what has been logged so far.
func (p *Process) Stderr() string { return p.stderr.String() }

// Exited reports whether every member of the group has ended or closed its outputs.
func (p *Process) Exited() bool {
	select {
	case <-p.done:
		return true
	default:
		return false
	}
}

// Signal signals the whole group, as a terminal does.
func (p *Process) Signal(sig syscall.Signal) {
	if !p.Exited() {
		_ = syscall.Kill(-p.cmd.Process.Pid, sig) // it may just have ended
	}
}

// SignalTool signals only the group's processes of that name, such as one
// stage of a pipeline, and reports whether there were any.
func (p *Process) SignalTool(name string, sig syscall.Signal) bool {
	p.t.Helper()
	pids := p.Pids(name)
	for _, pid := range pids {
		_ = syscall.Kill(pid, sig) // it may just have ended
	}
	return len(pids) > 0
}

// Pids returns the group's processes of that name.
func (p *Process) Pids(name string) (pids []int) {
	p.t.Helper()
	cmd := exec.Command("pgrep", "-x", "-g", strconv.Itoa(p.cmd.Process.Pid), name)
	out, err := cmd.Output()
	if err != nil && cmd.ProcessState.ExitCode() != 1 { // 1 means none
		p.t.Fatalf("pgrep: %v", err)
	}
	for _, field := range strings.Fields(string(out)) {
		if pid, err := strconv.Atoi(field); err == nil {
			pids = append(pids, pid)
		}
	}
	return pids
}

// Kill is kill -9 of the whole group, and Wait.
func (p *Process) Kill() Result {
	p.t.Helper()
	p.Signal(syscall.SIGKILL)
	return p.Wait()
}

// Wait waits until the group has Exited, and stops the test if it never does.
func (p *Process) Wait() Result {
	p.t.Helper()
	select {
	case <-p.done:
	case <-time.After(patience(p.t)):
		p.t.Fatalf("%q is still running: %s", p.cmd.Args, p.result(-1))
	}
	status := p.cmd.ProcessState.Sys().(syscall.WaitStatus)
	if status.Signaled() {
		return p.result(128 + int(status.Signal()))
	}
	return p.result(status.ExitStatus())
}

func (p *Process) result(code int) Result { return Result{p.Stdout(), p.Stderr(), code} }

// WaitFor is the package's WaitFor, but fails at once, showing the output, if
// the process ends first.
func (p *Process) WaitFor(what string, holds func() bool) {
	p.t.Helper()
	met := false
	poll(p.t, func() bool {
		exited := p.Exited()
		met = holds()
		return met || exited
	})
	if !met {
		p.t.Fatalf("gave up waiting for %s: %s", what, p.Kill())
	}
}

// WaitOutput waits until text has appeared on stdout or stderr.
func (p *Process) WaitOutput(text string) {
	p.t.Helper()
	p.WaitFor(strconv.Quote(text), func() bool {
		return strings.Contains(p.Stdout(), text) || strings.Contains(p.Stderr(), text)
	})
}

// WaitListening waits until addr takes connections.
func (p *Process) WaitListening(addr string) {
	p.t.Helper()
	p.WaitFor("a listener on "+addr, func() bool { return listening(addr) })
}
