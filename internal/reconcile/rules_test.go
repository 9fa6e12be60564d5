package reconcile

import (
	"crypto/md5"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"objpipe/internal/store"
	"objpipe/internal/stream"
)

func TestDecide(t *testing.T) {
	then := time.Unix(1_700_000_000, 0)
	object := func(size int64, etag, sum string) *store.Info {
		return &store.Info{Object: store.Object{Size: size, ETag: etag, MD5: sum, ModTime: then}, Described: true}
	}
	a, b, parts := object(1, "a", "a"), object(1, "b", "b"), object(1, "c-2", "")
	touched, cached := object(1, "a", "a"), object(1, "a", "a")
	touched.ModTime = then.Add(time.Second)
	cached.Attrs.Headers[store.CacheControl] = "no-store"
	fromA := &provenance{source: a.Object, readAt: then}
	cubefs := store.Traits{KeepsBadBytes: true}
	editedLater := object(1, "b", "b")
	editedLater.ModTime = then.Add(time.Hour)

	for _, c := range []struct {
		name      string
		view      view
		found     stream.Diff
		want      verdict
		overwrite verdict
	}{
		{"neither", view{}, "", nothing, nothing},
		{"absent", view{src: a}, "", write, write},
		{"our copy", view{src: a, dst: a, origin: fromA}, "", skip, skip},
		{"our copy, stale", view{src: b, dst: a, origin: fromA}, "", write, write},
		{"our copy, only the time moved", view{src: touched, dst: a, origin: fromA}, "", write, write},
		{"our copy, only a header moved", view{src: cached, dst: a, origin: fromA}, "", write, write},
		{"our copy, found corrupt", view{src: a, dst: a, origin: fromA}, stream.Content, write, write},
		{"our copy, edited", view{src: a, dst: b, origin: fromA}, "", altered, write},
		{"our copy, edited, source gone", view{dst: b, origin: fromA}, "", altered, remove},
		{"our upload, damaged and kept", view{src: a, dst: b, origin: fromA, dstTraits: cubefs}, "", write, write},
		{"our copy, edited later", view{src: a, dst: editedLater, origin: fromA, dstTraits: cubefs}, "", altered, write},
		{"our copy, source gone", view{dst: a, origin: fromA}, "", remove, remove},
		{"foreign, source gone", view{dst: a}, "", leave, remove},
		{"foreign, same bytes", view{src: a, dst: a}, "", skip, skip},
		{"foreign, same bytes, other headers", view{src: cached, dst: a}, "", skip, write},
		{"foreign, headers to repair", view{src: cached, dst: a}, stream.Headers, conflict, write},
		{"foreign, other bytes", view{src: a, dst: b}, "", conflict, write},
		{"foreign, no common checksum", view{src: a, dst: parts}, "", readToSee, write},
	} {
		if got := c.view.decide(false, c.found); got != c.want {
			t.Errorf("%s: verdict %d, want %d", c.name, got, c.want)
		}
		if got := c.view.decide(true, c.found); got != c.overwrite {
			t.Errorf("%s, with --overwrite: verdict %d, want %d", c.name, got, c.overwrite)
		}
	}
}

func TestListingsAllowForAClockThatRunsAhead(t *testing.T) {
	changed := time.Now()
	src := store.Object{Size: 1, ETag: "a", ModTime: changed}
	dst := store.Object{Size: 1, ETag: "a", ModTime: changed.Add(59 * time.Minute)}
	exact, ahead := store.Traits{HashETags: true}, store.Traits{HashETags: true, Skew: time.Hour}
	if !listedEqual(&src, &dst, &exact, &exact) {
		t.Error("a later copy with the same hash was not skipped")
	}
	if listedEqual(&src, &dst, &exact, &ahead) {
		t.Error("a copy made a minute before the source changed was skipped")
	}
	if !readSinceChange(&src, &dst, 0) || readSinceChange(&src, &dst, 58*time.Minute) {
		t.Error("a copy made an hour after the change must have been read since, and one made a minute after need not")
	}
	if src.Size = 1 << 30; readSinceChange(&src, &dst, 0) {
		t.Error("a copy of 1 GiB can take over an hour")
	}
}

func TestAListedWriteThatMayYetBeUndoneSettlesNothing(t *testing.T) {
	src := store.Object{Size: 1, ETag: "a", ModTime: time.Unix(0, 0)}
	traits := store.Traits{HashETags: true, ListsPending: true}
	for age, want := range map[time.Duration]bool{0: false, time.Hour: true} {
		dst := store.Object{Size: 1, ETag: "a", ModTime: time.Now().Add(-age)}
		if got := listedEqual(&src, &dst, &traits, &traits); got != want {
			t.Errorf("a write %s old settles the key: %t", age, got)
		}
	}
}

