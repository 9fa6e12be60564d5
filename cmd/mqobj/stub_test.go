package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"objpipe/internal/store"
	"objpipe/internal/stream"
)

// TestMain lets the test binary act as a worker's child: "$STUB [flags]".
func TestMain(m *testing.M) {
	if len(os.Args) > 1 && os.Args[1] == "stub" {
		os.Exit(runStub(os.Args[2:]))
	}
	// The tests mostly wait for leases to run out.
	if err := flag.Set("test.parallel", "8"); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

// A stub is a stage that copies nothing, and misbehaves on keys that ask for it:
//
//	hold…     waits until the file "go" exists
//	fail…     fails
//	crash…    kills the stub
//	murder…   kills the worker
//	extra-N   reports N long extra keys
//
// It appends the first key of each batch that it reads to the file seen.NAME.
type stub struct {
	name        string
	wrongSecret bool
	out         *stream.Writer
}

func runStub(args []string) int {
	s := stub{out: stream.NewWriter(os.Stdout)}
	flags := flag.NewFlagSet("stub", flag.ExitOnError)
	var route stream.Route
	flags.StringVar(&s.name, "name", "a", "")
	flags.StringVar(&route.Stage, "stage", stream.StageCopy, "")
	flags.StringVar(&route.Dst, "dst", "s3://new", "")
	flags.BoolVar(&s.wrongSecret, "wrong-secret", false, "")
	dryRun := flags.Bool("dry-run", false, "")
	_ = flags.Parse(args)

	in := stream.NewReader(os.Stdin)
	start, err := in.Start()
	if err != nil {
		return 3
	}
	start.Route, start.DryRun = route, *dryRun // it leaves the check to the worker
	_ = s.out.Start(*start)
	var batches sync.WaitGroup
	var lines []stream.Line
	for {
		b, err := in.Next()
		if err != nil {
			batches.Wait()
			if !errors.Is(err, io.EOF) {
				return 3
			}
			_ = s.out.End(stream.End{})
			return 0
		}
		if lines = append(lines, b.Lines...); b.Mark == nil {
			continue
		}
		whole := lines
		lines = nil
		if len(whole) > 0 {
			seen, _ := os.OpenFile("seen."+s.name, os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o644)
			fmt.Fprintln(seen, whole[0].Key)
			seen.Close()
			if s.wrongSecret {
				b.Mark.Short = true
				_ = s.out.Batch(nil, b.Mark)
				time.Sleep(3 * time.Second) // as if a large object were still in flight
				_ = s.out.End(stream.End{Error: "the secret is wrong", Class: store.Credentials})
				return 3
			}
		}
		batches.Go(func() { s.settle(whole, b.Mark) })
	}
}

func (s *stub) settle(lines []stream.Line, mark *stream.Mark) {
	var reports []stream.Line
	report := func(key string, r stream.Report) {
		reports = append(reports, stream.Line{Object: store.Object{Key: key}, Report: &r})
	}
	mark.Listed = len(lines)
	for _, line := range lines {
		switch key := line.Key; {
		case strings.HasPrefix(key, "hold"):
			for _, err := os.Stat("go"); err != nil; _, err = os.Stat("go") {
				time.Sleep(20 * time.Millisecond)
			}
		case strings.HasPrefix(key, "slow"):
			time.Sleep(300 * time.Millisecond)
		case strings.HasPrefix(key, "crash"):
			time.Sleep(50 * time.Millisecond) // so that it has company
			os.Exit(2)                        // as a panic does
		case strings.HasPrefix(key, "murder"):
			_ = syscall.Kill(os.Getppid(), syscall.SIGKILL)
			os.Exit(2)
		case strings.HasPrefix(key, "fail"):
			report(key, stream.Report{Class: store.Denied, Error: "no"})
			mark.Failed++
			continue
		case strings.HasPrefix(key, "extra-"):
			n, _ := strconv.Atoi(key[len("extra-"):])
			for i := range n {
				report(fmt.Sprintf("%s/%0200d", key, i), stream.Report{Diff: stream.Extra})
				mark.Differ++
			}
		}
		mark.Copied++
	}
	_ = s.out.Batch(reports, mark)
}
