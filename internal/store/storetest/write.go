package storetest

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"objpipe/internal/store"
)

func (seed Seed) write() store.Write {
	return store.Write{Key: seed.Key, Size: int64(len(seed.Body)), Attrs: seed.Attrs, ModTime: time.Now()}
}

// writeSeed stores a seed as objpipe does: it asks first.
func (s *suite) writeSeed(seed Seed) error {
	w := seed.write()
	if err := s.dst.Accepts(&store.Info{Object: store.Object{Key: w.Key, Size: w.Size}, Attrs: w.Attrs, Described: true}); err != nil {
		return err
	}
	return s.send(w, seed)
}

// send makes the write in one piece or, if the seed has them, in parts.
func (s *suite) send(w store.Write, seed Seed) error {
	if seed.Parts == nil {
		return s.dst.Put(s.Context(), w, seed.Body, digest(seed.Body))
	}
	upload, err := s.dst.Begin(s.Context(), w)
	if err != nil {
		return err
	}
	if err = s.sendParts(upload, seed); err == nil {
		err = upload.Complete(s.Context())
	}
	if err != nil {
		return errors.Join(err, upload.Abort(s.Context()))
	}
	return nil
}

// sendParts sends the last part first, and then the others at once.
func (s *suite) sendParts(upload store.Upload, seed Seed) error {
	var g errgroup.Group
	end := len(seed.Body)
	for i, part := range slices.Backward(seed.Parts) {
		end -= len(part)
		off := int64(end)
		g.Go(func() error { return upload.Put(s.Context(), i+1, off, part, digest(part)) })
		if i == len(seed.Parts)-1 && g.Wait() != nil {
			break
		}
	}
	return g.Wait()
}

func (s *suite) deleteKey(key string) error {
	info, err := s.dst.Stat(s.Context(), key)
	if err != nil {
		return err
	}
	return s.dst.Delete(s.Context(), info)
}

func (s *suite) begin(seed Seed) store.Upload {
	s.Helper()
	upload, err := s.dst.Begin(s.Context(), seed.write())
	s.must(err)
	return upload
}

// wantOnly checks that the bucket holds the keys and no leftovers.
func (s *suite) wantOnly(keys ...string) {
	s.Helper()
	s.wantListing(keys, "", store.Range{})
	if s.OpenUploads != nil && s.OpenUploads() != 0 {
		s.Errorf("%d uploads are left open", s.OpenUploads())
	}
}

func testOverwrite(s *suite) {
	s.seed(Seed{Key: "k", Body: noise("old", 100), Attrs: everydayAttrs()})
	before := s.stat("k")
	s.seed(plain("k"))
	if after := s.wantHeld(plain("k")); after.ETag == before.ETag {
		s.Errorf("the ETag is still %q", after.ETag)
	}
	s.wantOnly("k")
}

func testDelete(s *suite) {
	s.seedKeys("d/a", "d/b", "e/f/g")
	old := s.stat("d/a")
	for range 2 {
		s.must(s.dst.Delete(s.Context(), old))
		s.wantAbsent("d/a")
	}
	s.must(s.Delete("e/f/g"))
	s.wantOnly("d/b")

	stale, newer := s.stat("d/b"), Seed{Key: "d/b", Body: []byte("newer")}
	s.seed(newer)
	if err := s.dst.Delete(s.Context(), stale); err == nil {
		s.wantAbsent("d/b")
	} else {
		s.wantClass("Delete of a replaced object", err, store.Precondition)
		s.wantHeld(newer)
	}
}

// testFileAndFolder checks that where "a" excludes "a/b", the first one stays.
func testFileAndFolder(s *suite) {
	for _, keys := range [][2]string{{"file", "file/below"}, {"folder/below", "folder"}} {
		first, second := plain(keys[0]), plain(keys[1])
		s.seed(first)
		if err := s.Put(second); err == nil {
			s.wantHeld(second)
		} else {
			s.wantClass("Put of "+second.Key, err, store.Unsupported, store.Conflict)
			s.wantAbsent(second.Key)
		}
		s.wantHeld(first)
	}
}

func testParts(s *suite) {
	old, seed := plain("分段/a b+c"), inParts("分段/a b+c", minPart, minPart, 1)
	seed.Attrs = everydayAttrs()
	s.seed(old)
	upload := s.begin(seed)
	s.must(s.sendParts(upload, seed))
	s.wantHeld(old)
	s.must(upload.Complete(s.Context()))
	got, _ := s.read(s.wantHeld(seed), minPart-2, 4)
	if !slices.Equal(got, seed.Body[minPart-2:minPart+2]) {
		s.Error("a read across two parts is wrong")
	}
	s.wantOnly(seed.Key)

	s.sub("control character", func(s *suite) {
		if seed := inParts("a\x1fb", 100); s.trySeed(seed) {
			s.wantHeld(seed)
		}
	})
	s.sub("tags in parts", func(s *suite) {
		seed := inParts("tagged", 100)
		if seed.Attrs.Tags = map[string]string{"team": "a b"}; s.trySeed(seed) {
			s.wantHeld(seed)
		}
	})
}

