package store

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// The providers that a Location can name.
const (
	S3    = "s3"
	Kodo  = "kodo"
	Upyun = "upyun"
	Dir   = "dir"
)

// A Location is a parsed provider://[name@]bucket[/prefix], or a directory.
type Location struct {
	Provider string
	// Name selects the OBJPIPE_<NAME>_* settings.
	Name string
	// Bucket is the absolute path for a directory.
	Bucket string
	// Prefix is literal text: no escapes, no cleaning.
	Prefix string
}

var (
	schemePattern = regexp.MustCompile(`^([A-Za-z][A-Za-z0-9+.-]+):(/*)`)
	hostPattern   = regexp.MustCompile(`^(?:([\w.-]+)@)?([\w.-]+)$`)
)

// ParseLocation reads a location as users type it. Errors do not repeat the
// text, which may hold a secret put there by mistake.
func ParseLocation(text string) (Location, error) {
	const forms = "use s3://[name@]bucket[/prefix], kodo://…, upyun://… or a directory"
	if text == "" {
		return Location{}, Errorf(Config, "the location is empty; %s", forms)
	}
	m := schemePattern.FindStringSubmatch(text)
	if m == nil {
		path, err := filepath.Abs(text)
		return Location{Provider: Dir, Bucket: path}, err
	}
	if !slices.Contains([]string{S3, Kodo, Upyun}, m[1]) || len(m[2]) != 2 {
		return Location{}, Errorf(Config, "no location starts with %q; %s (./NAME if its name has a colon)", m[0], forms)
	}
	host, prefix, _ := strings.Cut(text[len(m[0]):], "/")
	parts := hostPattern.FindStringSubmatch(host)
	if parts == nil {
		return Location{}, Errorf(Config, "bad name or bucket after %q; %s, and put endpoints and keys in OBJPIPE_<NAME>_* variables", m[0], forms)
	}
	return Location{Provider: m[1], Name: parts[1], Bucket: parts[2], Prefix: prefix}, nil
}

// String returns the canonical spelling, which ParseLocation reads back.
func (l Location) String() string {
	if l.Provider == Dir {
		return l.Bucket
	}
	text := l.Provider + "://"
	if l.Name != "" {
		text += l.Name + "@"
	}
	text += l.Bucket
	if l.Prefix != "" {
		text += "/" + l.Prefix
	}
	return text
}

// Folder returns the prefix as a destination takes it: empty, or ending in "/".
func (l Location) Folder() string {
	if l.Prefix == "" || strings.HasSuffix(l.Prefix, "/") {
		return l.Prefix
	}
	return l.Prefix + "/"
}

var variableSpelling = strings.NewReplacer("-", "_", ".", "_")

// Variable returns the name of the environment variable for a setting:
// OBJPIPE_<NAME>_<SETTING>, or OBJPIPE_<SETTING> for a location with no name.
func (l Location) Variable(setting string) string {
	if l.Name == "" {
		return "OBJPIPE_" + setting
	}
	return "OBJPIPE_" + variableSpelling.Replace(strings.ToUpper(l.Name)) + "_" + setting
}

// Setting returns the value of Variable(setting). Surrounding white space, such
// as the CR of an environment file saved on Windows, is not part of it.
func (l Location) Setting(setting string) string {
	return strings.TrimSpace(os.Getenv(l.Variable(setting)))
}
