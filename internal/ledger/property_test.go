package ledger

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"objpipe/internal/store"
	"objpipe/internal/stream"
)

// Runs cut the work at random, shuffle and repeat their batches, fail keys and
// die. No key may be finished unless it succeeded, and after each whole run the
// counts must be exact.
func TestCountsAreExactHoweverRunsGo(t *testing.T) {
	var keys []string
	for i := range 60 {
		keys = append(keys, fmt.Sprintf("%02d\xfe", i))
	}
	for seed := range uint64(40) {
		random := rand.New(rand.NewPCG(seed, 0))
		l, limit := fresh(t), random.IntN(12)
		outcome := map[string]store.Class{}
		for run := 0; ; run++ {
			p := plan(t, l, PassFinish)
			for _, key := range keys {
				if class, tried := outcome[key]; (!tried || class != "") && !slices.ContainsFunc(p.Todo, func(r store.Range) bool { return r.Contains(key) }) {
					t.Fatalf("seed %d: %q is not done, and not in %q", seed, key, p.Todo)
				}
			}
			if len(p.Todo) == 0 {
				break
			}
			batches := randomBatches(random, keys, p.Todo, max(0, 0.3-0.06*float64(run)))
			end := &stream.End{}
			if random.IntN(2) == 0 {
				batches, end = batches[:random.IntN(len(batches))], nil
			}
			for _, b := range batches {
				for _, key := range keys {
					if b.Mark.Range.Contains(key) {
						outcome[key] = ""
					}
				}
				for _, line := range b.Lines {
					outcome[line.Key] = line.Report.Class
				}
			}
			_, err := l.Record(background, encode(t, p.Start, end, batches...), RecordOptions{Cap: limit})
			if end == nil {
				continue
			}
			check(t, err)
			want := map[string]int64{}
			for _, class := range outcome {
				want[string(class)]++
			}
			copied := want[""]
			delete(want, "")
			j := state(t, l, "photos")
			equal(t, fmt.Sprint("seed ", seed), []any{j.Objects, j.Tally.Copied, j.Classes}, []any{int64(len(keys)), copied, want})
			lines := stored(t, l, Selection{})
			for _, line := range lines {
				equal(t, "stored class", line.Report.Class, outcome[line.Key])
			}
			equal(t, "within the cap", len(lines) <= limit && int64(len(lines)) == j.Stored, true)
		}
		equal(t, "rows", rows(t, l, "ranges")+rows(t, l, "failures"), 1)
	}
}

func randomBatches(random *rand.Rand, keys []string, todo []store.Range, failRate float64) (batches []stream.Batch) {
	for _, r := range todo {
		after, n := r.After, 0
		var failures []stream.Line
		for _, key := range keys {
			if !r.Contains(key) {
				continue
			}
			if n++; random.Float64() < failRate {
				failures = append(failures, failure(key, []store.Class{store.Denied, store.Checksum}[random.IntN(2)]))
			}
			if key != r.Upto && random.IntN(4) == 0 {
				batches = append(batches, marked(after, key, n, failures...))
				after, n, failures = key, 0, nil
			}
		}
		batches = append(batches, marked(after, r.Upto, n, failures...))
	}
	for range len(batches) / 3 {
		batches = append(batches, batches[random.IntN(len(batches))])
	}
	random.Shuffle(len(batches), func(i, j int) { batches[i], batches[j] = batches[j], batches[i] })
	return batches
}
