package kodo

import (
	"net/url"
	"os"
	"strings"

	"github.com/qiniu/go-sdk/v7/auth"

	"objpipe/internal/store"
)

// configHost answers for every region.
const configHost = "https://uc.qiniuapi.com"

// Credentials are a Qiniu key pair.
type Credentials struct {
	AccessKey, SecretKey string
}

// CredentialsOf reads a location's keys from the environment. It makes no request.
func CredentialsOf(loc store.Location) (Credentials, error) {
	access, secret := loc.Variable("ACCESS_KEY"), loc.Variable("SECRET_KEY")
	// Qiniu's own variables come first: the nameless OBJPIPE_ ones may be the destination's.
	if loc.Name == "" && (os.Getenv("QINIU_ACCESS_KEY") != "" || os.Getenv(access) == "") {
		access, secret = "QINIU_ACCESS_KEY", "QINIU_SECRET_KEY"
	}
	c := Credentials{strings.TrimSpace(os.Getenv(access)), strings.TrimSpace(os.Getenv(secret))}
	if c.AccessKey == "" || c.SecretKey == "" {
		return Credentials{}, store.Errorf(store.Config, "no Kodo credentials; set %s and %s", access, secret)
	}
	return c, nil
}

func (c Credentials) signer() *auth.Credentials { return auth.New(c.AccessKey, c.SecretKey) }

// baseURL reads a setting that holds a URL or a bare host, which means HTTPS.
// The result has no trailing slash, and is "" if the setting is absent.
func baseURL(loc store.Location, setting string) (string, error) {
	text := loc.Setting(setting)
	if text == "" {
		return "", nil
	}
	if !strings.Contains(text, "://") {
		text = "https://" + text
	}
	u, err := url.Parse(text)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" || u.User != nil || strings.ContainsAny(text, "?#") {
		return "", store.Errorf(store.Config, "%s must look like https://host[:port]", loc.Variable(setting))
	}
	return strings.TrimRight(u.String(), "/"), nil
}
