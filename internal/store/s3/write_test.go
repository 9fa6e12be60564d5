package s3

import (
	"io"
	"net/http"
	"path"
	"strings"
	"testing"

	"objpipe/internal/fake/s3lab"
	"objpipe/internal/fake/weather"
	"objpipe/internal/store"
	"objpipe/internal/testenv"
)

var ours = store.Attrs{Meta: map[string]string{store.ProvenanceName: "v1"}}

func suffer(fault weather.Fault) s3lab.Hook {
	return func(c *s3lab.Call) bool { c.Fault = fault; return false }
}

func isComplete(c *s3lab.Call) bool { return c.R.Method == http.MethodPost && c.Query.Has("uploadId") }

func TestPutSendsAPlainBodyAndRepeatsADamagedOne(t *testing.T) {
	f := testenv.Lab(t, bucket)
	s := open(t, f.Endpoint, "", store.Options{StorageClass: "STANDARD_IA", ACL: "public-read"})
	once(f, isOp(s3lab.OpPut), func(c *s3lab.Call) bool {
		want(t, "Content-MD5", c.R.Header.Get("Content-Md5"), "XUFAKrxLKna5cZ2REBfFkg==")
		want(t, "length", c.R.ContentLength, 5)
		return suffer(weather.Flip)(c)
	})
	must(t, put(t, s, store.Write{Key: "k"}, "hello"))
	wantBody(t, f.Server, "k", "hello")
	o := f.Get(bucket, "k")
	want(t, "options", o.Header.Get("X-Amz-Storage-Class")+" "+o.ACL, "STANDARD_IA public-read")
}

func TestTheETagCatchesAStoreThatIgnoresContentMD5(t *testing.T) {
	f, s := lab(t, "")
	f.Authorize()
	damage := func(c *s3lab.Call) bool { c.R.Header.Del("Content-Md5"); return suffer(weather.Flip)(c) }
	once(f, isOp(s3lab.OpPut), damage)
	must(t, put(t, s, store.Write{Key: "mended", IfAbsent: true}, "hello"))
	wantBody(t, f.Server, "mended", "hello")

	f.SetHook(func(c *s3lab.Call) bool { return c.Op == s3lab.OpPut && damage(c) })
	wantError(t, put(t, s, store.Write{Key: "lost"}, "hello"), store.Checksum)
	wantKeys(t, s, "", store.Range{}, "mended")
}

func TestALostReplyIsNoFailure(t *testing.T) {
	for _, dialect := range []string{"generic", "r2"} {
		f, s := lab(t, dialect)
		once(f, isOp(s3lab.OpPut), suffer(weather.Cut))
		must(t, put(t, s, store.Write{Key: "whole", IfAbsent: true, Attrs: ours}, "x"))
		wantError(t, put(t, s, store.Write{Key: "whole", IfAbsent: true, Attrs: ours}, "x"), store.Precondition)

		once(f, isComplete, suffer(weather.Cut))
		must(t, putInOnePart(t, s, store.Write{Key: "parts", IfAbsent: true, Attrs: ours}, "x"))
		wantBody(t, f.Server, "parts", "x")
	}
}

func TestAnotherWritersObjectIsNotTakenForOurs(t *testing.T) {
	f, s := lab(t, "")
	once(f, isOp(s3lab.OpPut), func(c *s3lab.Call) bool {
		f.Put(bucket, "k", []byte("x"), nil)
		return suffer(weather.Reset)(c)
	})
	wantError(t, put(t, s, store.Write{Key: "k", IfAbsent: true, Attrs: ours}, "x"), store.Precondition)
	f.SetHook(func(c *s3lab.Call) bool { return isComplete(c) && refusal(http.StatusNotFound, "NoSuchUpload")(c) })
	wantError(t, putInOnePart(t, s, store.Write{Key: "k"}, "y"), store.Rejected)
}

func TestAnErrorInsideA200IsAnError(t *testing.T) {
	f, s := lab(t, "")
	late := func(c *s3lab.Call) bool {
		_, _ = io.WriteString(c.W, "\n  \n<Error><Code>InternalError</Code></Error>")
		return true
	}
	once(f, isComplete, late)
	must(t, putInOnePart(t, s, store.Write{Key: "k"}, "x"))
	wantBody(t, f.Server, "k", "x")
	f.SetHook(func(c *s3lab.Call) bool { return isComplete(c) && late(c) })
	wantError(t, putInOnePart(t, s, store.Write{Key: "k"}, "y"), store.Unavailable, "InternalError")
}

func TestConditions(t *testing.T) {
	f, s := lab(t, "")
	wantError(t, put(t, s, store.Write{Key: "absent", IfETag: emptyMD5}, "x"), store.Precondition)
	race := refusal(http.StatusConflict, "ConditionalRequestConflict")
	once(f, isOp(s3lab.OpPut), race)
	must(t, put(t, s, store.Write{Key: "k", IfAbsent: true}, "x"))
	once(f, isComplete, race)
	wantError(t, putInOnePart(t, s, store.Write{Key: "parts", IfAbsent: true}, "x"), store.Precondition)

	f.SetHook(func(c *s3lab.Call) bool {
		return c.R.Header.Get("If-None-Match")+c.R.Header.Get("If-Match") != "" && refusal(http.StatusNotImplemented, "NotImplemented")(c)
	})
	must(t, s.Delete(t.Context(), stat(t, s, "k")))
	want(t, "Exclusive", s.Traits().Exclusive, store.Unknown)
	f.Counts()
	must(t, put(t, s, store.Write{Key: "a", IfAbsent: true}, "x"))
	must(t, put(t, s, store.Write{Key: "b", IfAbsent: true}, "x"))
	want(t, "requests", f.Counts().Requests(), 3)
	want(t, "Exclusive once refused", s.Traits().Exclusive, store.No)
}

