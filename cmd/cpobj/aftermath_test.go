package main

import (
	"net/http"
	"syscall"
	"testing"
	"time"

	"objpipe/internal/fake/s3lab"
	"objpipe/internal/fake/weather"
	"objpipe/internal/store"
)

// The copy has the right bytes and is the newer of the two, so listings show nothing wrong.
func TestACrashAfterASlowWriteLeavesNoStaleHeader(t *testing.T) {
	s := newScene(t, 30)
	s.Put("src", "k", []byte("x"), http.Header{"Cache-Control": {"max-age=60"}})
	s.Edit("src", "k", func(o *s3lab.Object) { o.ModTime = o.ModTime.Add(-time.Hour) })
	gate := s.Hold(func(c *s3lab.Call) bool { return c.Op == s3lab.OpPut && c.Key == "k" })
	p := s.start(copyAll)
	p.WaitHeld(gate)
	s.Edit("src", "k", func(o *s3lab.Object) {
		o.Header.Set("Cache-Control", "no-store")
		o.ModTime = time.Now().Add(-time.Minute) // as if the write had been throttled for so long
	})
	s.OnChange(func(c s3lab.Change) {
		if c.Key == "k" {
			p.Signal(syscall.SIGKILL)
		}
	})
	gate.Release()
	p.Wait()
	if diff := s.Diff("src", "dst"); diff.Headers != 1 {
		t.Fatalf("the crash left no stale copy: %+v", diff)
	}
	s.run(0, copyAll)
	s.wantEqual()
}

// Server-side copies and tagging keep an object's metadata, and so its provenance.
func TestAfterCutOverTheApplicationsEditsOfACopyStay(t *testing.T) {
	const pass = "printf '%s\\n' restored retagged | cpobj --keys --delete --tombstones ./gone s3://l@src s3://l@dst"
	s := newScene(t, 0)
	s.Put("src", "restored", []byte("x"), nil)
	s.Put("src", "retagged", []byte("x"), nil)
	s.run(0, copyAll)
	// One was moved away, which left a tombstone, and moved back.
	s.bury("restored")
	s.Edit("dst", "retagged", func(o *s3lab.Object) { o.Tags = map[string]string{"keep": "yes"} })

	r := s.run(1, pass)
	wantFailure(t, r, "retagged", store.Altered)
	s.wantBody("restored", "x")
	if tags := s.Get("dst", "retagged").Tags; tags["keep"] != "yes" {
		t.Errorf("the tags are now %v", tags)
	}
	s.run(0, pass+" --overwrite")
	if diff := s.Diff("src", "dst"); diff != (s3lab.Diff{Same: 1, Missing: 1}) {
		t.Errorf("after --overwrite: %+v", diff)
	}
}

func TestACopyThatRevivesADeletedKeyTakesItBack(t *testing.T) {
	s := newScene(t, 0)
	s.SetWeather(weather.Conditions{IgnoreIf: true})
	s.Put("src", "k", []byte("old"), nil)
	s.run(0, copyAll)
	s.bury("another")
	s.Put("src", "k", []byte("new"), nil)
	gate := s.Hold(func(c *s3lab.Call) bool { return c.Op == s3lab.OpPut })
	p := s.start(copyAll + " --tombstones ./gone")
	p.WaitHeld(gate)
	s.bury("k")
	s.Delete("dst", "k")
	gate.Release()
	if r := p.Wait().Want(t, 0); s.Get("dst", "k") != nil {
		t.Errorf("the key is back: %s", r)
	}
}

// bury gives a key of dst a tombstone in ./gone, by the format's own description.
func (s scene) bury(key string) {
	s.run(0, `name=$(printf 's3://dst\0%s' `+key+` | sha256sum | cut -c-64); mkdir -p gone/${name::2}
		touch gone/${name::2}/$name; echo '{"version":1}' >gone/objpipe-tombstones.json`)
}
