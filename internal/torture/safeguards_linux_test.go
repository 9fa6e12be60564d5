package torture

import (
	"bytes"
	"cmp"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"testing"

	"objpipe/internal/testenv"
)

// A safeguard is taken out by replacing one piece of text in one file.
type safeguard struct {
	name, file, text, without string
	// promises matches the numbers of those that must then be seen to break.
	promises string
	// firstSeed is where the search for a seed that notices starts.
	firstSeed int
}

var safeguards = []safeguard{
	{
		name: "second-look", file: "reconcile/copier.go", promises: "3",
		text: "if !sameState(t.basis, now) {", without: "if false && now == nil {",
	},
	{
		name: "download-checksum", file: "reconcile/proof.go", promises: "6",
		text: "case proof.Local,", without: "case true,",
	},
	{
		name: "ownership", file: "reconcile/decide.go", promises: "5",
		text: "ours := overwrite || v.origin != nil", without: "ours := true",
	},
	{
		name: "append-before-answer", file: "events/listener.go", promises: "3",
		text:    "if err := l.Sink.Append(ctx, events...); err != nil {",
		without: "go l.Sink.Append(context.Background(), events...); if err != nil {",
	},
	{
		name: "tombstones", file: "reconcile/pair.go", promises: "4",
		text: "if p.Tombstones == nil {", without: "if true {",
	},
	{
		name: "read-only-source", file: "reconcile/copier.go", promises: "5",
		text:    "if err := c.dst.Delete(ctx, dst);",
		without: "if s, ok := c.src.(store.Destination); ok { _ = s.Delete(ctx, dst) }; if err := c.dst.Delete(ctx, dst);",
	},
	{
		name: "conflicts-fail", file: "reconcile/copier.go", promises: "1",
		text: "case conflict:\n\t\treturn errConflict", without: "case conflict:",
	},
	{
		name: "buffer-budget", file: "reconcile/buffers.go", promises: "7", firstSeed: heavyEvery,
		text: "semaphore.NewWeighted(budget)", without: "semaphore.NewWeighted(budget << 10)",
	},
}

// TestEachSafeguardIsMissed shows that TestMigration can fail.
func TestEachSafeguardIsMissed(t *testing.T) {
	if os.Getenv("OBJPIPE_TEST_SAFEGUARDS") == "" {
		t.Skip("set OBJPIPE_TEST_SAFEGUARDS=1; it builds the tools once for each safeguard")
	}
	const seeds = 30
	for _, s := range safeguards {
		t.Run(s.name, func(t *testing.T) {
			t.Parallel()
			flags, objection := "-overlay="+s.overlay(t), regexp.MustCompile(`promise (`+s.promises+`) is broken.*`)
			for i := range seeds {
				seed := strconv.Itoa(cmp.Or(s.firstSeed, 1) + i)
				cmd := exec.Command(os.Args[0], "-test.run=^TestMigration$")
				cmd.Env = append(os.Environ(), "OBJPIPE_TEST_BUILDFLAGS="+flags, "OBJPIPE_TEST_SEEDS="+seed)
				out, err := cmd.CombinedOutput()
				if found := objection.Find(out); found != nil {
					t.Logf("seed %s: %s", seed, found)
					return
				} else if err != nil {
					t.Fatalf("seed %s failed in another way: %s", seed, out)
				}
			}
			t.Errorf("%d seeds passed without it", seeds)
		})
	}
}

// overlay writes the go build overlay that lacks the safeguard. Its path stays
// the same, because the tools are kept once for each set of build flags.
func (s safeguard) overlay(t *testing.T) string {
	file := filepath.Join(testenv.Root(t), "internal", s.file)
	code, err := os.ReadFile(file)
	if err != nil || bytes.Count(code, []byte(s.text)) != 1 {
		t.Fatalf("%s must hold %q once: %v", s.file, s.text, err)
	}
	base := testenv.Bin(t) + "-" + s.name
	err = errors.Join(
		os.WriteFile(base+".go", bytes.Replace(code, []byte(s.text), []byte(s.without), 1), 0o644),
		os.WriteFile(base+".json", asJSON(object{"Replace": object{file: base + ".go"}}), 0o644))
	if err != nil {
		t.Fatal(err)
	}
	return base + ".json"
}
