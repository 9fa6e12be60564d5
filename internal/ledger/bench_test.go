package ledger

import (
	"bufio"
	"crypto/rand"
	"io"
	mathrand "math/rand/v2"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"objpipe/internal/store"
	"objpipe/internal/stream"
)

// BenchmarkMarks records b.N marks of 1,000 keys. The reference job is -benchtime 5400000x.
func BenchmarkMarks(b *testing.B) {
	for _, c := range []struct {
		name string
		// A mark arrives anywhere among the window marks around it.
		window, failEvery int
	}{{"clean", 10_000, 0}, {"failing", 10_000, 3}, {"any-order", 1 << 30, 0}} {
		b.Run(c.name, func(b *testing.B) {
			l := fresh(b)
			start := plan(b, l, PassAuto).Start
			pipe, feed := io.Pipe()
			go func() { feed.CloseWithError(feedMarks(feed, start, b.N, c.window, c.failEvery)) }()
			reportCPU := measureCPU(b)
			result, err := l.Record(background, stream.NewReader(pipe), RecordOptions{Cap: DefaultCap})
			check(b, err)
			reportCPU()
			b.StopTimer()
			equal(b, "complete", result.Complete, c.failEvery == 0)

			began := time.Now()
			equal(b, "objects", state(b, l, "photos").Objects, int64(b.N)*1000)
			b.ReportMetric(time.Since(began).Seconds()*1000, "status-ms")
			began = time.Now()
			plan(b, l, PassFinish)
			b.ReportMetric(time.Since(began).Seconds()*1000, "plan-ms")
			check(b, l.Close())
			info, err := os.Stat(l.path)
			check(b, err)
			b.ReportMetric(float64(info.Size())/1e6, "file-MB")
		})
	}
}

func feedMarks(out io.Writer, start stream.Start, n, window, failEvery int) error {
	buffered := bufio.NewWriterSize(out, 64<<10)
	w := stream.NewWriter(buffered)
	_ = w.Start(start) // Flush returns the first error
	random := mathrand.New(mathrand.NewPCG(1, 2))
	for base := 0; base < n; base += window {
		for _, i := range random.Perm(min(window, n-base)) {
			var failures []stream.Line
			if i += base; failEvery > 0 && i%failEvery == 0 {
				failures = append(failures, failure(bound(i, n)+"!", store.Denied))
			}
			batch := marked(bound(i, n), bound(i+1, n), 1000, failures...)
			_ = w.Batch(batch.Lines, batch.Mark)
		}
	}
	_ = w.End(stream.End{})
	return buffered.Flush()
}

// BenchmarkAppend spools random keys from 64 senders, with nothing draining them.
func BenchmarkAppend(b *testing.B) {
	spool := fresh(b).NewSpool(0)
	defer measureCPU(b)()
	var sent atomic.Int64
	var senders sync.WaitGroup
	for range 64 {
		senders.Go(func() {
			for sent.Add(1) <= int64(b.N) {
				if err := spool.Append(background, Event{photos.Src, "photos/" + rand.Text()}); err != nil {
					b.Error(err)
					return
				}
			}
		})
	}
	senders.Wait()
}

func measureCPU(b *testing.B) (report func()) {
	used := func() int64 {
		var usage syscall.Rusage
		check(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
		return usage.Utime.Nano() + usage.Stime.Nano()
	}
	before := used()
	b.ResetTimer()
	return func() { b.ReportMetric(float64(used()-before)/float64(b.N), "cpu-ns/op") }
}
