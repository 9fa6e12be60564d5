package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"objpipe/internal/store"
	"objpipe/internal/stream"
	"objpipe/internal/testenv"
)

// A rig is a NATS server, and a shell in which $Q is a queue on it and $STUB the stub.
type rig struct {
	*testing.T
	addr    string
	env     []string
	options *server.Options
	stop    func()
}

// newRig embeds a server or, with OBJPIPE_TEST_NATS_SERVER, runs that program.
func newRig(t *testing.T, tune ...func(*server.Options)) *rig {
	t.Parallel()
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	r := &rig{T: t, options: serverOptions(t)}
	r.addr = fmt.Sprint("127.0.0.1:", r.options.Port)
	r.env = []string{"Q=nats://" + r.addr + "/q", "STUB=" + self + " stub"}
	for _, f := range tune {
		f(r.options)
	}
	if len(tune) > 0 && os.Getenv("OBJPIPE_TEST_NATS_SERVER") != "" {
		t.Skip("needs the embedded server")
	}
	r.serve()
	return r
}

func serverOptions(t *testing.T) *server.Options {
	return &server.Options{Host: "127.0.0.1", Port: testenv.FreePort(t), JetStream: true, StoreDir: t.TempDir(), NoSigs: true}
}

func (r *rig) serve() {
	if program := os.Getenv("OBJPIPE_TEST_NATS_SERVER"); program != "" {
		p := r.start(fmt.Sprintf("exec %s -js -a 127.0.0.1 -p %d -sd %s", program, r.options.Port, r.options.StoreDir))
		p.WaitOutput("Server is ready")
		r.stop = func() { p.Kill() }
		return
	}
	s := embed(r.T, r.options)
	r.stop = func() { s.Shutdown(); s.WaitForShutdown() }
}

func embed(t *testing.T, options *server.Options) *server.Server {
	s, err := server.NewServer(options.Clone())
	if err != nil {
		t.Fatal(err)
	}
	s.Start()
	t.Cleanup(func() { s.Shutdown(); s.WaitForShutdown() })
	if !s.ReadyForConnections(time.Minute) {
		t.Fatal("the NATS server did not start")
	}
	return s
}

func (r *rig) start(script string) *testenv.Process { return testenv.Start(r.T, r.env, script) }
func (r *rig) sh(script string) testenv.Result      { return r.start(script).Wait() }

// worker starts a worker whose child is the stub with these flags.
func (r *rig) worker(flags string) *testenv.Process {
	return r.start("exec mqobj work $Q -- $STUB " + flags)
}

func (r *rig) write(name, text string) {
	if err := os.WriteFile(filepath.Join(testenv.Dir(r.T), name), []byte(text), 0o600); err != nil {
		r.Fatal(err)
	}
}

// seen returns the first key of each batch that the named stub has read.
func (r *rig) seen(name string) []string {
	text, _ := os.ReadFile(filepath.Join(testenv.Dir(r.T), "seen."+name)) // none yet
	return strings.Fields(string(text))
}

func (r *rig) awaitSeen(name string, n int) {
	r.Helper()
	testenv.WaitFor(r, fmt.Sprint(n, " batches at stub ", name), func() bool { return len(r.seen(name)) >= n })
}

func (r *rig) jetStream() jetstream.JetStream {
	conn, err := nats.Connect(r.addr)
	if err != nil {
		r.Fatal(err)
	}
	r.Cleanup(conn.Close)
	js, err := jetstream.New(conn)
	if err != nil {
		r.Fatal(err)
	}
	return js
}

// state describes one of the queue's streams; it is zero if that is missing.
func (r *rig) state(js jetstream.JetStream, kind string) jetstream.StreamState {
	s, err := js.Stream(r.Context(), "objpipe_q_"+kind)
	if err != nil {
		return jetstream.StreamState{}
	}
	return s.CachedInfo().State
}

var job = stream.Start{Src: "s3://old", Job: "photos"}

// listing writes a stream of these batches, whose marks tile the key space or
// the sequence numbers.
func (r *rig) listing(name string, start stream.Start, batches ...[]string) {
	var text bytes.Buffer
	w := stream.NewWriter(&text)
	err := w.Start(start)
	for i, keys := range batches {
		mark := stream.Mark{Range: &store.Range{}}
		if i > 0 {
			mark.Range.After = fmt.Sprintf("%05d", i)
		}
		if i < len(batches)-1 {
			mark.Range.Upto = fmt.Sprintf("%05d", i+1)
		}
		if start.Events {
			mark = stream.Mark{Seq: &stream.Seq{After: int64(i), Upto: int64(i + 1)}}
		}
		lines := make([]stream.Line, len(keys))
		for i, key := range keys {
			lines[i].Key = key
		}
		err = errors.Join(err, w.Batch(lines, &mark))
	}
	if err := errors.Join(err, w.End(stream.End{})); err != nil {
		r.Fatal(err)
	}
	r.write(name, text.String())
}

// pages returns n batches of size keys. The first key of each starts with prefix.
func pages(prefix string, n, size int) (batches [][]string) {
	for i := range n {
		keys := []string{fmt.Sprint(prefix, i)}
		for j := 1; j < size; j++ {
			keys = append(keys, fmt.Sprint("k", i, "/", j))
		}
		batches = append(batches, keys)
	}
	return batches
}

// An output is a whole stream, read back.
type output struct {
	start stream.Start
	lines []stream.Line
	marks []stream.Mark
	stream.Tally
}

// parse stops the test unless the stream is whole, with no short or repeated mark.
func (r *rig) parse(result testenv.Result) (o output) {
	r.Helper()
	in := stream.NewReader(strings.NewReader(result.Stdout))
	start, err := in.Start()
	if start == nil {
		r.Fatalf("no start (%v): %s", err, result)
	}
	o.start = *start
	covered := map[string]bool{}
	for {
		b, err := in.Next()
		if errors.Is(err, io.EOF) {
			return o
		}
		if err != nil {
			r.Fatalf("%v: %s", err, result)
		}
		if o.lines = append(o.lines, b.Lines...); b.Mark == nil {
			continue
		}
		what := fmt.Sprint(b.Mark.Range, b.Mark.Seq)
		if b.Mark.Short || covered[what] && (b.Mark.Range != nil || b.Mark.Seq != nil) {
			r.Fatalf("the mark for %s is short or repeated: %s", what, result)
		}
		covered[what] = true
		o.marks = append(o.marks, *b.Mark)
		o.Add(b.Mark.Tally)
	}
}

// wantDone checks a run's exit status, marks and tally.
func (r *rig) wantDone(result testenv.Result, code, marks int, tally stream.Tally) output {
	r.Helper()
	o := r.parse(result.Want(r, code))
	if len(o.marks) != marks || o.Tally != tally {
		r.Fatalf("got %d marks and %+v, want %d and %+v: %s", len(o.marks), o.Tally, marks, tally, result)
	}
	return o
}

func (r *rig) wantError(result testenv.Result, code int, text string) {
	r.Helper()
	if !strings.Contains(result.Want(r, code).Stderr, text) {
		r.Fatalf("want %q on stderr: %s", text, result)
	}
}
