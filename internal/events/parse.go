// Package events owns the following of a live bucket: it reads the webhooks of
// object stores, checks who sent them, routes their keys to sources, and prints
// those keys as a stream.
//
// An event is only a hint that a key deserves a look. A needless look costs two
// requests and a missed one leaves the destination stale, so every doubt here
// is settled in favour of looking.
package events

import (
	"bytes"
	"cmp"
	"encoding/hex"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/segmentio/encoding/json"

	"objpipe/internal/store"
	"objpipe/internal/stream"
)

const (
	// maxDepth bounds the nesting of a body, as the decoder recurses.
	maxDepth = 64
	// maxStoredKey is the longest key that S3, Kodo or Upyun holds.
	maxStoredKey = 1024
)

// A change names a key that may have changed.
type change struct {
	// provider is the kind of store that spoke, and "" for an application.
	provider string
	// bucket is "" if the sender names none.
	bucket string
	key    string
}

// A notice is what one body says. A probe, or an event that changes no object,
// gives an empty one.
type notice struct {
	changes []change
	// fault is the first thing that could not be understood. The changes are
	// still good.
	fault error
	// fromStore means that the body has the shape of some store's event.
	fromStore bool
}

// A document has the fields of every JSON format, so that one pass both
// recognises and reads a body. Names match case-sensitively: MinIO's "Key" is
// not an application's "key".
type document struct {
	// S3 and its relatives.
	Records   []s3Record `json:"Records"`
	TestEvent string     `json:"Event"`

	// EventBridge.
	DetailType string   `json:"detail-type"`
	Detail     s3Entity `json:"detail"`

	// The envelopes of Kodo and SNS.
	Message json.RawMessage `json:"Message"`

	// A Kodo event, of which a plain line has only the key and perhaps the bucket.
	Event      string `json:"event"`
	Bucket     string `json:"bucket"`
	Key        string `json:"key"`
	KeyHex     string `json:"key_hex"`
	DestBucket string `json:"dest_bucket"`
	DestKey    string `json:"dest_key"`
}

// decode reads the first object of text, and returns what follows it.
func (d *document) decode(text []byte) (rest []byte, err error) {
	const flags = json.DontMatchCaseInsensitiveStructFields | json.DontCopyRawMessage
	// The decoder is three times as fast on pure ASCII, which MinIO's body is
	// once its raw Key has been passed over.
	if bytes.HasPrefix(text, []byte(`{"EventName":`)) {
		head, records, _ := bytes.Cut(text, []byte(`,"Records":`))
		if rest, err = json.Parse(records, &d.Records, flags); err == nil && bytes.HasPrefix(rest, []byte("}")) && bytes.IndexByte(head, '}') < 0 {
			return rest[1:], nil
		}
		d.Records = nil
	}
	return json.Parse(text, d, flags)
}

type s3Record struct {
	Source string   `json:"eventSource"`
	Name   string   `json:"eventName"`
	S3     s3Entity `json:"s3"`
}

type s3Entity struct {
	Bucket struct {
		Name string `json:"name"`
	} `json:"bucket"`
	Object struct {
		Key string `json:"key"`
	} `json:"object"`
}

// parse reads a body. Its content decides the format, because senders and
// `curl -d` label JSON as anything.
func parse(body []byte) notice {
	var n notice
	body = bytes.TrimSpace(bytes.TrimPrefix(body, []byte("\uFEFF")))
	if len(body) > 0 && body[0] != '{' {
		n.readUpyun(body)
	} else {
		n.readDocuments(body, false)
	}
	return n
}

// readDocuments reads any number of JSON objects. Enveloped ones came out of a
// Message, and may not hold another.
func (n *notice) readDocuments(text []byte, enveloped bool) {
	if tooDeep(text) {
		n.failf("it is nested more than %d deep", maxDepth)
		return
	}
	for number := 1; len(text) > 0; number++ {
		var doc document
		rest, err := doc.decode(text)
		if err != nil {
			// The decoder's error quotes the body, which may hold the token.
			n.failf("JSON object %d is malformed, or has a field of the wrong type", number)
			return
		}
		n.readDocument(&doc, text[:len(text)-len(rest)], enveloped)
		text = bytes.TrimSpace(rest)
	}
}

func (n *notice) readDocument(doc *document, text []byte, enveloped bool) {
	before := len(n.changes)
	switch {
	case doc.Records != nil:
		for i := range doc.Records {
			n.readRecord(&doc.Records[i])
		}
	case doc.DetailType != "":
		if doc.DetailType != "Object ACL Updated" {
			n.addStored(store.S3, doc.Detail.Bucket.Name, spellings(doc.Detail.Object.Key)...)
		}
	case doc.Message != nil && !enveloped:
		n.readMessage(doc.Message)
	case enveloped && doc.Event != "":
		n.readKodo(doc)
	case doc.Key != "" || doc.KeyHex != "":
		n.readLine(doc)
	case doc.TestEvent == "s3:TestEvent", string(bytes.Join(bytes.Fields(text), nil)) == "{}":
	default:
		n.failf(`it is no known event, and has no "key"`)
	}
	// The decoder turns what is not Unicode into U+FFFD, which spells another key.
	if slices.ContainsFunc(n.changes[before:], func(c change) bool { return strings.Contains(c.key, "\uFFFD") }) && !spellsReplacement(text) {
		n.failf(`a key is not UTF-8; an application gives such bytes in "key_hex"`)
	}
}

