package testenv_test

import (
	"slices"
	"strings"
	"syscall"
	"testing"

	"objpipe/internal/testenv"
)

func TestShellIsCleanAndHasTheTools(t *testing.T) {
	t.Setenv("HTTPS_PROXY", "http://127.0.0.1:1")
	t.Setenv("AWS_ACCESS_KEY_ID", "leaked")
	got := testenv.Sh(t, []string{"GIVEN=1"}, `command -v cpobj; echo "$GIVEN $AWS_EC2_METADATA_DISABLED.$HTTPS_PROXY$AWS_ACCESS_KEY_ID"
		echo kept >file; echo warned >&2; exit 3`).Want(t, 3)
	if !slices.Equal(got.Lines(), []string{testenv.Bin(t) + "/cpobj", "1 true."}) || got.Stderr != "warned\n" {
		t.Errorf("got %s", got)
	}
	testenv.Sh(t, nil, "grep kept file").Want(t, 0)
}

func TestSignalReportsTheLastStage(t *testing.T) {
	p := testenv.Start(t, nil, `tail -f /dev/null | bash -c 'trap "exit 7" TERM; echo ready; while :; do sleep 0.01; done'`)
	p.WaitOutput("ready")
	p.WaitFor("the first stage", func() bool { return len(p.Pids("tail")) > 0 })
	p.Signal(syscall.SIGTERM)
	p.Wait().Want(t, 7)
}

func TestKillOneStageOrAll(t *testing.T) {
	p := testenv.Start(t, nil, "sleep 600 | cat; echo stages ${PIPESTATUS[@]}; tail -f /dev/null | cat")
	p.WaitFor("the first stage", func() bool { return p.SignalTool("sleep", syscall.SIGKILL) })
	p.WaitFor("the second pipeline", func() bool { return len(p.Pids("tail")) > 0 })
	if got := p.Kill().Want(t, 137); !strings.Contains(got.Stdout, "stages 137 0") {
		t.Errorf("got %s", got)
	}
}