// The sample must stay readable for as long as users have such objects.
func TestProvenanceVersion1(t *testing.T) {
	sample, err := os.ReadFile("testdata/provenance-v1.txt")
	if err != nil {
		t.Fatal(err)
	}
	text := strings.TrimSpace(string(sample))
	pair := &Pair{srcLoc: store.Location{Provider: store.Kodo, Name: "any", Bucket: "photos"}}
	dst := &store.Info{Attrs: store.Attrs{Meta: map[string]string{"objpipe": text}}}
	got := pair.originOf("图片/a.jpg", dst)
	want := store.Object{Size: 4, ETag: "FpLiADEaVoALPkdb8tJEJyRTXoe_", ModTime: time.Unix(1714550400, 0), MD5: "1872ade88f3013edeb33decd74a4f947"}
	if got == nil || got.source != want || got.readAt.Unix() != 1798761600 || got.String() != text {
		t.Errorf("read %+v from %q", got, text)
	}
	if pair.originOf("图片/b.jpg", dst) != nil {
		t.Error("the application's copy of our object counts as ours")
	}
}

func FuzzProvenance(f *testing.F) {
	f.Add("1:ab:4:5:6:-:a%3Ab")
	f.Fuzz(func(t *testing.T, text string) {
		if v := parseProvenance(text); v != nil {
			if again := parseProvenance(v.String()); again == nil || *again != *v {
				t.Errorf("%q became %+v, then %+v", text, v, again)
			}
		}
	})
}

func TestKeyRangesMapToTheDestination(t *testing.T) {
	word := rapid.StringOfN(rapid.RuneFrom([]rune("ab/")), 0, 4, -1)
	rapid.Check(t, func(t *rapid.T) {
		p := &Pair{prefix: word.Draw(t, "prefix"), folder: rapid.SampledFrom([]string{"", "f/"}).Draw(t, "folder")}
		p.strip = p.prefix[:rapid.IntRange(0, len(p.prefix)).Draw(t, "strip")]
		r := store.Range{After: word.Draw(t, "after"), Upto: word.Draw(t, "upto")}
		key := p.prefix + word.Draw(t, "rest")
		if p.checkKey(key) != nil {
			return
		}
		mapped, ok := p.dstRange(r)
		if got := ok && mapped.Contains(p.dstKey(key)); got != r.Contains(key) {
			t.Fatalf("%q in %+v is %t, but %q in %+v is %t", key, r, !got, p.dstKey(key), mapped, got)
		}
		if back, ok := p.SourceKey(p.dstKey(key)); key != "" && (!ok || back != key) {
			t.Fatalf("%q came back as %q", key, back)
		}
	})
}

func TestPartsCoverTheObjectWithinLimits(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		size := rapid.Int64Range(1, 5<<40).Draw(t, "size")
		budget := rapid.Int64Range(MinBuffer, 2<<30).Draw(t, "budget")
		sizes, err := partSizes(size, nil, budget)
		if err != nil {
			if size < (budget-1<<20)*maxParts {
				t.Fatal(err)
			}
			return
		}
		var total int64
		for i, part := range sizes {
			if total += part; part > budget || part < minPart && i < len(sizes)-1 || part == 0 {
				t.Fatalf("part %d has %d bytes", i, part)
			}
		}
		if total != size || len(sizes) > maxParts {
			t.Fatalf("%d parts hold %d bytes", len(sizes), total)
		}
	})
}

func TestPartsHashIgnoresHowBytesArrive(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		parts := rapid.SliceOfN(rapid.SliceOfN(rapid.Byte(), 0, 9), 1, 4).Draw(t, "parts")
		proof := store.Proof{Fold: func(sums []store.Digest) (text string) {
			for _, sum := range sums {
				text += sum.Hex()
			}
			return text
		}}
		for _, part := range parts {
			proof.Parts = append(proof.Parts, int64(len(part)))
			proof.Want += store.Digest(md5.Sum(part)).Hex()
		}
		h := proofHash(proof)
		_, _ = h.Write(nil)
		for chunk := range slices.Chunk(slices.Concat(parts...), rapid.IntRange(1, 12).Draw(t, "chunk")) {
			_, _ = h.Write(chunk)
		}
		if got := h.Checksum(); got != proof.Want {
			t.Fatalf("got %s, want %s", got, proof.Want)
		}
	})
}

func TestBrakeForgetsOldDeletesButStaysOn(t *testing.T) {
	b, now := brake{limit: 2}, time.Now()
	for _, step := range []struct {
		at   time.Duration
		want store.Class
	}{{0, ""}, {0, ""}, {2 * time.Hour, ""}, {150 * time.Minute, ""}, {170 * time.Minute, store.Held}, {100 * time.Hour, store.Held}} {
		if got := store.ClassOf(b.pass(now.Add(step.at))); got != step.want {
			t.Errorf("after %s: %q, want %q", step.at, got, step.want)
		}
	}
}
