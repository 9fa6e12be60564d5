package weather

import (
	"io"
	"net/http"
	"strconv"
	"time"
)

// A Fault is one way in which a request goes wrong.
type Fault string

// The faults, by the names that the weather verb takes.
const (
	Busy    Fault = "503"     // the provider's "slow down"
	Broken  Fault = "500"     // the provider's internal error
	Reset   Fault = "reset"   // the connection closes before any reply
	Cut     Fault = "cut"     // a body ends halfway; a write is stored but its reply is lost
	Stall   Fault = "stall"   // as Cut, but the connection stays open and silent
	Trickle Fault = "trickle" // a body moves one byte at a time
	Flip    Fault = "flip"    // one bit of an object changes in transit
	Short   Fault = "short"   // a listing page holds ShortPage keys
)

// ShortPage is the number of keys in a Short page.
const ShortPage = 3

var (
	// QuickFaults are those that a client notices without waiting.
	QuickFaults = []Fault{Busy, Broken, Reset, Cut, Flip, Short}
	// AllFaults adds those that only a timeout ends.
	AllFaults = []Fault{Busy, Broken, Reset, Cut, Flip, Short, Stall, Trickle}
)

// longestWait frees a handler whose client never gives up.
const longestWait = 10 * time.Minute

// An Exchange is one request and its reply, under a fault or ("") none.
type Exchange struct {
	W     http.ResponseWriter
	R     *http.Request
	Fault Fault
	pause time.Duration
}

// Send writes a reply whose body is the chunks, under Cut, Stall or Trickle.
func (e *Exchange) Send(status int, chunks ...[]byte) {
	size := sizeOf(chunks)
	e.W.Header().Set("Content-Length", strconv.Itoa(size))
	e.W.WriteHeader(status)
	left := size
	if size > 1 && e.LosesReply() {
		left = size / 2
	}
	for _, chunk := range chunks {
		chunk = chunk[:min(len(chunk), left)]
		left -= len(chunk)
		if e.Fault == Trickle {
			e.trickle(chunk)
		} else if _, err := e.W.Write(chunk); err != nil {
			return
		}
	}
	if size > 1 && e.LosesReply() {
		e.flush()
		e.HangUp()
	}
}

// SendObject is Send for an object's bytes, which Flip damages too.
func (e *Exchange) SendObject(status int, chunks ...[]byte) {
	if size := sizeOf(chunks); e.Fault == Flip && size > 0 {
		damaged := make([]byte, 0, size)
		for _, chunk := range chunks {
			damaged = append(damaged, chunk...)
		}
		damaged[size/2] ^= 1
		chunks = [][]byte{damaged}
	}
	e.Send(status, chunks...)
}

func sizeOf(chunks [][]byte) (size int) {
	for _, chunk := range chunks {
		size += len(chunk)
	}
	return size
}

func (e *Exchange) trickle(data []byte) {
	for i := range data {
		_, _ = e.W.Write(data[i : i+1])
		e.flush()
		if !e.wait(e.pause) {
			panic(http.ErrAbortHandler)
		}
	}
}

// TrickleUpload reads the request's body a byte at a time and never answers.
func (e *Exchange) TrickleUpload() {
	for end := time.Now().Add(longestWait); time.Now().Before(end) && e.wait(e.pause); {
		_, _ = io.CopyN(io.Discard, e.R.Body, 1)
	}
	panic(http.ErrAbortHandler)
}

// LosesReply reports whether the reply must end early, with HangUp.
func (e *Exchange) LosesReply() bool { return e.Fault == Cut || e.Fault == Stall }

// HangUp drops the connection: at once, or for a Stall when the client gives
// up. It does not return.
func (e *Exchange) HangUp() {
	if e.Fault == Stall {
		e.wait(longestWait)
	}
	panic(http.ErrAbortHandler)
}

func (e *Exchange) flush() { _ = http.NewResponseController(e.W).Flush() }

// wait reports whether the client is still there after d.
func (e *Exchange) wait(d time.Duration) bool {
	select {
	case <-e.R.Context().Done():
		return false
	case <-time.After(d):
		return true
	}
}
