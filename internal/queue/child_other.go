//go:build !linux

package queue

import "syscall"

// childAttributes keeps a terminal's Ctrl-C from the child, which the worker
// drains itself. If the worker is killed, the child stops at the end of its input.
func childAttributes() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setpgid: true} }
