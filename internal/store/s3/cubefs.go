package s3

import (
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"time"

	"objpipe/internal/store"
)

var cubeFSDirective = regexp.MustCompile(`^(public|private|no-cache|no-store|no-transform|must-revalidate|proxy-revalidate|(max-age|s-maxage)=[1-9][0-9]*)$`)

// expiryMargin keeps an Expires from passing between our check and CubeFS's.
const expiryMargin = time.Minute

func respellForCubeFS(h store.Header, value string, now time.Time) (spelled, whyNot string) {
	switch h {
	case store.ContentEncoding, store.ContentLanguage:
		return "", "CubeFS drops it"
	case store.ContentType:
		if value == "application/directory" {
			return "", "CubeFS would make a directory of the object"
		}
	case store.Expires:
		t, err := http.ParseTime(value)
		if err != nil || t.Before(now.Add(expiryMargin)) {
			return "", "CubeFS takes only a date in the future"
		}
		return t.UTC().Format(http.TimeFormat), ""
	case store.CacheControl:
		var directives []string
		for directive := range strings.SplitSeq(strings.ToLower(value), ",") {
			if directive = strings.TrimSpace(directive); directive == "" {
				continue
			}
			if !cubeFSDirective.MatchString(directive) {
				return "", fmt.Sprintf("CubeFS refuses %q", directive)
			}
			directives = append(directives, directive)
		}
		return strings.Join(directives, ","), ""
	}
	return value, ""
}

// decodeBytesAsRunes undoes CubeFS's kind of encoding-type=url.
func (p *page) decodeBytesAsRunes() error {
	for i := range p.objects {
		text, err := url.QueryUnescape(p.objects[i].Key)
		if err != nil {
			return err
		}
		key := make([]byte, 0, len(text))
		for _, r := range text {
			if r > 0xFF { // a server that encodes properly
				key = []byte(text)
				break
			}
			key = append(key, byte(r))
		}
		p.objects[i].Key = string(key)
	}
	return nil
}

// hidesCubeFS spots CubeFS behind a gateway that has replaced its Server header:
// it answers every HEAD with the MD5 of no bytes, in hex.
func (s *Store) hidesCubeFS(resp *http.Response) error {
	if s.dialect != generic || resp.ContentLength <= 0 || first(resp.Header, "Content-Md5") != emptyMD5 {
		return nil
	}
	return store.Errorf(store.Config, "the store behaves like CubeFS but does not say so; set %s=cubefs", s.loc.Variable("DIALECT"))
}
