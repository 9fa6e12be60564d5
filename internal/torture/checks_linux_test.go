package torture

import (
	"encoding/json"
	"os"
	"slices"
	"strings"

	"objpipe/internal/testenv"
)

// memoryLimit is what docs/tools/cpobj.md allows a tool with the smallest --buffer.
const memoryLimit = 10*mib + 100e6

// differences returns what the destination holds under each key that it has
// wrong, including keys that nobody ever wrote.
func (w *world) differences() map[string]state {
	held := map[string]state{}
	for _, o := range w.dst.List("dst") {
		held[o.Key] = stateOf(o)
	}
	wrong := map[string]state{}
	for _, key := range slices.Concat(w.keys(), w.dst.Keys("dst")) {
		if r := w.get(key); held[key] != r.want() {
			wrong[key] = held[key]
		}
	}
	return wrong
}

// wantEqual holds the destination to the model, for the keys that the promise covers.
func (w *world) wantEqual(promise int, when string, covers func(record) bool) {
	for key, got := range w.differences() {
		if r := w.get(key); covers(r) {
			w.breach(promise, key, "%s the destination has %v, not %v", when, got, r.want())
		}
	}
	w.stopIfBroken()
}

func everyKey(record) bool { return true }

func (w *world) stopIfBroken() {
	if broken := w.broken(); len(broken) > 0 {
		w.t.Fatal(strings.Join(broken[:min(len(broken), 3)], "\n"))
	}
}

// watch checks a run's memory, and stops the test at the first broken promise.
func (w *world) watch(p *testenv.Process) {
	for tool, peak := range p.PeakMemory() {
		w.peaks[tool] = max(w.peaks[tool], peak/mib)
		// The race detector's own memory is not the tool's.
		if peak > memoryLimit && !strings.Contains(os.Getenv("OBJPIPE_TEST_BUILDFLAGS"), "-race") {
			w.breach(7, tool, "it has used %d MiB", peak/mib)
		}
	}
	w.stopIfBroken()
}

// ended notes how a run ended. Whatever else happened, no tool may have crashed.
func (w *world) ended(name string, p *testenv.Process) testenv.Result {
	r := p.Wait()
	w.note("%s ends with %d\n\t%s", name, r.Code, strings.ReplaceAll(strings.TrimSpace(r.Stderr[max(0, len(r.Stderr)-1000):]), "\n", "\n\t"))
	for _, sign := range []string{"panic:", "fatal error:", "DATA RACE", "malformed", "SIGBUS"} {
		if strings.Contains(r.Stderr, sign) {
			w.t.Fatalf("%s: %s", name, r)
		}
	}
	return r
}

// A report is a stage's line about one key.
type report struct{ Key, Class, Diff string }

func (w *world) reports(r testenv.Result) map[string]report {
	found := map[string]report{}
	for _, text := range r.Lines() {
		var line report
		if err := json.Unmarshal([]byte(text), &line); err != nil {
			w.t.Fatalf("%q: %v", text, err)
		}
		if line.Key != "" {
			found[line.Key] = line
		}
	}
	return found
}
