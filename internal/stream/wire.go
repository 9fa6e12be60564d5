package stream

import (
	"bytes"
	"encoding/hex"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/segmentio/encoding/json"

	"objpipe/internal/store"
)

// JSON strings cannot hold bytes that are not UTF-8, and a file's name can. Such
// a key travels as a readable stand-in, with its exact bytes in a *_hex field.

func spell(key string) (text, exact string) {
	if utf8.ValidString(key) {
		return key, ""
	}
	return strings.ToValidUTF8(key, "\uFFFD"), hex.EncodeToString([]byte(key))
}

func unspell(text, exact string) (string, error) {
	if exact == "" {
		return text, nil
	}
	key, err := hex.DecodeString(exact)
	return string(key), err
}

// wireLine is an object line. Its Type only serves to notice control lines.
type wireLine struct {
	Type     string    `json:"type,omitempty"`
	Key      string    `json:"key"`
	KeyHex   string    `json:"key_hex,omitempty"`
	Size     *int64    `json:"size,omitempty"`
	ETag     string    `json:"etag,omitempty"`
	ModTime  time.Time `json:"mtime"`
	MD5      string    `json:"md5,omitempty"`
	Disabled bool      `json:"disabled,omitempty"`
	Report
}

type wireRange struct {
	After    *string `json:"after,omitempty"`
	AfterHex string  `json:"after_hex,omitempty"`
	Upto     string  `json:"upto,omitempty"`
	UptoHex  string  `json:"upto_hex,omitempty"`
}

func spellRange(r *store.Range) (w wireRange) {
	if r != nil {
		w.After = new(string)
		*w.After, w.AfterHex = spell(r.After)
		w.Upto, w.UptoHex = spell(r.Upto)
	}
	return w
}

func (w wireRange) unspell() (*store.Range, error) {
	if w.After == nil {
		return nil, nil
	}
	after, errAfter := unspell(*w.After, w.AfterHex)
	upto, errUpto := unspell(w.Upto, w.UptoHex)
	r := &store.Range{After: after, Upto: upto}
	if r.Empty() {
		return nil, errors.New(`"upto" must sort above "after"`)
	}
	return r, errors.Join(errAfter, errUpto)
}

type wireStart struct {
	Type string `json:"type"`
	Start
	wireRange
}

type wireMark struct {
	Type string `json:"type"`
	wireRange
	Mark
}

type wireEnd struct {
	Type string `json:"type"`
	End
}

// A record is one decoded line: an object line unless a pointer is set.
type record struct {
	line  Line
	start *Start
	mark  *Mark
	end   *End
}

// A decoder reuses its scratch space from line to line.
type decoder struct {
	wire wireLine
	size int64
}

var surrogateEscape = regexp.MustCompile(`(?i)\\ud[89a-f]`)

func (d *decoder) decode(text []byte) (record, error) {
	if !utf8.Valid(text) {
		return record{}, errors.New("it is not UTF-8; save the file as UTF-8")
	}
	d.size = -1
	d.wire = wireLine{Size: &d.size}
	w := &d.wire
	err := json.Unmarshal(text, w)
	if w.Type != "" && w.Key == "" || err != nil {
		// A control line's fields need not have the types of an object line's.
		var head struct{ Type, Key string }
		if json.Unmarshal(text, &head) == nil && head.Type != "" && head.Key == "" {
			return decodeControl(head.Type, text)
		}
		if !bytes.HasPrefix(bytes.TrimSpace(text), []byte("{")) {
			return record{}, errors.New("it is not a JSON object; pass --keys to read plain keys")
		}
		return record{}, fmt.Errorf("bad JSON: %q", fmt.Sprint(err))
	}
	key, err := unspell(w.Key, w.KeyHex)
	switch {
	case err != nil:
		return record{}, fmt.Errorf(`bad "key_hex": %w`, err)
	case key == "":
		return record{}, errors.New(`it has neither a "key" nor a "type"`)
	case w.Type != "":
		return record{}, errors.New(`it has both a "key" and a "type"; object lines have no "type"`)
	case strings.ContainsRune(key, utf8.RuneError) && w.KeyHex == "" && surrogateEscape.Match(text) &&
		!bytes.ContainsRune(text, utf8.RuneError) && !bytes.Contains(bytes.ToLower(text), []byte(`\ufffd`)):
		return record{}, errors.New(`the key has half a surrogate pair; give bytes that are not UTF-8 in "key_hex"`)
	}
	line := Line{Object: store.Object{Key: key}}
	if w.Size != nil && *w.Size >= 0 && !w.ModTime.IsZero() {
		line.Listed = true
		line.Object = store.Object{Key: key, Size: *w.Size, ETag: w.ETag, ModTime: w.ModTime, MD5: w.MD5, Disabled: w.Disabled}
	}
	if w.Report != (Report{}) {
		line.Report = new(w.Report)
	}
	return record{line: line}, nil
}

func decodeControl(kind string, text []byte) (record, error) {
	switch kind {
	case "start":
		var w wireStart
		if err := json.Unmarshal(text, &w); err != nil {
			return record{}, fmt.Errorf("bad start: %q", err.Error())
		}
		if w.V != Version {
			return record{}, fmt.Errorf("the stream has format version %d and this program reads %d; use one release for every stage", w.V, Version)
		}
		scope, err := w.unspell()
		if scope != nil {
			w.Scope = *scope
		}
		return record{start: &w.Start}, errors.Join(err, w.Filter.Validate())
	case "mark":
		var w wireMark
		err := json.Unmarshal(text, &w)
		if err != nil {
			return record{}, fmt.Errorf("bad mark: %q", err.Error())
		}
		w.Range, err = w.unspell()
		return record{mark: &w.Mark}, err
	case "end":
		var w wireEnd
		if err := json.Unmarshal(text, &w); err != nil {
			return record{}, fmt.Errorf("bad end: %q", err.Error())
		}
		return record{end: &w.End}, nil
	}
	return record{}, fmt.Errorf("unknown type %q", kind)
}
