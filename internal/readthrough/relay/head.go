package relay

import (
	"bufio"
	"errors"
	"net/http"
	"net/textproto"
	"strconv"
	"strings"
)

const maxHead = 256 << 10

var errMalformed = errors.New("the reply's head is malformed or too long")

// A field is a header as the server spelled it.
type field struct{ name, value string }

// A head is a reply's status and headers, less those that concern the connection.
type head struct {
	Status  int
	fields  []field
	length  int64 // -1 if there is no Content-Length
	chunked bool
	last    bool // the connection carries no further exchange
}

// Header returns the first value of a header, or "".
func (h *head) Header(name string) string {
	for _, f := range h.fields {
		if strings.EqualFold(f.name, name) {
			return f.value
		}
	}
	return ""
}

// readHead reads up to the empty line. room is reused between calls.
func readHead(in *bufio.Reader, room *[]byte) (head, error) {
	text, lineStart, lines := (*room)[:0], 0, 0
	for {
		piece, err := in.ReadSlice('\n')
		text = append(text, piece...)
		switch {
		case len(text) > maxHead:
			return head{}, errMalformed
		case errors.Is(err, bufio.ErrBufferFull):
			continue
		case err != nil:
			return head{}, err
		}
		if line := string(text[lineStart:]); line == "\r\n" || line == "\n" {
			*room = text
			return parseHead(string(text[:lineStart]), lines)
		}
		lineStart, lines = len(text), lines+1
	}
}

func parseHead(text string, lines int) (head, error) {
	first, rest, _ := strings.Cut(text, "\n")
	proto, status, _ := strings.Cut(strings.TrimSuffix(first, "\r"), " ")
	status, _, _ = strings.Cut(status, " ")
	code, err := strconv.Atoi(status)
	if err != nil || len(status) != 3 || code < 100 || code == http.StatusSwitchingProtocols || proto != "HTTP/1.1" && proto != "HTTP/1.0" {
		return head{}, errMalformed
	}
	h := head{Status: code, fields: make([]field, 0, lines), length: -1, last: proto == "HTTP/1.0"}
	for line := range strings.Lines(rest) {
		name, value, found := strings.Cut(line, ":")
		if !found || name == "" || name[0] <= ' ' || name[len(name)-1] <= ' ' || !h.add(name, textproto.TrimString(value)) {
			return head{}, errMalformed
		}
	}
	if h.chunked && (h.length >= 0 || proto == "HTTP/1.0") {
		return head{}, errMalformed
	}
	return h, nil
}

// add takes in one header, and reports whether it leaves the body's end certain.
// The headers that net/http's server looks for get the spelling that it knows.
func (h *head) add(name, value string) bool {
	is := func(known string) bool { return len(name) == len(known) && strings.EqualFold(name, known) }
	switch {
	case is("Connection"):
		h.last = h.last || strings.Contains(strings.ToLower(value), "close")
		return true
	case is("Keep-Alive"), is("Trailer"):
		return true
	case is("Transfer-Encoding"):
		again := h.chunked
		h.chunked = true
		return !again && len(value) == len("chunked") && strings.EqualFold(value, "chunked")
	case is("Content-Length"):
		n, err := strconv.ParseUint(value, 10, 63)
		if err != nil || h.length >= 0 {
			return err == nil && value == h.Header(name)
		}
		name, h.length = "Content-Length", int64(n)
	case is("Content-Type"):
		name = "Content-Type"
	case is("Date"):
		name = "Date"
	}
	h.fields = append(h.fields, field{name, value})
	return true
}
