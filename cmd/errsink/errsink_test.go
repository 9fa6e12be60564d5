package main

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"objpipe/internal/status"
	"objpipe/internal/testenv"
)

const (
	start     = `{"type":"start","v":1,"src":"s3://old","job":"j","route":{"stage":"copy","dst":"s3://new"}}`
	firstHalf = `{"type":"mark","after":"","upto":"m","n":0,"listed":2,"copied":2}`
	lastHalf  = `{"type":"mark","after":"m","n":0,"listed":3,"copied":3}`
	failing   = `{"key":"x\u001b[2J","class":"denied","error":"no"}` + "\n" + `{"type":"mark","after":"m","n":1,"listed":3,"copied":2,"failed":1}`
	end       = `{"type":"end"}`
)

func write(t *testing.T, name string, lines ...string) {
	t.Helper()
	path := filepath.Join(testenv.Dir(t), name)
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(strings.Join(lines, "\n")+"\n"), 0o644); err != nil {
		t.Fatal(err)
	}
}

func sh(t *testing.T, code int, script string, says ...string) testenv.Result {
	t.Helper()
	r := testenv.Sh(t, nil, script).Want(t, code)
	for _, text := range says {
		if !strings.Contains(r.Stdout+r.Stderr, text) {
			t.Fatalf("%s: no %q in %s", script, text, r)
		}
	}
	return r
}

func statusOf(t *testing.T) (r status.Report) {
	t.Helper()
	if err := json.Unmarshal([]byte(sh(t, 0, "errsink status m.db --json").Stdout), &r); err != nil {
		t.Fatal(err)
	}
	return r
}

func TestExitStatusSpeaksForThePipe(t *testing.T) {
	for name, c := range map[string]struct {
		lines []string
		code  int
		says  string
	}{
		"complete":       {[]string{start, lastHalf, firstHalf, end}, 0, "pass 1 is complete"},
		"failures":       {[]string{start, firstHalf, failing, end}, 1, "1 failed"},
		"differences":    {[]string{start, `{"key":"a","diff":"missing"}`, `{"type":"mark","after":"","n":1,"differ":1}`, end}, 1, "1 differ"},
		"no end":         {[]string{start, firstHalf, lastHalf}, 3, "no end line"},
		"empty":          {nil, 3, "empty"},
		"upstream error": {[]string{start, `{"type":"end","error":"bad secret","class":"credentials"}`}, 3, "bad secret"},
		"bad line":       {[]string{start, firstHalf, `{"key":`, end}, 3, "line 3"},
		"a lost mark":    {[]string{start, firstHalf, end}, 3, "do not cover"},
		"a filter":       {[]string{start, firstHalf, `{"type":"mark","after":"m","n":0,"short":true}`, end}, 0, "lost lines to a filter"},
		"both":           {[]string{start, `{"type":"mark","after":"m","n":0,"short":true}`, end}, 3, "do not cover"},
		"dry run":        {[]string{strings.Replace(start, `"v":1`, `"v":1,"dry_run":true`, 1), firstHalf, end}, 0, "dry run"},
		"another route":  {[]string{strings.Replace(start, `"v":1`, `"v":1,"recorded":{"stage":"copy","dst":"s3://b"}`, 1), firstHalf, end}, 2, "--job"},
		"bare failures":  {[]string{`{"key":"a","class":"denied"}`}, 1, "1 failed"},
	} {
		t.Run(name, func(t *testing.T) {
			write(t, "in", c.lines...)
			sh(t, c.code, "errsink m.db <in", c.says)
		})
	}
}

