package opstest

import (
	"os/exec"
	"path/filepath"
	"testing"

	"objpipe/internal/testenv"
)

func TestDemo(t *testing.T) {
	t.Parallel()
	testenv.Need(t, "curl", "make")
	bin := filepath.Join(testenv.Dir(t), "bin")
	if out, err := exec.Command("go", "build", "-buildvcs=false", "-o", bin+"/", "objpipe/internal/fake/cmd/fakes").CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	r := testenv.Sh(t, []string{"ROOT=" + testenv.Root(t), "OBJPIPE_BIN=" + bin},
		`mkdir tmp && TMPDIR=$PWD/tmp make -C "$ROOT" demo && rmdir tmp`).Want(t, 0)
	wantText(t, r.Stdout, "kill -9", "unfinished", "1 of 1 ready", "The demo passed")
}

func TestGeneratedManualsAndCompletions(t *testing.T) {
	t.Parallel()
	testenv.Sh(t, nil, `for tool in lsobj cpobj cmpobj evtail errsink mqobj srvobj; do
		for kind in man bash zsh fish; do
			$tool --generate $kind >$tool.$kind || exit
			for flag in $($tool --help | sed -n 's/^   --\([a-z-]*\).*/\1/p' | grep -vxE 'help|version'); do
				grep -qE -e "(--|-l )$flag" $tool.$kind || { echo $tool.$kind lacks $flag; exit 1; }
			done
		done
	done`).Want(t, 0)
	r := testenv.Sh(t, nil, `. errsink.bash; COMP_WORDS=(errsink status --j); _objpipe_errsink errsink --j; echo "${COMPREPLY[@]}"`).Want(t, 0)
	if r.Stdout != "--json\n" {
		t.Errorf("errsink status --j completes to %q", r.Stdout)
	}
}
