package kodo

import (
	"crypto/hmac"
	"crypto/sha1"
	"encoding/base64"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	formType = "application/x-www-form-urlencoded"
	jsonType = "application/json"
	block    = 4 << 20
)

var b64 = base64.URLEncoding

// token signs text. Nothing here comes from Qiniu's SDK or from the provider,
// so that a mistake in either shows.
func (s *Server) token(text string) string {
	mac := hmac.New(sha1.New, []byte(s.SecretKey))
	mac.Write([]byte(text))
	return s.AccessKey + ":" + b64.EncodeToString(mac.Sum(nil))
}

// Authorization signs a request, with its body, under the scheme "Qiniu" or "QBox".
func (s *Server) Authorization(scheme string, r *http.Request, body []byte) string {
	text, contentType := r.URL.Path, r.Header.Get("Content-Type")
	if r.URL.RawQuery != "" {
		text += "?" + r.URL.RawQuery
	}
	if scheme == "Qiniu" {
		lines := []string{r.Method + " " + text, "Host: " + r.Host}
		if contentType != "" {
			lines = append(lines, "Content-Type: "+contentType)
		}
		fixed := len(lines)
		for name := range r.Header {
			if strings.HasPrefix(name, "X-Qiniu-") {
				lines = append(lines, name+": "+r.Header.Get(name))
			}
		}
		slices.Sort(lines[fixed:])
		text = strings.Join(lines, "\n") + "\n"
	}
	text += "\n"
	if contentType == formType || scheme == "Qiniu" && contentType == jsonType {
		text += string(body)
	}
	return scheme + " " + s.token(text)
}

// signedCall checks the signature of a call to the API.
func (s *Server) signedCall(r *http.Request, body []byte) bool {
	got := r.Header.Get("Authorization")
	scheme, _, _ := strings.Cut(got, " ")
	return (scheme == "Qiniu" || scheme == "QBox") && got == s.Authorization(scheme, r, body)
}

// signedDownload checks a download's token against the very bytes that were sent.
func (s *Server) signedDownload(r *http.Request, now time.Time) bool {
	scheme := "http://"
	if r.TLS != nil {
		scheme = "https://"
	}
	signed, token, _ := strings.Cut(r.RequestURI, "&token=")
	_, expiry, _ := strings.Cut(signed, "?e=")
	deadline, _ := strconv.ParseInt(expiry, 10, 64)
	return token == s.token(scheme+r.Host+signed) && deadline >= now.Unix()
}

// Hash is Kodo's hash of data that was uploaded in parts of these sizes, or in one piece.
func Hash(data []byte, parts ...int64) string {
	regular := true
	for i, n := range parts {
		regular = regular && (n == block || n < block && i == len(parts)-1)
	}
	if regular {
		return b64.EncodeToString(firstHash(data))
	}
	var joined []byte
	for _, n := range parts {
		joined, data = append(joined, firstHash(data[:n])[1:]...), data[n:]
	}
	return b64.EncodeToString(tagged(0x9e, joined))
}

func firstHash(data []byte) []byte {
	if len(data) <= block {
		return tagged(0x16, data)
	}
	var joined []byte
	for piece := range slices.Chunk(data, block) {
		joined = append(joined, tagged(0, piece)[1:]...)
	}
	return tagged(0x96, joined)
}

func tagged(tag byte, data []byte) []byte {
	sum := sha1.Sum(data)
	return append([]byte{tag}, sum[:]...)
}
