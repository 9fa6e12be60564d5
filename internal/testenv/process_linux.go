package testenv

import (
	"fmt"
	"os"
	"regexp"
	"strconv"
	"strings"
	"syscall"
)

// ownGroup also ends the child when a test dies without cleaning up.
func ownGroup() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}

// PeakMemory returns the most bytes that each running stage has had resident,
// by name. A finished process's own figure is of no use: it includes the test's.
func (p *Process) PeakMemory() map[string]int64 {
	peaks := map[string]int64{}
	children, _ := os.ReadFile(fmt.Sprintf("/proc/%d/task/%[1]d/children", p.cmd.Process.Pid)) // it may just have ended
	for pid := range strings.FieldsSeq(string(children)) {
		status, _ := os.ReadFile("/proc/" + pid + "/status")
		if m := peakLine.FindSubmatch(status); m != nil {
			kib, _ := strconv.ParseInt(string(m[2]), 10, 64)
			peaks[string(m[1])] = kib << 10
		}
	}
	return peaks
}

var peakLine = regexp.MustCompile(`(?s)^Name:\s+(\S+).*VmHWM:\s+(\d+) kB`)
