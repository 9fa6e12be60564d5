package queue

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"sync/atomic"
	"syscall"
	"time"

	"objpipe/internal/cli"
	"objpipe/internal/store"
	"objpipe/internal/stream"
)

// stopGrace is how long a child has to exit by itself, and again after SIGTERM.
const stopGrace = 5 * time.Second

// errCrashed marks a child that stopped without saying why.
var errCrashed = errors.New("the child died")

// A child is a running stage, such as cpobj, and the one stream that it takes.
type child struct {
	cmd *exec.Cmd

	input     chan []byte
	unwritten atomic.Int32
	written   chan struct{} // nudged after each write

	// start is set before the first output, and err before outputs is closed.
	start   stream.Start
	outputs chan stream.Batch
	err     error
}

func startChild(command []string, maxQueued int) (*child, error) {
	c := &child{
		cmd:   exec.Command(command[0], command[1:]...),
		input: make(chan []byte, maxQueued), written: make(chan struct{}, 1), outputs: make(chan stream.Batch),
	}
	c.cmd.Stderr, c.cmd.SysProcAttr = os.Stderr, childAttributes()
	stdin, errIn := c.cmd.StdinPipe()
	stdout, errOut := c.cmd.StdoutPipe()
	if err := errors.Join(errIn, errOut); err != nil {
		return nil, err
	}
	if err := c.cmd.Start(); err != nil {
		return nil, cli.Usagef("cannot run the worker's command: %v", err)
	}
	go func() {
		defer stdin.Close()
		for text := range c.input {
			_, _ = stdin.Write(text) // the child's output and status say why it left
			c.unwritten.Add(-1)
			nudge(c.written)
		}
		_ = stream.NewWriter(stdin).End(stream.End{})
	}()
	go func() {
		defer close(c.outputs)
		c.err = c.wait(c.read(stdout), stdin)
	}()
	return c, nil
}

// feed queues text for the child's input.
func (c *child) feed(text []byte) {
	c.unwritten.Add(1)
	c.input <- text
}

// hungry reports whether the child has taken all that it was fed.
func (c *child) hungry() bool { return c.unwritten.Load() == 0 }

func (c *child) read(stdout io.Reader) error {
	in := stream.NewReader(stdout)
	start, err := in.Start()
	if err != nil && errors.Is(err, stream.ErrCutShort) {
		return err
	}
	if start == nil {
		return cli.Usagef("the worker's command does not print a stream with control lines; run cpobj or cmpobj")
	}
	c.start = *start
	for {
		b, err := in.Next()
		if err != nil {
			return err
		}
		c.outputs <- b
	}
}

// wait reaps a child whose output ended with readErr, and says why it ended.
func (c *child) wait(readErr error, stdin io.Closer) error {
	stdin.Close()
	kill := time.AfterFunc(stopGrace, func() { c.signal(syscall.SIGKILL) })
	defer kill.Stop()
	_ = c.cmd.Wait() // ProcessState has the answer
	if said, ok := errors.AsType[*stream.UpstreamError](readErr); ok {
		return store.Errorf(said.End.Class, "the child stopped: %s", said.End.Error)
	}
	if store.ClassOf(readErr) == store.Config {
		return readErr
	}
	return fmt.Errorf("%w (%s)", errCrashed, c.cmd.ProcessState)
}

// signal reaches the child and whatever a wrapper script has started.
func (c *child) signal(sig syscall.Signal) { _ = syscall.Kill(-c.cmd.Process.Pid, sig) }

// stop ends the child's input and waits for it to exit. A busy child's work is
// no longer wanted, so it is told to stop.
func (c *child) stop(busy bool) {
	close(c.input)
	patience := stopGrace
	if busy {
		patience = 0
	}
	term := time.AfterFunc(patience, func() { c.signal(syscall.SIGTERM) })
	defer term.Stop()
	kill := time.AfterFunc(patience+stopGrace, func() { c.signal(syscall.SIGKILL) })
	defer kill.Stop()
	for range c.outputs {
	}
}
