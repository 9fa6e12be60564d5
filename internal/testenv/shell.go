package testenv

import (
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"
)

// A Result is what a finished shell line left.
type Result struct {
	Stdout, Stderr string
	// Code is the exit status, or 128 plus the number of a fatal signal.
	Code int
}

// String shows the status and the end of each output, for a test's message.
func (r Result) String() string {
	tail := func(text string) string { return text[max(0, len(text)-4000):] }
	return fmt.Sprintf("exit %d\n--- stdout\n%s--- stderr\n%s", r.Code, tail(r.Stdout), tail(r.Stderr))
}

// Lines returns the lines of Stdout.
func (r Result) Lines() (lines []string) {
	for line := range strings.Lines(r.Stdout) {
		lines = append(lines, strings.TrimSuffix(line, "\n"))
	}
	return lines
}

// Want stops the test unless the exit status is code.
func (r Result) Want(t testing.TB, code int) Result {
	t.Helper()
	if r.Code != code {
		t.Fatalf("want exit %d, got %s", code, r)
	}
	return r
}

// Sh runs a bash script in Dir(t) with the tools on PATH and no input. Its
// environment is Environ(t) and env, whose entries are NAME=value.
func Sh(t testing.TB, env []string, script string) Result {
	t.Helper()
	return Start(t, env, script).Wait()
}

// Start is Sh in the background. If it is still running when the test ends, its
// group is killed; so give each server a Start of its own, not a "&".
func Start(t testing.TB, env []string, script string) *Process {
	t.Helper()
	env = append(append(Environ(t), "PATH="+Bin(t)+":"+os.Getenv("PATH")), env...)
	// The trap lets the shell outlive a signal to the group and report the tools' status.
	return spawn(t, Dir(t), env, "bash", "-c", "trap : INT TERM HUP; "+script)
}

var dirs sync.Map // testing.TB to its directory

// Dir returns the temporary directory in which all of t's shell lines run. A
// subtest has its own.
func Dir(t testing.TB) string {
	dir, ok := dirs.Load(t)
	if !ok {
		dir, _ = dirs.LoadOrStore(t, t.TempDir())
		t.Cleanup(func() { dirs.Delete(t) })
	}
	return dir.(string)
}

// Environ returns an environment with no credentials, no proxy and no way to
// a cloud's metadata service.
func Environ(t testing.TB) []string {
	env := []string{"HOME=" + Dir(t), "TZ=UTC", "AWS_EC2_METADATA_DISABLED=true", "MC_UPDATE=off"}
	for _, name := range []string{"PATH", "TMPDIR", "GORACE", "GOCOVERDIR"} {
		if value, ok := os.LookupEnv(name); ok {
			env = append(env, name+"="+value)
		}
	}
	return env
}
