package opstest

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"objpipe/internal/fake/s3lab"
	"objpipe/internal/testenv"
)

// A migration is Kodo and CubeFS with the same buckets, which the file "pairs" lists.
type migration struct {
	*testing.T
	old  *testenv.FakeKodo
	new  *testenv.Fake
	addr string
	env  []string
}

const follow = `"$MIGRATE" --listen $ADDR --url http://$ADDR/ pairs m.db`

func newMigration(t *testing.T, buckets ...string) *migration {
	testenv.Need(t, "jq", "flock")
	m := &migration{T: t, old: testenv.Kodo(t, buckets...), new: testenv.CubeFS(t, buckets...), addr: testenv.FreeAddr(t)}
	m.env = slices.Concat(m.old.Env("old", "odd"), m.new.Env("new"),
		[]string{"MIGRATE=" + inRoot(t, "scripts/migrate"), "ADDR=" + m.addr, "OBJPIPE_EVENT_TOKEN=0123456789abcdef0123"})
	var pairs strings.Builder
	for _, b := range buckets {
		for i := range 5 {
			m.old.Put(b, fmt.Sprint("k", i), []byte(fmt.Sprint(b, i)))
		}
		fmt.Fprintf(&pairs, "kodo://old@%s s3://new@%[1]s\n", b)
	}
	write(t, "pairs", pairs.String())
	t.Cleanup(func() { m.sh(`"$MIGRATE" --stop m.db`) })
	return m
}

func (m *migration) sh(script string) testenv.Result {
	m.Helper()
	return testenv.Sh(m.T, m.env, script)
}

// processes returns the command lines of the tools that have this test's ledger.
func (m *migration) processes() []string {
	return m.sh(`pgrep -af "^(evtail|lsobj|errsink) .*$(pwd -P)/m.db"`).Lines()
}

func (m *migration) awaitCopy(bucket, key string) {
	m.Helper()
	testenv.WaitFor(m.T, "a copy of "+key, func() bool { return m.new.Get(bucket, key) != nil })
}

func inRoot(t *testing.T, path string) string { return filepath.Join(testenv.Root(t), path) }

func write(t *testing.T, name, text string) {
	t.Helper()
	if err := os.WriteFile(filepath.Join(testenv.Dir(t), name), []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
}

func wantText(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is not in:\n%s", part, text)
		}
	}
}

func TestOneWrongSecretAmong47(t *testing.T) {
	var buckets []string
	for i := range 47 {
		buckets = append(buckets, fmt.Sprintf("b%02d", i))
	}
	m := newMigration(t, buckets...)
	run := testenv.Start(t, m.env, `sed -i s/old@b13/odd@b13/ pairs; OBJPIPE_ODD_SECRET_KEY=hunter2 `+follow)
	for _, b := range buckets { // so that a busy machine has its time for each
		run.WaitOutput(b + ": subscribe")
	}
	r := run.Wait().Want(t, 3)
	t.Log(r.Stdout)
	wantText(t, r.Stdout, "46 of 47 ready", "ERROR      kodo://odd@b13 ")
	for _, b := range buckets {
		if n := len(m.new.Keys(b)); (n == 5) == (b == "b13") {
			t.Errorf("%s has %d objects", b, n)
		}
	}
	failed := m.sh(`errsink status --json m.db | jq -r '.jobs[] | select(.state == "error") | .src + " " + .error_class'`).Stdout
	if failed != "kodo://odd@b13 credentials\n" {
		t.Errorf("job-level errors: %q", failed)
	}
	m.sh(`! grep -r hunter2 .`).Want(t, 0)
}

