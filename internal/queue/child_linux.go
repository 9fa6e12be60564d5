package queue

import "syscall"

// childAttributes keeps a terminal's Ctrl-C from the child, which the worker
// drains itself, and takes the child along if the worker is killed.
func childAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}