func testAbort(s *suite) {
	s.seedKeys("old")
	for _, seed := range []Seed{inParts("old", 100), inParts("new", 100)} {
		upload := s.begin(seed)
		s.must(s.sendParts(upload, seed))
		s.wantListing([]string{"old"}, "", store.Range{})
		s.must(upload.Abort(s.Context()))
	}
	s.wantHeld(plain("old"))
	s.wantAbsent("new")
	s.wantOnly("old")
}

func testWrongChecksum(s *suite) {
	wrong := digest([]byte("other bytes"))
	put := func(key string) {
		seed := Seed{Key: key, Body: []byte("damaged")}
		s.wantClass("Put of "+key, s.dst.Put(s.Context(), seed.write(), seed.Body, wrong), store.Checksum)
	}
	put("new")
	s.wantAbsent("new")

	seed := inParts("parts", 100)
	upload := s.begin(seed)
	s.wantClass("Put of a part", upload.Put(s.Context(), 1, 0, seed.Body, wrong), store.Checksum)
	s.must(upload.Abort(s.Context()))
	s.wantOnly()

	s.seedKeys("old")
	put("old")
	// Such a store may have lost the old object, but must not show the new one.
	if _, err := s.dst.Stat(s.Context(), "old"); !s.dst.Traits().KeepsBadBytes || store.ClassOf(err) != store.NotFound {
		s.wantHeld(plain("old"))
	}
}

func testConditions(s *suite) {
	enforced := s.dst.Traits().Exclusive == store.Yes
	for name, version := range map[string]func(key, text string) Seed{
		"whole": func(key, text string) Seed { return Seed{Key: key, Body: []byte(text)} },
		"parts": func(key, text string) Seed { return Seed{Key: key, Body: []byte(text), Parts: [][]byte{[]byte(text)}} },
	} {
		s.sub(name, func(s *suite) {
			var held Seed
			try := func(text string, met, ifAbsent bool, ifETag string) {
				seed := version(name, text)
				w := seed.write()
				w.IfAbsent, w.IfETag = ifAbsent, ifETag
				if err := s.send(w, seed); met || err == nil && !enforced {
					s.must(err)
					held = seed
				} else {
					s.wantClass(text, err, store.Precondition)
				}
				s.wantHeld(held)
			}
			try("IfAbsent on an absent key", true, true, "")
			first := s.stat(name).ETag
			try("IfAbsent on a key that is there", false, true, "")
			try("IfETag with the current ETag", true, false, s.stat(name).ETag)
			try("IfETag with an ETag that is out of date", false, false, first)
		})
	}
}

func testRacingCreates(s *suite) {
	if s.dst.Traits().Exclusive != store.Yes {
		s.T.Skip("the store does not claim to enforce IfAbsent")
	}
	winners := make(chan Seed, 8)
	var racers sync.WaitGroup
	for i := range cap(winners) {
		racers.Go(func() {
			seed := Seed{Key: "race", Body: noise(fmt.Sprint(i), 1000)}
			w := seed.write()
			w.IfAbsent = true
			if err := s.send(w, seed); err == nil {
				winners <- seed
			} else {
				s.wantClass("a losing Put", err, store.Precondition)
			}
		})
	}
	racers.Wait()
	if len(winners) != 1 {
		s.Fatalf("%d writers won", len(winners))
	}
	s.wantHeld(<-winners)
}

func testWriteWithoutBucket(s *suite) {
	s.Remove()
	s.wantClass("Put", s.Put(plain("d/a")), store.NoBucket)
	s.wantClass("an upload in parts", s.Put(inParts("d/b", 100)), store.NoBucket)
}

func testCanceledWrites(s *suite) {
	s.seedKeys("old")
	ctx, seed := s.canceled(), inParts("new", 100)
	s.wantClass("Put", s.dst.Put(ctx, seed.write(), seed.Body, digest(seed.Body)), store.Canceled)
	s.wantClass("Delete", s.dst.Delete(ctx, s.stat("old")), store.Canceled)
	upload := s.begin(seed)
	s.wantClass("Put of a part", upload.Put(ctx, 1, 0, seed.Body, digest(seed.Body)), store.Canceled)
	s.must(upload.Abort(s.Context()))
	s.wantOnly("old")
}
