package testenv

import "objpipe/internal/fake/s3lab"

// WaitHeld waits until the gate holds a request.
func (p *Process) WaitHeld(gate *s3lab.Gate) {
	p.WaitFor("the held request", func() bool {
		select {
		case <-gate.Held:
			return true
		default:
			return false
		}
	})
}