func TestCommands(t *testing.T) {
	for _, command := range []string{"status", "errors", "clear", "reset", "revive", "unreadable", "serve"} {
		sh(t, 2, "errsink "+command+" m.db", "no ledger at m.db")
	}
	sh(t, 2, "errsink stats m.db", "one LEDGER")
	sh(t, 2, "errsink nowhere/m.db", "directory that exists")
	sh(t, 0, `test -z "$(ls)"`)

	write(t, "in", start, firstHalf, failing, end)
	sh(t, 1, "errsink m.db <in")
	sh(t, 0, "errsink status m.db", "failed", "1 denied (1 stored)", "0 of 1 ready")
	if lines := sh(t, 0, "errsink errors m.db --job j --class denied", `"job":"j"`, `"source":"s3://old"`, `"first":`).Lines(); len(lines) != 1 {
		t.Fatalf("got %q", lines)
	}
	sh(t, 0, `test -z "$(errsink errors --class conflict m.db)"`)
	sh(t, 2, "errsink reset --job typo m.db", `no job "typo"`)
	sh(t, 2, "errsink reset --job '' m.db", "empty")
	sh(t, 0, `errsink clear m.db && test -z "$(errsink errors m.db)"`, "dropped: 1")
	sh(t, 1, "errsink m.db --cap 0 <in")
	if j := statusOf(t).Jobs[0]; j.Failed != 1 || j.Stored != 0 || j.Copied != 4 || j.Pass != 2 {
		t.Fatalf("got %+v", j)
	}
	sh(t, 0, "errsink reset m.db && errsink status m.db", "no jobs")
}

func TestManyPipelinesCreateOneLedger(t *testing.T) {
	write(t, "in", start, firstHalf, lastHalf, end)
	sh(t, 0, `seq 16 | xargs -P16 -I{} sh -c "sed 's/\"j\"/\"j{}\"/' in | errsink m.db"`)
	jobs := statusOf(t).Jobs
	for _, j := range jobs {
		if j.State != status.Complete || j.Copied != 5 {
			t.Errorf("got %+v", j)
		}
	}
	if len(jobs) != 16 {
		t.Fatalf("%d jobs", len(jobs))
	}
}

// startHalfway leaves an errsink waiting for the rest of its stream, which comes when the file "go" does.
func startHalfway(t *testing.T) *testenv.Process {
	write(t, "head", start, firstHalf)
	write(t, "tail", lastHalf, end)
	p := testenv.Start(t, nil, "{ cat head; until [ -e go ]; do sleep 0.02; done; cat tail; } | errsink m.db")
	p.WaitFor("the first mark", func() bool {
		return strings.Contains(testenv.Sh(t, nil, "errsink status --json m.db").Stdout, `"copied":2`)
	})
	if j := statusOf(t).Jobs[0]; j.State != status.Running {
		t.Fatalf("got %+v", j)
	}
	return p
}

func TestASignalDrains(t *testing.T) {
	p := startHalfway(t)
	p.SignalTool("errsink", syscall.SIGTERM)
	statusOf(t) // by now the signal has arrived
	write(t, "go")
	p.Wait().Want(t, 3)
	if j := statusOf(t).Jobs[0]; j.State != status.Complete {
		t.Fatalf("got %+v", j)
	}
}

func TestAKilledRunIsNotRunning(t *testing.T) {
	p := startHalfway(t)
	p.SignalTool("errsink", syscall.SIGKILL)
	write(t, "go")
	p.Wait()
	if j := statusOf(t).Jobs[0]; j.State != status.Unfinished || j.Copied != 2 {
		t.Fatalf("got %+v", j)
	}
}

func TestWatchAndServe(t *testing.T) {
	write(t, "in", start, firstHalf, failing, end)
	sh(t, 1, "errsink m.db <in")
	watch := testenv.Start(t, nil, "exec errsink status --watch --json m.db")
	watch.WaitOutput(`"state":"failed"`)
	addr := testenv.FreeAddr(t)
	server := testenv.Start(t, nil, fmt.Sprintf("exec errsink serve m.db --listen :%s", strings.Split(addr, ":")[1]))
	server.WaitOutput("serving http://" + addr)
	sh(t, 2, "errsink serve m.db --listen "+addr, "choose another address")

	write(t, "in", start, firstHalf, lastHalf, end)
	sh(t, 0, "errsink m.db <in")
	watch.WaitOutput(`"state":"complete"`)
	for _, p := range []*testenv.Process{watch, server} {
		p.Signal(syscall.SIGTERM)
		p.Wait().Want(t, 0)
	}
}
