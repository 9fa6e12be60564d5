package upyun

import (
	"crypto/hmac"
	"crypto/md5"
	"crypto/sha1"
	"encoding/base64"
	"net/http"
	"strings"
	"time"

	"objpipe/internal/store"
	"objpipe/internal/store/settings"
)

// signatureLifetime is how long Upyun itself accepts a Date.
const signatureLifetime = 30 * time.Minute

// Credentials are an operator's name and password.
type Credentials struct {
	Operator, Password string
}

// CredentialsOf reads a location's operator from the environment. It makes no request.
func CredentialsOf(loc store.Location) (Credentials, error) {
	operator, password, err := settings.Keys(loc, "UPYUN_OPERATOR", "UPYUN_PASSWORD")
	return Credentials{operator, password}, err
}

// authorization signs the fields: method, escaped URI, Date and any Content-MD5.
func (c Credentials) authorization(fields ...string) string {
	mac := hmac.New(sha1.New, []byte(hexMD5([]byte(c.Password))))
	mac.Write([]byte(strings.Join(fields, "&")))
	return "UPYUN " + c.Operator + ":" + base64.StdEncoding.EncodeToString(mac.Sum(nil))
}

func hexMD5(data []byte) string { return store.Digest(md5.Sum(data)).Hex() }

// VerifyCallback checks that Upyun signed the upload callback r, whose body the
// caller has read, with these credentials and in the last half hour. A signature
// that does not cover the body is refused.
func VerifyCallback(r *http.Request, body []byte, c Credentials) error {
	date, sum := r.Header.Get("Date"), r.Header.Get("Content-Md5")
	signs := func(uri string) bool {
		return hmac.Equal([]byte(r.Header.Get("Authorization")), []byte(c.authorization(r.Method, uri, date, sum)))
	}
	sent, err := http.ParseTime(date)
	switch {
	// Upyun does not say whether a notify-url's query is signed.
	case c.Password == "" || !signs(r.URL.EscapedPath()) && !signs(r.URL.RequestURI()):
		return store.Errorf(store.Credentials, "the UPYUN signature does not match")
	case !strings.EqualFold(sum, hexMD5(body)):
		return store.Errorf(store.Credentials, "the body does not match the signed Content-MD5")
	case err != nil || time.Since(sent).Abs() > signatureLifetime:
		return store.Errorf(store.Credentials, "the signed Date is more than %s from this machine's clock", signatureLifetime)
	}
	return nil
}
