package s3lab

import (
	"cmp"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	algorithm = "AWS4-HMAC-SHA256"
	maxSkew   = 15 * time.Minute
)

// A Credential is one identity that may sign requests.
type Credential struct {
	AccessKey, SecretKey string
	// Token is the session token that must come with it, if any.
	Token string
	// Expires, if set, is when the server starts to answer ExpiredToken.
	Expires time.Time
}

// A signature is what a request says of its signing, in its header or query.
type signature struct {
	accessKey, scope, headers, value string
	date, token, payloadHash         string
	// lifetime is set for a presigned URL.
	lifetime time.Duration
}

func (c *Call) signature() signature {
	var sig signature
	var credential string
	if fields, ok := strings.CutPrefix(c.R.Header.Get("Authorization"), algorithm+" "); ok {
		named := map[string]string{}
		for field := range strings.SplitSeq(fields, ",") {
			name, value, _ := strings.Cut(strings.TrimSpace(field), "=")
			named[name] = value
		}
		get := c.R.Header.Get
		credential, sig.headers, sig.value = named["Credential"], named["SignedHeaders"], named["Signature"]
		sig.date, sig.token, sig.payloadHash = get("X-Amz-Date"), get("X-Amz-Security-Token"), get("X-Amz-Content-Sha256")
	} else {
		get := c.Query.Get
		credential, sig.headers, sig.value = get("X-Amz-Credential"), get("X-Amz-SignedHeaders"), get("X-Amz-Signature")
		sig.date, sig.token, sig.payloadHash = get("X-Amz-Date"), get("X-Amz-Security-Token"), "UNSIGNED-PAYLOAD"
		seconds, _ := strconv.Atoi(get("X-Amz-Expires"))
		sig.lifetime = time.Duration(seconds) * time.Second
	}
	sig.accessKey, sig.scope, _ = strings.Cut(credential, "/")
	return sig
}

// authenticate checks the request's time if the clock is off or signatures are
// checked, and then its signature.
func (c *Call) authenticate() *Error {
	known := c.settings.credentials
	if len(known) == 0 && c.server.Weather().ClockOffset == 0 {
		return nil
	}
	sig, now := c.signature(), c.server.Now()
	if signed, err := time.Parse("20060102T150405Z", sig.date); err == nil {
		if age := now.Sub(signed); age < -maxSkew || age > cmp.Or(sig.lifetime, maxSkew) {
			return c.server.dialect.Skewed
		}
	}
	if len(known) == 0 {
		return nil
	}
	i := slices.IndexFunc(known, func(k Credential) bool { return k.AccessKey == sig.accessKey })
	switch {
	case sig.value == "" || c.hasUnsignedHeader(sig):
		return errDenied
	case i < 0:
		return &Error{403, "InvalidAccessKeyId"}
	case sig.value != c.sign(sig, known[i].SecretKey):
		return &Error{403, "SignatureDoesNotMatch"}
	case sig.token != known[i].Token:
		return &Error{400, "InvalidToken"}
	case !known[i].Expires.IsZero() && time.Now().After(known[i].Expires):
		return &Error{400, "ExpiredToken"}
	}
	return nil
}

func (c *Call) hasUnsignedHeader(sig signature) bool {
	signed := strings.Split(sig.headers, ";")
	for name := range c.R.Header {
		if strings.HasPrefix(name, "X-Amz-") && !slices.Contains(signed, strings.ToLower(name)) {
			return true
		}
	}
	return false
}

// sign computes Signature Version 4 over the path exactly as it was sent.
func (c *Call) sign(sig signature, secret string) string {
	path, _, _ := strings.Cut(c.R.RequestURI, "?")
	request := sha256.New()
	fmt.Fprintf(request, "%s\n%s\n%s\n", c.R.Method, path, canonicalQuery(c.Query))
	for name := range strings.SplitSeq(sig.headers, ";") {
		fmt.Fprintf(request, "%s:%s\n", name, c.canonicalHeader(name))
	}
	fmt.Fprintf(request, "\n%s\n%s", sig.headers, sig.payloadHash)

	key := []byte("AWS4" + secret)
	toSign := fmt.Sprintf("%s\n%s\n%s\n%x", algorithm, sig.date, sig.scope, request.Sum(nil))
	for _, step := range append(strings.Split(sig.scope, "/"), toSign) {
		mac := hmac.New(sha256.New, key)
		mac.Write([]byte(step))
		key = mac.Sum(nil)
	}
	return hex.EncodeToString(key)
}

func canonicalQuery(query url.Values) string {
	query = maps.Clone(query)
	query.Del("X-Amz-Signature")
	return strings.ReplaceAll(query.Encode(), "+", "%20")
}

func (c *Call) canonicalHeader(name string) string {
	if name == "host" {
		return c.R.Host
	}
	value := strings.Join(c.R.Header.Values(name), ",")
	return strings.Join(strings.FieldsFunc(value, func(r rune) bool { return r == ' ' }), " ")
}
