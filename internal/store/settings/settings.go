// Package settings owns the reading of keys and URLs from the environment, for
// providers that have no configuration files.
package settings

import (
	"net/url"
	"os"
	"strings"

	"objpipe/internal/store"
)

// Keys returns a location's ACCESS_KEY and SECRET_KEY. A location with no name
// prefers the provider's usual variables, since the nameless OBJPIPE_ ones may
// be the destination's.
func Keys(loc store.Location, usualAccess, usualSecret string) (access, secret string, err error) {
	accessVar, secretVar := loc.Variable("ACCESS_KEY"), loc.Variable("SECRET_KEY")
	if loc.Name == "" && (os.Getenv(usualAccess) != "" || os.Getenv(accessVar) == "") {
		accessVar, secretVar = usualAccess, usualSecret
	}
	access, secret = strings.TrimSpace(os.Getenv(accessVar)), strings.TrimSpace(os.Getenv(secretVar))
	if access == "" || secret == "" {
		return "", "", store.Errorf(store.Config, "no credentials; set %s and %s", accessVar, secretVar)
	}
	return access, secret, nil
}

// BaseURL reads a setting that holds a URL or a bare host, which means HTTPS.
// The result has no trailing slash, and is "" if the setting is absent.
func BaseURL(loc store.Location, setting string) (string, error) {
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
