package storetest

import (
	"bytes"
	"context"
	"crypto/md5"
	"fmt"
	"strings"

	"objpipe/internal/store"
)

func digest(data []byte) store.Digest { return md5.Sum(data) }

// testSizes also checks that a listing and Stat agree, since callers compare them.
func testSizes(s *suite) {
	for _, size := range []int{0, 1, 4096, 64<<10 + 1, 1<<20 + 3} {
		key := fmt.Sprintf("size/%d", size)
		seed := Seed{Key: key, Body: noise(key, size)}
		s.seed(seed)
		info, listed := s.wantHeld(seed), s.listed(key)
		s.wantReadable(listed, seed)
		if listed.MD5 != "" && listed.MD5 != digest(seed.Body).Hex() {
			s.Errorf("the listing vouches for the wrong MD5: %+v", listed.Object)
		}
		if listed.ETag == "" {
			listed.ETag = info.ETag
		}
		if !listed.SameVersion(info.Object) || info.ModTime.IsZero() || strings.Contains(info.ETag, `"`) {
			s.Errorf("the listing gives %+v, Stat %+v", listed.Object, info.Object)
		}
	}
}

func testRangedReads(s *suite) {
	const size = 300_000
	seed := Seed{Key: "ranged", Body: noise("ranged", size), Attrs: header(store.ContentType, "video/mp4")}
	s.seed(seed)
	for _, obj := range []*store.Info{s.stat(seed.Key), s.listed(seed.Key)} {
		for _, part := range [][2]int{{0, 1}, {0, size - 1}, {1, size - 1}, {size - 1, 1}, {70_001, 130_000}} {
			off, n := part[0], part[1]
			got, info := s.read(obj, off, n)
			if !bytes.Equal(got, seed.Body[off:off+n]) {
				s.Errorf("%d bytes from %d are wrong", n, off)
			}
			s.wantDescribes("a ranged Read", info, seed)
		}
	}
}

func testChanged(s *suite) {
	for name, size := range map[string]int{"same size": 100, "longer": 150, "shorter": 10, "emptied": 0} {
		s.sub(name, func(s *suite) {
			s.seed(Seed{Key: name, Body: noise("old", 100)})
			views := []*store.Info{s.stat(name)}
			if listed := s.listed(name); listed.ETag != "" || size != 100 {
				views = append(views, listed)
			}
			s.seed(Seed{Key: name, Body: noise("new", size)})
			for _, old := range views {
				for _, off := range []int64{0, 50} {
					_, err := s.Store.Read(s.Context(), old, off, make([]byte, 100-off))
					s.wantClass(fmt.Sprintf("Read from %d, described=%t", off, old.Described), err, store.Changed)
				}
			}
		})
	}
	s.sub("filled", func(s *suite) {
		s.seed(Seed{Key: "filled"})
		old := s.listed("filled")
		s.seed(plain("filled"))
		_, err := s.Store.Read(s.Context(), old, 0, nil)
		s.wantClass("Read of an object that is no longer empty", err, store.Changed)
	})
}

func testNotFound(s *suite) {
	s.seedKeys("folder/file", "gone")
	old := s.stat("gone")
	s.must(s.Delete("gone"))
	absent := []string{"gone", "never", "no/such/folder", "folder", "folder/fil", "folder/file/below"}
	for _, key := range absent {
		s.wantAbsent(key)
	}
	_, err := s.Store.Read(s.Context(), old, 0, make([]byte, old.Size))
	s.wantClass("Read of a deleted key", err, store.NotFound, store.Changed)
	s.wantListing([]string{"folder/file"}, "", store.Range{})

	if batch, ok := s.Store.(store.BatchStater); ok {
		infos, err := batch.StatAll(s.Context(), []string{"gone", "folder/file", "folder"})
		s.must(err)
		if len(infos) != 3 || infos[0] != nil || infos[2] != nil || infos[1] == nil || !infos[1].SameVersion(s.stat("folder/file").Object) {
			s.Errorf("StatAll gave %+v", infos)
		}
	}
}

// testNoBucket checks that a missing bucket never passes for deleted objects.
func testNoBucket(s *suite) {
	s.seedKeys("a")
	old := s.stat("a")
	s.must(s.Delete("a"))
	s.Remove()

	_, err := s.Store.Stat(s.Context(), "a")
	s.wantClass("Stat", err, store.NoBucket)
	_, err = s.Store.Read(s.Context(), old, 0, make([]byte, old.Size))
	s.wantClass("Read", err, store.NoBucket)
	for _, prefix := range []string{"", "folder/"} {
		_, err = s.tryList(s.Context(), prefix, store.Range{}, func() {})
		s.wantClass("List of prefix "+prefix, err, store.NoBucket)
	}
	if batch, ok := s.Store.(store.BatchStater); ok {
		_, err = batch.StatAll(s.Context(), []string{"a", "b"})
		s.wantClass("StatAll", err, store.NoBucket)
	}
}

func testProofs(s *suite) {
	for _, seed := range []Seed{
		{Key: "empty"}, plain("small"), {Key: "large", Body: noise("large", 4<<20+1)},
		inParts("one part", 100), inParts("even parts", minPart, minPart, 100), inParts("uneven parts", minPart+7, minPart, 100),
	} {
		s.sub(seed.Key, func(s *suite) {
			s.seed(seed)
			_, fromRead := s.read(s.listed(seed.Key), 0, min(1, len(seed.Body)))
			for _, info := range []*store.Info{s.stat(seed.Key), fromRead} {
				proof, err := s.Store.Proof(s.Context(), info)
				s.must(err)
				switch got, usable := s.recompute(proof, seed.Body); {
				case !usable && !proof.Local && seed.Parts == nil:
					s.Errorf("there is no way to check the bytes: %+v", proof)
				case usable && got != proof.Want && !proof.Guess:
					s.Errorf("the right bytes give %q, but the proof is %+v", got, proof)
				}
			}
		})
	}
}

func (s *suite) recompute(proof store.Proof, body []byte) (checksum string, usable bool) {
	switch {
	case proof.MD5:
		return digest(body).Hex(), true
	case proof.NewHash != nil:
		h := proof.NewHash()
		_, _ = h.Write(body) // a hash takes everything
		return h.Checksum(), true
	case proof.Fold != nil:
		var sums []store.Digest
		left := int64(len(body))
		for _, size := range proof.Parts {
			n := min(size, int64(len(body)))
			sums, body, left = append(sums, digest(body[:n])), body[n:], left-size
		}
		if left != 0 {
			s.Errorf("parts %v miss the object's size by %d", proof.Parts, left)
		}
		return proof.Fold(sums), true
	}
	return "", false
}

func (s *suite) canceled() context.Context {
	ctx, cancel := context.WithCancel(s.Context())
	cancel()
	return ctx
}

func testCanceledReads(s *suite) {
	s.seedKeys("a")
	obj, ctx := s.stat("a"), s.canceled()
	_, err := s.Store.Stat(ctx, "a")
	s.wantClass("Stat", err, store.Canceled)
	_, err = s.Store.Read(ctx, obj, 0, make([]byte, obj.Size))
	s.wantClass("Read", err, store.Canceled)
	_, err = s.tryList(ctx, "", store.Range{}, func() {})
	s.wantClass("List", err, store.Canceled)
}