func TestFromFollowingToTheLastPass(t *testing.T) {
	t.Parallel()
	m := newMigration(t, "busy", "still")
	wantText(t, m.sh(`sed -i s/old@busy/odd@busy/ pairs; OBJPIPE_ODD_SECRET_KEY=wrong `+follow).Want(t, 3).Stdout, "1 of 2 ready")
	if r := m.sh(follow).Want(t, 0); strings.Count(r.Stdout, "not followed") != 2 {
		t.Errorf("no event has come, yet: %s", r)
	}
	m.old.Put("busy", "fresh", []byte("x"))
	m.awaitCopy("busy", "fresh")

	// No event tells of this loss, and the last verification was clean.
	m.new.Delete("still", "k1")
	r := m.sh(follow).Want(t, 0)
	wantText(t, r.Stdout, "6 objects verified; followed", "5 objects verified; not followed")
	if m.new.Get("still", "k1") == nil {
		t.Error("an old verification passed for a current one")
	}
	if got := m.processes(); len(got) != 5 {
		t.Errorf("want a listener, and evtail and errsink for each bucket: %q", got)
	}
	m.sh(`test $(grep -c 'listening on' m.db.run/listener.log) = 1`).Want(t, 0)

	m.new.Put("still", "foreign", nil, nil)
	wantText(t, m.sh(follow).Want(t, 1).Stdout, "NOT READY  kodo://old@still", "1 of 2 ready")
	m.new.Delete("still", "foreign")

	m.old.SetMeta("busy", "k0", map[string]string{"owner": "silent"})
	wantText(t, m.sh(`"$MIGRATE" --last pairs m.db`).Want(t, 0).Stdout, "2 of 2 ready", "the last pass is done")
	m.sh(`lsobj kodo://old@busy | cmpobj --content --headers s3://new@busy`).Want(t, 0)
	if got := m.processes(); len(got) > 0 {
		t.Errorf("left running: %q", got)
	}

	// The application now owns the destination.
	m.new.Delete("busy", "k2")
	wantText(t, m.sh(follow).Want(t, 1).Stdout, "--reopen")
	if m.new.Get("busy", "k2") != nil {
		t.Error("a deleted key was revived after the last pass")
	}
	m.sh(follow+" --reopen").Want(t, 0)
}

func TestWritesDuringTheLastPass(t *testing.T) {
	t.Parallel()
	m := newMigration(t, "one")
	m.sh(follow).Want(t, 0)
	gate := m.new.Hold(func(c *s3lab.Call) bool { return c.Key == "k0" })
	m.new.Delete("one", "k0")
	last := testenv.Start(t, m.env, `"$MIGRATE" --last pairs m.db`)
	last.WaitHeld(gate)
	m.old.Put("one", "brief", nil)
	m.old.Delete("one", "brief")
	if err := m.old.Drain(t.Context()); err != nil {
		t.Fatal(err)
	}
	gate.Release()
	wantText(t, last.Wait().Want(t, 1).Stdout, "NOT READY")
	m.sh(`"$MIGRATE" --last pairs m.db`).Want(t, 0)
}

func TestKilledRunCarriesOn(t *testing.T) {
	t.Parallel()
	for signal, status := range map[syscall.Signal]int{syscall.SIGKILL: 137, syscall.SIGTERM: 3} {
		t.Run(signal.String(), func(t *testing.T) {
			t.Parallel()
			m := newMigration(t, "first", "second")
			var stuck atomic.Bool
			m.old.SetHook(func(_ string, _ http.ResponseWriter, r *http.Request) bool {
				if r.URL.Path != "/list" || r.URL.Query().Get("bucket") != "second" {
					return false
				}
				stuck.Store(true)
				<-r.Context().Done()
				return true
			})
			run := testenv.Start(t, m.env, `exec "$MIGRATE" --no-follow -P 1 pairs m.db`)
			run.WaitFor("the second bucket", stuck.Load)
			wantText(t, m.sh(`ln -s m.db link.db; "$MIGRATE" --no-follow pairs link.db`).Want(t, 2).Stderr, "another migrate")
			run.Signal(signal)
			run.Wait().Want(t, status)
			testenv.WaitFor(t, "the pipelines to die", func() bool { return len(m.processes()) == 0 })

			m.old.SetHook(nil)
			wantText(t, m.sh(`"$MIGRATE" --no-follow pairs m.db`).Want(t, 0).Stdout, "2 of 2 ready")
			m.sh(`errsink status --json m.db | jq -e '[.jobs[] | select(.kind == "copy") | [.pass, .copied]] == [[1, 5], [1, 5]]'`).Want(t, 0)
		})
	}
}

