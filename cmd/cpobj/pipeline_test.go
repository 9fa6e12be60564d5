package main

import (
	"strings"
	"syscall"
	"testing"

	"objpipe/internal/fake/s3lab"
	"objpipe/internal/fake/weather"
	"objpipe/internal/store"
	"objpipe/internal/testenv"
)

func TestMistakesChangeNothing(t *testing.T) {
	s := newScene(t, 3)
	for _, c := range []struct {
		exit         int
		script, says string
	}{
		{2, "cpobj", "DST is missing"},
		{2, "cpobj a b c", "want [SRC] DST"},
		{2, `cpobj s3://l@src ""`, "none of them empty"},
		{2, copyAll + " --dryrun", "not defined"},
		{2, copyAll + " -j", "needs an argument"},
		{2, copyAll + " -j 0", "-j must be"},
		{2, copyAll + " --buffer 1MiB", "at least 10MiB"},
		{2, "lsobj s3://l@src | cpobj s3://l@other s3://l@dst", "the stream lists"},
		{2, "lsobj s3://l@src | cpobj s3://l@src", "overlap"},
		{2, "mkdir d; touch d/f; lsobj d | cpobj d/in || { s=$?; test ! -e d/in && exit $s; }", "overlap"},
		{2, "lsobj s3://l@src | cpobj kodo://dst", "only be a source"},
		{2, `echo '{"key":"a"}' | cpobj s3://l@dst`, "names no source"},
		{3, "true | cpobj s3://l@src s3://l@dst", "empty"},
		{3, "echo a.jpg | cpobj s3://l@src s3://l@dst", "line 1"},
		{3, "lsobj s3://l@nope | cpobj s3://l@dst", "nope"},
		{3, "lsobj s3://l@src | cpobj s3://l@nope | errsink m.db", "nope"},
		{3, "lsobj s3://l@src | OBJPIPE_L_SECRET_KEY=wrong cpobj s3://l@dst", "SignatureDoesNotMatch"},
		{3, "lsobj s3://l@src | head -1 | cpobj s3://l@dst", "no end line"},
		{3, copyAll + " --tombstones ./nowhere", "nowhere"},
		{0, copyAll + " --dry-run", "3 copied"},
	} {
		if r := s.run(c.exit, c.script); !strings.Contains(r.Stderr, c.says) || len(s.Keys("dst")) > 0 {
			t.Errorf("%s: want %q and no copy, got %s", c.script, c.says, r)
		}
	}
}

func TestVariablesStandInForArguments(t *testing.T) {
	s := newScene(t, 3)
	r := s.run(0, "export OBJPIPE_SRC=s3://l@src OBJPIPE_DST=s3://l@dst; lsobj | cpobj -v")
	s.wantEqual()
	if n := strings.Count(r.Stdout, `"result":"copied"`); n != 3 {
		t.Errorf("-v printed %d results:\n%s", n, r)
	}
}

func TestNothingButFailuresStopsTheRun(t *testing.T) {
	s := newScene(t, 8000)
	s.Refuse(func(string, string) bool { return true })
	r := s.run(3, copyAll)
	if puts := s.Counts()[s3lab.OpPut]; puts > 2000 || !strings.Contains(r.Stderr, "none succeeded") {
		t.Errorf("%d writes were tried:\n%s", puts, r)
	}
}

func TestRefusedWritesAreCopiedOnceAllowed(t *testing.T) {
	const job = "lsobj --state m.db s3://l@src | cpobj s3://l@dst | errsink m.db"
	s := newScene(t, 8000)
	firstAllowed := s.Keys("src")[1600]
	s.Refuse(func(_, key string) bool { return key < firstAllowed })
	s.run(1, job)
	if stored := len(s.run(0, "errsink errors m.db").Lines()); stored != 1000 || s.Diff("src", "dst").Missing != 1600 {
		t.Fatalf("%d failures stored, %+v", stored, s.Diff("src", "dst"))
	}
	s.Refuse(nil)
	s.run(0, "errsink errors m.db | head -10 | cpobj s3://l@src s3://l@dst | errsink m.db")
	if stored := len(s.run(0, "errsink errors m.db").Lines()); stored != 990 {
		t.Errorf("%d failures are stored after 10 were mended", stored)
	}
	s.run(0, job)
	s.wantEqual()
	if r := s.run(0, "errsink errors m.db"); r.Stdout != "" {
		t.Errorf("failures remain:\n%s", r)
	}
}

