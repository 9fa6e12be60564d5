package s3

import (
	"bytes"
	"errors"
	"fmt"
	"strconv"
	"unicode/utf8"
)

const maxDepth = 32

var (
	errCutOff    = errors.New("the XML ends early")
	errMalformed = errors.New("the XML is malformed")
)

// A scanner reads the XML of S3's replies. It is many times faster than
// encoding/xml, and unlike it takes the control characters that stores echo in
// keys. After the first error every method does nothing.
type scanner struct {
	rest []byte
	// hollow means that the element just opened has closed itself.
	hollow  bool
	scratch []byte
	err     error
}

func (s *scanner) fail(err error) {
	if s.err == nil {
		s.err = err
	}
	s.rest = nil
}

// root opens the document's element, which must have the name.
func (s *scanner) root(want string) []byte {
	name := s.child(nil)
	if s.err == nil && string(name) != want {
		s.fail(fmt.Errorf("it holds %.40q, not %s", name, want))
	}
	return name
}

// child opens the next element inside parent, which the caller must then read
// to its end. At the end of parent it returns nil.
func (s *scanner) child(parent []byte) []byte {
	if s.hollow {
		s.hollow = false
		return nil
	}
	for {
		if len(s.rest) < 3 {
			s.fail(errCutOff)
			return nil
		}
		switch {
		case s.rest[0] != '<':
			s.until("<", 0)
		case s.rest[1] == '/':
			s.endTag(parent)
			return nil
		case s.rest[1] == '?' || s.rest[1] == '!':
			s.aside()
		default:
			return s.startTag()
		}
	}
}

// until returns what precedes mark, and moves on to keep bytes past its start.
func (s *scanner) until(mark string, keep int) []byte {
	i := bytes.Index(s.rest, []byte(mark))
	if i < 0 {
		s.fail(errCutOff)
		return nil
	}
	passed := s.rest[:i]
	s.rest = s.rest[i+keep:]
	return passed
}

// aside passes a comment, an instruction or CDATA, and returns the text in it.
func (s *scanner) aside() []byte {
	var ok bool
	if s.rest, ok = bytes.CutPrefix(s.rest, []byte("<![CDATA[")); ok {
		return s.until("]]>", 3)
	}
	if s.rest, ok = bytes.CutPrefix(s.rest, []byte("<!--")); ok {
		s.until("-->", 3)
	} else if s.rest, ok = bytes.CutPrefix(s.rest, []byte("<?")); ok {
		s.until("?>", 2)
	} else {
		s.fail(errMalformed)
	}
	return nil
}

func (s *scanner) startTag() []byte {
	tag, end := s.rest, 1
	for end < len(tag) && tag[end] > ' ' && tag[end] != '>' && tag[end] != '/' {
		end++
	}
	if end == 1 {
		s.fail(errMalformed)
		return nil
	}
	var quote byte
	for i := end; i < len(tag); i++ {
		switch c := tag[i]; {
		case c == quote && quote != 0:
			quote = 0
		case quote != 0:
		case c == '>':
			s.rest, s.hollow = tag[i+1:], tag[i-1] == '/'
			return tag[1:end]
		case c == '"' || c == '\'':
			quote = c
		}
	}
	s.fail(errCutOff)
	return nil
}

func (s *scanner) endTag(name []byte) {
	if end := 2 + len(name); name != nil && end < len(s.rest) && s.rest[end] == '>' && bytes.Equal(s.rest[2:end], name) {
		s.rest = s.rest[end+1:]
		return
	}
	s.rest = s.rest[2:]
	if found := s.until(">", 1); name == nil || !bytes.Equal(bytes.TrimSpace(found), name) {
		s.fail(errMalformed)
	}
}

// text reads the open element to its end, and returns its text without that of
// any children. The result is good until the next call.
func (s *scanner) text(name []byte) []byte {
	if s.hollow {
		s.hollow = false
		return nil
	}
	s.scratch = s.scratch[:0]
	for {
		i := bytes.IndexByte(s.rest, '<')
		if i < 0 || i+2 >= len(s.rest) {
			s.fail(errCutOff)
			return nil
		}
		raw := s.rest[:i]
		s.rest = s.rest[i:]
		next := s.rest[1]
		if next == '/' && len(s.scratch) == 0 && bytes.IndexByte(raw, '&') < 0 {
			s.endTag(name)
			return raw
		}
		if s.unescape(raw); s.err != nil {
			return nil
		}
		switch next {
		case '/':
			s.endTag(name)
			return s.scratch
		case '?', '!':
			s.scratch = append(s.scratch, s.aside()...)
		default:
			s.skip(s.startTag(), 1)
		}
	}
}

func (s *scanner) skip(name []byte, depth int) {
	if depth > maxDepth {
		s.fail(errMalformed)
	}
	for inner := s.child(name); inner != nil; inner = s.child(name) {
		s.skip(inner, depth+1)
	}
}

// unescape adds raw to scratch, with its references resolved.
func (s *scanner) unescape(raw []byte) {
	for {
		i := bytes.IndexByte(raw, '&')
		if i < 0 {
			s.scratch = append(s.scratch, raw...)
			return
		}
		n := bytes.IndexByte(raw[i:], ';')
		r := rune(-1)
		if n > 0 {
			r = reference(raw[i+1 : i+n])
		}
		if !utf8.ValidRune(r) {
			s.fail(errMalformed)
			return
		}
		s.scratch = utf8.AppendRune(append(s.scratch, raw[:i]...), r)
		raw = raw[i+n+1:]
	}
}

// reference returns the character that &name; stands for, or -1.
func reference(name []byte) rune {
	switch string(name) {
	case "quot", "#34":
		return '"'
	case "amp":
		return '&'
	case "lt":
		return '<'
	case "gt":
		return '>'
	case "apos":
		return '\''
	}
	digits, numeric := bytes.CutPrefix(name, []byte("#"))
	base := 10
	if hex, ok := bytes.CutPrefix(digits, []byte("x")); ok {
		digits, base = hex, 16
	}
	n, err := strconv.ParseUint(string(digits), base, 21)
	if !numeric || err != nil {
		return -1
	}
	return rune(n)
}

// fields reads the open element, and returns the text of its children by name.
func (s *scanner) fields(parent []byte) map[string]string {
	found := map[string]string{}
	for name := s.child(parent); name != nil; name = s.child(parent) {
		found[string(name)] = string(s.text(name))
	}
	return found
}

// parseFields reads a document that is one flat element.
func parseFields(doc []byte, root string) (map[string]string, error) {
	s := scanner{rest: doc}
	found := s.fields(s.root(root))
	return found, s.err
}