func TestPairsFile(t *testing.T) {
	t.Parallel()
	m := newMigration(t)
	m.sh(`mkdir a '$(touch ran) *'; echo 1 >a/x; echo 2 >'$(touch ran) *'/y`).Want(t, 0)
	for line, want := range map[string]string{
		"a":                    "want the two words",
		"a b c":                "want the two words",
		`"a" b`:                "quotes",
		`a b\`:                 "it ends in a backslash",
		"SRC DST":              "is not a directory",
		"s3://k:hunter2@h/b c": "a location is",
		"s3://b kodo://c":      "DST must be",
		"./a/ c":               "line 1 has the same SRC",
		"s3://b/\xd5\xd5 c":    "UTF-8",
		"s3://b c\u00a0":       "invisible",
	} {
		write(t, "pairs", "a out\n"+line+"\n")
		r := m.sh(follow).Want(t, 2)
		if wantText(t, r.Stderr, "pairs: line 2", want); strings.Contains(r.Stderr, "hunter2") {
			t.Errorf("the secret is shown: %s", r)
		}
	}
	write(t, "pairs", "\uFEFF# SRC DST\r\n\r\n a\tout#1 # note\r\n$(touch\\ ran)\\ * 照片\\\\")
	m.sh(`"$MIGRATE" --no-follow --cp --typo pairs m.db`).Want(t, 2)
	m.sh(`test ! -e out && test ! -e m.db && test ! -e m.db.run`).Want(t, 0)
	wantText(t, m.sh(`"$MIGRATE" --listen $ADDR pairs m.db`).Want(t, 0).Stdout, "2 of 2 ready")
	m.sh(`cmp a/x 'out#1/x' && test -s '照片\/y' && test ! -e ran`).Want(t, 0)
	wantText(t, m.sh(`"$MIGRATE" --listen $ADDR pairs other.db`).Want(t, 2).Stderr, "the listener did not start")
	m.sh(`"$MIGRATE" --stop m.db && "$MIGRATE" --no-follow pairs m.db`).Want(t, 0)
	wantText(t, m.sh(`echo a elsewhere >pairs; "$MIGRATE" --no-follow pairs m.db`).Want(t, 3).Stdout, "ERROR", "0 of 1 ready")
}

func TestInterruptedVerification(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		between string
		resumed bool
	}{
		"the listener stayed up": {":", true},
		"events may be lost":     {`"$MIGRATE" --stop m.db`, false},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			m := newMigration(t, "one")
			const deep = follow + " --cmp --content"
			m.sh(deep).Want(t, 0)
			m.old.Put("one", "fresh", []byte("x"))
			m.awaitCopy("one", "fresh")
			began := func() string {
				return m.sh(`errsink status --json m.db | jq -r '.jobs[] | select(.kind == "verify") | .pass_began'`).Stdout
			}
			gate := m.new.Hold(func(c *s3lab.Call) bool { return c.Key == "k0" })
			defer gate.Release()
			run := testenv.Start(t, m.env, deep)
			run.WaitHeld(gate)
			var first string
			run.WaitFor("the verification's start", func() bool { first = began(); return first != "" })
			run.Kill()
			testenv.WaitFor(t, "only following to be left", func() bool { return len(m.processes()) == 3 })

			m.sh(c.between+"; "+deep).Want(t, 0)
			if resumed := began() == first; resumed != c.resumed {
				t.Errorf("resumed: %v", resumed)
			}
			if got := m.processes(); len(got) != 3 {
				t.Errorf("want one listener and one follower: %q", got)
			}
		})
	}
}