func TestASlowObjectHoldsBackOnlyItsOwnMark(t *testing.T) {
	s := newScene(t, 3500)
	first := s.Keys("src")[0]
	gate := s.Hold(func(c *s3lab.Call) bool { return c.Op == s3lab.OpGet && c.Key == first })
	p := s.start("lsobj -j 1 s3://l@src | cpobj --stall-timeout 10m s3://l@dst")
	p.WaitFor("the other marks", func() bool { return strings.Count(p.Stdout(), `"type":"mark"`) == 3 })
	if strings.Contains(p.Stdout(), `"after":""`) {
		t.Errorf("the slow object's mark was passed on:\n%s", p.Stdout())
	}
	gate.Release()
	p.Wait().Want(t, 0)
	s.wantEqual()
}

func TestTheFirstSignalDrainsAndTheSecondQuits(t *testing.T) {
	for _, signals := range []int{1, 2} {
		t.Run(strings.Repeat("signal ", signals), func(t *testing.T) {
			s := newScene(t, 2000)
			gate := s.Hold(func(c *s3lab.Call) bool { return c.Op == s3lab.OpPut })
			defer gate.Release()
			p := s.start("lsobj s3://l@src >list; cpobj -j 1 --stall-timeout 10m s3://l@dst <list")
			p.WaitHeld(gate)
			p.SignalTool("cpobj", syscall.SIGTERM)
			p.WaitOutput("finishing")
			if signals == 2 {
				p.SignalTool("cpobj", syscall.SIGTERM)
			} else {
				gate.Release()
			}
			r := p.Wait().Want(t, 3)
			if copied := len(s.Keys("dst")); copied > 2 || (copied > 0) != (signals == 1) || strings.Contains(r.Stdout, "interrupted") != (signals == 1) {
				t.Errorf("%d objects were copied:\n%s", copied, r)
			}
		})
	}
}

func TestAClosedPipeCutsTheRunShort(t *testing.T) {
	s := newScene(t, 8000)
	s.run(3, "lsobj s3://l@src | cpobj s3://l@dst | head -1; exit ${PIPESTATUS[1]}")
	if s.Diff("src", "dst").Missing == 0 {
		t.Error("the copy went on with nobody to record it")
	}
}

func TestAFailingListingDeletesNothing(t *testing.T) {
	s := newScene(t, 30)
	s.run(0, copyAll)
	for _, bucket := range []string{"src", "dst"} {
		s.SetHook(func(c *s3lab.Call) bool {
			if c.Op == s3lab.OpList && c.Bucket == bucket {
				c.Fault = weather.Cut
			}
			return false
		})
		testenv.Sh(t, s.Env("l"), "lsobj --attempts 2 s3://l@src | cpobj --attempts 2 --delete s3://l@dst | errsink "+bucket+".db").Want(t, 3)
		s.wantEqual()
	}
}

func TestAMistypedKeyDoesNotPassInSilence(t *testing.T) {
	s := newScene(t, 0)
	s.Put("src", "k", []byte("x"), nil)
	for _, tool := range []string{"cpobj", "cmpobj"} {
		wantFailure(t, s.run(1, "echo 'k ' | "+tool+" --keys s3://l@src s3://l@dst"), "k ", store.NotFound)
		r := s.run(0, "echo kk | "+tool+" --keys -v s3://l@src s3://l@dst")
		if !strings.Contains(r.Stderr, "on neither side") || !strings.Contains(r.Stdout, `"result":"absent"`) {
			t.Errorf("%s: %s", tool, r)
		}
	}
}