func spellsReplacement(text []byte) bool {
	lower := bytes.ToLower(text)
	return utf8.Valid(text) && slices.ContainsFunc([]string{"\uFFFD", `\ufffd`, "%ef%bf%bd", "efbfbd"}, func(spelling string) bool {
		return bytes.Contains(lower, []byte(spelling))
	})
}

// idleEventNames start the names of events that change nothing that is copied.
// Reads are among them, or the copier's own would feed it for ever.
var idleEventNames = []string{
	"ObjectAccessed:", "ObjectAcl:", "ObjectRetention:", "ObjectAnnotation:",
	"Replication:", "Scanner:", "Bucket", "MultipartUpload:", "TestEvent", "ObjectRemoved:NoOP",
	"ObjectCreated:PutRetention", "ObjectCreated:PutLegalHold",
}

func (n *notice) readRecord(r *s3Record) {
	name, prefixed := strings.CutPrefix(r.Name, "s3:")
	if slices.ContainsFunc(idleEventNames, func(idle string) bool { return strings.HasPrefix(name, idle) }) {
		return
	}
	// versitygw also says "aws:s3", but prefixes its names and does not encode.
	if r.Source == "minio:s3" || r.Source == "aws:s3" && !prefixed {
		if key, err := url.QueryUnescape(r.S3.Object.Key); err == nil {
			n.addStored(store.S3, r.S3.Bucket.Name, key)
			return
		}
	}
	n.addStored(store.S3, r.S3.Bucket.Name, spellings(r.S3.Object.Key)...)
}

// readMessage opens an envelope. Its message is JSON inside a string or, as
// Kodo's documentation can also be read, an object.
func (n *notice) readMessage(message []byte) {
	n.fromStore = true
	var inner string
	if json.Unmarshal(message, &inner) == nil {
		message = bytes.TrimSpace([]byte(inner))
	}
	if len(message) == 0 {
		n.failf("its Message is empty")
	}
	n.readDocuments(message, true)
}

func (n *notice) readKodo(doc *document) {
	if doc.Event == "predelete" { // "delete" follows if it succeeds
		return
	}
	// Which of a copy's two keys is its target is not documented.
	n.addStored(store.Kodo, doc.Bucket, spellings(doc.Key)...)
	if doc.DestKey != "" || doc.DestBucket != "" {
		n.addStored(store.Kodo, cmp.Or(doc.DestBucket, doc.Bucket), spellings(cmp.Or(doc.DestKey, doc.Key))...)
	}
}

func (n *notice) readLine(doc *document) {
	key := doc.Key
	if doc.KeyHex != "" {
		exact, err := hex.DecodeString(doc.KeyHex)
		if err != nil {
			n.failf(`a "key_hex" is not hexadecimal`)
			return
		}
		key = string(exact)
	}
	n.add(change{bucket: doc.Bucket, key: key})
	if doc.DestKey != "" { // a Kodo event that a relay took out of its envelope
		n.add(change{bucket: cmp.Or(doc.DestBucket, doc.Bucket), key: doc.DestKey})
	}
}

// readUpyun reads an upload callback, which is a form.
func (n *notice) readUpyun(body []byte) {
	form, err := url.ParseQuery(string(body))
	if err != nil || !form.Has("code") || form.Get("url") == "" {
		n.failf(`it is neither JSON objects, such as {"key":"a.jpg"} lines, nor an Upyun callback`)
		return
	}
	n.fromStore = true
	for _, key := range spellings(strings.TrimPrefix(form.Get("url"), "/")) {
		n.add(change{provider: store.Upyun, key: key})
	}
}

// spellings returns the keys that text may stand for when it is not known
// whether the sender escaped it. It leaves out readings that no store could
// hold: a source refuses those for ever, instead of saying that they are absent.
func spellings(text string) []string {
	keys := []string{text}
	if !strings.ContainsAny(text, "%+") {
		return keys
	}
	for _, unescape := range []func(string) (string, error){url.QueryUnescape, url.PathUnescape} {
		key, err := unescape(text)
		if err == nil && utf8.ValidString(key) && !strings.Contains(key, "\x00") && !slices.Contains(keys, key) {
			keys = append(keys, key)
		}
	}
	if len(text) > maxStoredKey && len(keys) > 1 {
		return keys[1:]
	}
	return keys
}

// addStored adds keys from a store's event, which must name its bucket.
func (n *notice) addStored(provider, bucket string, keys ...string) {
	n.fromStore = true
	if bucket == "" {
		n.failf("an event names no bucket")
		return
	}
	for _, key := range keys {
		n.add(change{provider, bucket, key})
	}
}

func (n *notice) add(c change) {
	switch {
	case c.key == "":
		n.failf("an event names no key")
	case len(c.key) > stream.MaxKey:
		n.failf("a key is longer than %d bytes", stream.MaxKey)
	default:
		n.changes = append(n.changes, c)
	}
}

func (n *notice) failf(format string, args ...any) {
	if n.fault == nil {
		n.fault = fmt.Errorf(format, args...)
	}
}

func tooDeep(text []byte) bool {
	if bytes.Count(text, []byte("{"))+bytes.Count(text, []byte("[")) <= maxDepth {
		return false
	}
	depth, quoted := 0, false
	for i := 0; i < len(text) && depth <= maxDepth; i++ {
		switch c := text[i]; {
		case c == '"':
			quoted = !quoted
		case quoted && c == '\\':
			i++
		case quoted:
		case c == '{' || c == '[':
			depth++
		case c == '}' || c == ']':
			depth--
		}
	}
	return depth > maxDepth
}