func TestOneOddObjectDoesNotEndTheJob(t *testing.T) {
	f, s := lab(t, "")
	w := store.Write{Key: "k", Attrs: store.Attrs{Meta: map[string]string{"n": "中文"}}}
	f.SetHook(refusal(http.StatusForbidden, "SignatureDoesNotMatch"))
	wantError(t, put(t, s, w, "x"), store.Unsupported, "X-Amz-Meta-n")
	wantError(t, put(t, s, store.Write{Key: "k"}, "x"), store.Credentials)
	f.SetHook(refusal(http.StatusBadRequest, "MetadataTooLarge"))
	wantError(t, put(t, s, w, "x"), store.Unsupported, "--no-provenance")
}

func TestAWSIsSentMetadataAsEncodedWords(t *testing.T) {
	f, s := lab(t, "aws")
	must(t, put(t, s, store.Write{Key: "k", Attrs: store.Attrs{Meta: map[string]string{"n": "中文"}}}, "x"))
	want(t, "on the wire", f.Get(bucket, "k").Header.Get("X-Amz-Meta-N"), "=?UTF-8?B?5Lit5paH?=")
	want(t, "read back", stat(t, s, "k").Attrs.Meta["n"], "中文")
}

func TestTagsAreNotDroppedInSilence(t *testing.T) {
	f, s := lab(t, "")
	f.Authorize()
	f.SetHook(func(c *s3lab.Call) bool { c.R.Header.Del(taggingHeader); return false })
	w := store.Write{Key: "k", IfAbsent: true, Attrs: store.Attrs{Tags: map[string]string{"team": "a b"}}}
	wantError(t, put(t, s, w, "x"), store.Unsupported, "--stash-headers")
	wantKeys(t, s, "", store.Range{})

	s = open(t, f.Endpoint, "", store.Options{StashHeaders: true})
	must(t, put(t, s, w, "x"))
	want(t, "differences", len(w.Attrs.Diff(stat(t, s, "k").Attrs)), 0)
}

func TestAnUnknownStoreThatKeepsOddPathsGetsThem(t *testing.T) {
	f, s := lab(t, "")
	keys := []string{"/abc", "a/../b", "a/./b", "a//b", "a/b", "abc", "b"}
	for _, key := range keys {
		must(t, put(t, s, store.Write{Key: key}, key))
	}
	for _, key := range keys {
		wantBody(t, f.Server, key, key)
	}
}

func TestAnUnknownStoreThatCleansPathsAliasesNothing(t *testing.T) {
	for name, clean := range map[string]func(string) string{
		"in its router": path.Clean,
		"behind its router": func(p string) string { // so the probes tell nothing
			if cleaned := path.Clean(p); strings.Count(cleaned, "/") > 1 {
				return cleaned
			}
			return p
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := s3lab.New()
			for _, key := range []string{"lead", "a/b", "b"} {
				f.Put(bucket, key, []byte(key), nil)
			}
			s := scripted(t, "", func(w http.ResponseWriter, r *http.Request) {
				r.URL.Path, r.URL.RawPath = clean(r.URL.Path), ""
				f.ServeHTTP(w, r)
			})
			for _, key := range []string{"/lead", "a//b", "a/../b"} {
				wantError(t, put(t, s, store.Write{Key: key}, "x"), store.Unsupported)
				wantError(t, statError(t, s, key), store.NotFound)
				must(t, s.Delete(t.Context(), &store.Info{Object: store.Object{Key: key}}))
			}
			for _, key := range []string{"lead", "a/b", "b"} {
				wantBody(t, f, key, key)
			}
			wantError(t, put(t, s, store.Write{Key: "new//key"}, "x"), store.Unsupported)
		})
	}
}

func TestAKeyThatIsListedButCannotBeSentIsNotGone(t *testing.T) {
	f, s := lab(t, "")
	f.Put(bucket, "bad\xff", nil, nil)
	wantError(t, statError(t, s, "bad\xff"), store.Unsupported, "UTF-8")
	wantError(t, statError(t, s, "bad\xfe"), store.NotFound)
}

func TestAFileAndItsNamesakeFolderAreNeverBothWritten(t *testing.T) {
	f, s := lab(t, "seaweedfs")
	gate := f.Hold(isOp(s3lab.OpPut))
	file, below := make(chan error), make(chan error)
	go func() { file <- put(t, s, store.Write{Key: "d/a"}, "x") }()
	<-gate.Held
	go func() { below <- put(t, s, store.Write{Key: "d/a/b/c"}, "x") }()
	must(t, put(t, s, store.Write{Key: "d/ab"}, "x"))
	gate.Release()
	must(t, <-file)
	wantError(t, <-below, store.Unsupported, `"d/a"`)
}
