package testenv

import (
	"cmp"
	"math/rand/v2"
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"
)

// Seeds runs a subtest for each seed in OBJPIPE_TEST_SEEDS or, if that is unset,
// in usual. Both are spelled "7" or "1-200".
func Seeds(t *testing.T, usual string, run func(t *testing.T, seed uint64)) {
	from, to, _ := strings.Cut(cmp.Or(os.Getenv("OBJPIPE_TEST_SEEDS"), usual), "-")
	first, errFirst := strconv.ParseUint(from, 10, 32)
	last, errLast := strconv.ParseUint(cmp.Or(to, from), 10, 32)
	if errFirst != nil || errLast != nil || last < first {
		t.Fatal("OBJPIPE_TEST_SEEDS must look like 7 or 1-200")
	}
	for seed := first; seed <= last; seed++ {
		t.Run(strconv.FormatUint(seed, 10), func(t *testing.T) { run(t, seed) })
	}
}

// A Unit is a pipeline that is started again whenever it has ended.
type Unit struct {
	Script string
	// Tools names the stages that Strike chooses among.
	Tools []string
	// Process is the latest run, and nil before the first.
	*Process
}

// Running reports whether the latest run is still going.
func (u *Unit) Running() bool { return u.Process != nil && !u.Exited() }

// Revive starts the unit unless it is running. It stops the test if the last
// run was refused, since no crash may leave a command line unusable.
func (u *Unit) Revive(t testing.TB, env []string) {
	t.Helper()
	if u.Running() {
		return
	}
	if u.Process != nil && u.Wait().Code == 2 {
		t.Fatalf("%s: %s", u.Script, u.Wait())
	}
	u.Process = Start(t, env, u.Script)
}

// Strike signals one stage at random, and reports whether it was running.
func (u *Unit) Strike(random *rand.Rand, sig syscall.Signal) bool {
	tool := u.Tools[random.IntN(len(u.Tools))]
	return u.Running() && u.SignalTool(tool, sig)
}
