package main

import (
	"net"
	"path/filepath"
	"slices"
	"syscall"
	"testing"
	"time"

	"objpipe/internal/stream"
	"objpipe/internal/testenv"
)

func TestLongBatchesAreKeptAndADeadWorkersAreNot(t *testing.T) {
	r := newRig(t)
	r.listing("in", job, pages("hold", 2, 10)...)
	a := r.worker("-name a")
	send := r.start("mqobj send --lease 4s $Q <in")
	r.awaitSeen("a", 2)
	r.worker("-name b").WaitOutput("joined")
	time.Sleep(5 * time.Second)
	if len(r.seen("b")) > 0 {
		t.Fatalf("%v were taken from a living worker", r.seen("b"))
	}
	a.Kill()
	r.write("go", "")
	r.wantDone(send.Wait(), 0, 2, stream.Tally{Copied: 20})
}

func TestARepeatedResultIsPrintedOnce(t *testing.T) {
	r := newRig(t)
	r.listing("in", job, pages("hold", 2, 10)...)
	a := r.worker("-name a")
	send := r.start("(head -n -1 in; until [ -e end ]; do sleep .1; done; tail -1 in) | mqobj send --lease 2s $Q")
	r.awaitSeen("a", 2)
	a.Signal(syscall.SIGSTOP) // cut off, while its child goes on
	r.worker("-name b")
	r.awaitSeen("b", 2)
	r.write("go", "")
	a.Signal(syscall.SIGCONT)
	js := r.jetStream()
	testenv.WaitFor(t, "both workers' results", func() bool { return r.state(js, "result").Msgs >= 4 })
	r.write("end", "")
	r.wantDone(send.Wait(), 0, 2, stream.Tally{Copied: 20})
	r.wantDone(r.sh("mqobj replay $Q"), 0, 2, stream.Tally{Copied: 20})
}

func TestOnlyThePoisonousBatchFails(t *testing.T) {
	for _, poison := range []string{"crash", "murder"} {
		t.Run(poison, func(t *testing.T) {
			r := newRig(t)
			r.listing("in", job, slices.Concat(pages("slow", 2, 10), pages(poison, 1, 7), pages("slow-", 2, 10))...)
			r.start("while mqobj work $Q -- $STUB; [ $? = 137 ]; do :; done")
			o := r.wantDone(r.sh("mqobj send --lease 2s $Q <in"), 1, 5, stream.Tally{Copied: 40, Failed: 7})
			if len(o.lines) != 7 || o.lines[0].Key != poison+"0" || !o.lines[6].Failed() {
				t.Fatalf("%+v", o.lines)
			}
		})
	}
}

func TestAWrongSecretFailsNoBatch(t *testing.T) {
	r := newRig(t)
	r.listing("in", job, pages("k", 2, 10)...)
	send := r.start("mqobj send $Q <in")
	// Often enough to make the batches suspects, and to condemn them if strikes stayed.
	for range 4 {
		r.wantError(r.worker("-name wrong -wrong-secret").Wait(), 3, "the secret is wrong")
	}
	r.worker("")
	r.wantDone(send.Wait(), 0, 2, stream.Tally{Copied: 20})
}

func TestACommandThatIsNoStage(t *testing.T) {
	r := newRig(t)
	r.listing("in", job, pages("k", 1, 1)...)
	send := r.start("mqobj send $Q <in")
	r.wantError(r.sh("mqobj work $Q -- cat"), 2, "neither copies nor verifies")
	r.wantError(r.sh("mqobj work $Q -- echo hello"), 2, "does not print a stream")
	r.wantError(r.sh("mqobj work $Q -- $STUB -no-such-flag"), 2, "before it took any work")
	r.wantError(r.sh("mqobj work $Q -- false"), 3, "before it took any work")
	r.sh("mqobj work --once $Q -- $STUB").Want(t, 0)
	r.wantDone(send.Wait(), 0, 1, stream.Tally{Copied: 1})
}

func TestReadinessAndDrain(t *testing.T) {
	r := newRig(t)
	socket, err := net.ListenPacket("unixgram", filepath.Join(t.TempDir(), "notify"))
	if err != nil {
		t.Fatal(err)
	}
	defer socket.Close()
	w := r.start("NOTIFY_SOCKET=" + socket.LocalAddr().String() + " exec mqobj work $Q -- $STUB")
	note := make([]byte, 100)
	_ = socket.SetDeadline(time.Now().Add(2 * time.Minute))
	if n, _, err := socket.ReadFrom(note); err != nil || string(note[:n]) != "READY=1" {
		t.Fatalf("%q, %v", note, err)
	}

	r.listing("in", job, pages("hold", 6, 1000)...)
	send := r.start("mqobj send $Q <in")
	r.awaitSeen("a", 2)
	w.Signal(syscall.SIGINT)
	w.WaitOutput("finishing")
	r.write("go", "")
	r.wantError(w.Wait(), 0, "2,000 copied")
	r.worker("-name b")
	r.wantDone(send.Wait(), 0, 6, stream.Tally{Copied: 6000})
	if len(r.seen("b")) != 4 {
		t.Fatalf("the second worker did %v", r.seen("b"))
	}
}

func TestServerRestart(t *testing.T) {
	r := newRig(t)
	r.listing("in", job, pages("hold", 30, 1000)...)
	w := r.worker("")
	send := r.start("mqobj send --lease 3s $Q <in")
	r.awaitSeen("a", 2)
	r.stop()
	r.write("go", "")
	w.WaitOutput("lost the connection")
	r.serve()
	r.wantDone(send.Wait(), 0, 30, stream.Tally{Copied: 30_000})
}

func TestAServerThatLostItsDataHangsNobody(t *testing.T) {
	r := newRig(t)
	r.listing("in", job, pages("hold", 3, 1)...)
	r.worker("")
	send := r.start("mqobj send $Q <in")
	r.awaitSeen("a", 3)
	r.stop()
	r.options.StoreDir = t.TempDir()
	r.serve()
	r.wantError(send.Wait(), 3, "has lost data")
	r.write("go", "")
	r.wantDone(r.sh("mqobj send $Q <in"), 0, 3, stream.Tally{Copied: 3})
}

func TestBatchesThatVanishHangNobody(t *testing.T) {
	r := newRig(t)
	r.listing("in", job, pages("k", 3, 1)...)
	send := r.start("mqobj send $Q <in")
	js := r.jetStream()
	testenv.WaitFor(t, "the batches", func() bool { return r.state(js, "work").Msgs == 3 })
	work, err := js.Stream(t.Context(), "objpipe_q_work")
	if err != nil {
		t.Fatal(err)
	}
	if err := work.Purge(t.Context()); err != nil {
		t.Fatal(err)
	}
	r.wantError(send.Wait(), 3, "has lost data")
}
