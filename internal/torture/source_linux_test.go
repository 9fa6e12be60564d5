package torture

import (
	"encoding/json"
	"net/http"
	"net/url"
	"slices"
	"testing"
	"time"

	"objpipe/internal/fake/kodo"
	"objpipe/internal/fake/s3lab"
	"objpipe/internal/fake/upyun"
	"objpipe/internal/fake/weather"
	"objpipe/internal/testenv"
)

// A source is the bucket "src" of one provider's fake.
type source struct {
	*weather.Station
	location string
	env      []string
	// put stores a version as written at a time on the server's clock.
	put    func(key string, v *version, at time.Time)
	remove func(key string)
	// event is the body of a notification about the key.
	event func(key string) []byte
	holds func(key string) bool
	// What objects can carry here.
	hasCacheControl, hasTags bool
}

// Each kind of source tells wrote of any request that could change an object.
var sources = map[string]func(t *testing.T, wrote func(*http.Request)) *source{
	"s3": s3Source, "kodo": kodoSource, "upyun": upyunSource,
}

type object = map[string]any

func asJSON(o object) []byte {
	text, _ := json.Marshal(o) // strings always encode
	return text
}

func reads(r *http.Request) bool { return r.Method == http.MethodGet || r.Method == http.MethodHead }

func anyKey(string) bool { return true }

func s3Source(t *testing.T, wrote func(*http.Request)) *source {
	s := testenv.Lab(t, "src")
	s.SetHook(func(c *s3lab.Call) bool {
		if !reads(c.R) {
			wrote(c.R)
		}
		return false
	})
	return &source{
		Station: &s.Station, location: "s3://old@src", env: s.Env("old"), holds: anyKey, hasCacheControl: true, hasTags: true,
		put: func(key string, v *version, at time.Time) {
			h := v.header()
			if v.opaque {
				h.Set("X-Amz-Server-Side-Encryption", "aws:kms")
			}
			if v.part > 0 {
				s.PutParts("src", key, slices.Collect(slices.Chunk(v.body, v.part)), h)
			} else {
				s.Put("src", key, v.body, h)
			}
			if s.Now().Sub(at) > time.Minute {
				s.Edit("src", key, func(o *s3lab.Object) { o.ModTime = at })
			}
		},
		remove: func(key string) { s.Delete("src", key) },
		event: func(key string) []byte {
			return asJSON(object{"Records": []object{{
				"eventSource": "aws:s3", "eventName": "ObjectCreated:Put",
				"s3": object{"bucket": object{"name": "src"}, "object": object{"key": url.QueryEscape(key)}},
			}}})
		},
	}
}

func kodoSource(t *testing.T, wrote func(*http.Request)) *source {
	s := testenv.Kodo(t, "src")
	s.SetHook(func(op string, _ http.ResponseWriter, r *http.Request) bool {
		// Kodo's reading calls are POSTs too, and the fake's batch knows only stat.
		if !reads(r) && op != kodo.OpList && op != kodo.OpStat && op != kodo.OpBatch {
			wrote(r)
		}
		return false
	})
	return &source{
		Station: &s.Station, location: "kodo://old@src", env: s.Env("old"), holds: anyKey, hasCacheControl: true,
		put: func(key string, v *version, at time.Time) {
			o := kodo.Object{Key: key, Body: v.body, MimeType: v.contentType, Meta: map[string]string{"note": v.note}, PutTime: at}
			if v.cacheControl != "" {
				o.Meta["!Cache-Control"] = v.cacheControl
			}
			if v.part > 0 {
				for part := range slices.Chunk(v.body, v.part) {
					o.Parts = append(o.Parts, int64(len(part)))
				}
			}
			if old, ok := s.Get("src", key); ok && slices.Equal(old.Body, v.body) {
				o.PutTime, o.LastModify = old.PutTime, at
			}
			s.PutObject("src", o)
		},
		remove: func(key string) { s.Delete("src", key) },
		event: func(key string) []byte {
			message := asJSON(object{"event": "put", "bucket": "src", "key": key})
			return asJSON(object{"Message": string(message), "Subject": "Qiniu KODO Notification"})
		},
	}
}

func upyunSource(t *testing.T, wrote func(*http.Request)) *source {
	s := testenv.Upyun(t, "src")
	s.SetHook(func(_ string, _ http.ResponseWriter, r *http.Request) bool {
		if !reads(r) {
			wrote(r)
		}
		return false
	})
	return &source{
		Station: &s.Station, location: "upyun://old@src", env: s.Env("old"), holds: upyun.Holds,
		put: func(key string, v *version, at time.Time) {
			f := upyun.File{Key: key, Body: v.body, ContentType: v.contentType, Meta: map[string]string{"note": v.note}, NoMD5: v.opaque, ModTime: at}
			if err := s.PutFile("src", f); err != nil {
				t.Error(err)
			}
		},
		remove: func(key string) { s.Delete("src", key) },
		event:  func(key string) []byte { return asJSON(object{"key": key}) },
	}
}
