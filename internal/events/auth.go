package events

import (
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
)

const (
	// TokenVariable names the environment variable that holds the token.
	TokenVariable = "OBJPIPE_EVENT_TOKEN"
	// tokenParameter carries the token in a URL.
	tokenParameter = "token"
)

// A Token is the secret that callers show. The zero Token matches nothing.
type Token struct {
	text   string
	digest [sha256.Size]byte
}

// NewToken returns the token that text spells, without surrounding white space.
func NewToken(text string) Token {
	text = strings.TrimSpace(text)
	return Token{text, sha256.Sum256([]byte(text))}
}

// IsSet reports whether there is a token.
func (t Token) IsSet() bool { return t.text != "" }

// AddTo puts the token in u's query.
func (t Token) AddTo(u *url.URL) {
	query := u.Query()
	query.Set(tokenParameter, t.text)
	u.RawQuery = query.Encode()
}

// Redact removes the token from text, as it stands and as a URL or JSON spells it.
func (t Token) Redact(text string) string {
	if !t.IsSet() {
		return text
	}
	for _, spelling := range []string{t.text, url.QueryEscape(t.text), strings.ReplaceAll(t.text, "/", `\/`)} {
		text = strings.ReplaceAll(text, spelling, "[token]")
	}
	return text
}

// matches compares digests, so that its time does not tell even the length.
func (t Token) matches(offered string) bool {
	digest := sha256.Sum256([]byte(offered))
	return subtle.ConstantTimeCompare(digest[:], t.digest[:]) == 1 && t.IsSet()
}

func (t Token) shownBy(r *http.Request) bool {
	scheme, credentials, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if strings.EqualFold(scheme, "Bearer") && t.matches(credentials) {
		return true
	}
	if _, password, ok := r.BasicAuth(); ok && t.matches(password) {
		return true
	}
	// A Base64 token that was pasted into a URL has had its "+" read as a space.
	offered := r.URL.Query().Get(tokenParameter)
	return t.matches(offered) || t.matches(strings.ReplaceAll(offered, " ", "+"))
}

// isSigned reports whether r claims a signature of Kodo's or Upyun's.
func isSigned(r *http.Request) bool {
	scheme, _, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	return scheme == "Qiniu" || scheme == "QBox" || scheme == "UPYUN"
}

// signers returns the sources whose credentials signed r; a signature speaks
// for no others. It returns none if the event is only about others, so that its
// sender is refused instead of being told that the event was taken.
func (s scope) signers(r *http.Request, body []byte) scope {
	signers := s.where(func(src *followed) bool { return src.Signed != nil && src.Signed(r, body) })
	if len(signers) == 0 || len(signers) == len(s) {
		return signers
	}
	changes := parse(body).changes
	about := func(sources scope) bool {
		return slices.ContainsFunc(changes, func(c change) bool {
			concerned, _ := sources.concerned(c) // the listener meets the error again
			return len(concerned) > 0
		})
	}
	if about(s) && !about(signers) {
		return nil
	}
	return signers
}

const showToken = "send " + TokenVariable + ` as "Authorization: Bearer TOKEN", or add ?` + tokenParameter + "=TOKEN to the URL"

var (
	errNoToken     = errors.New("the token is missing or wrong; " + showToken)
	errNoSignature = errors.New("the signature is not that of the bucket's credentials or, as QBox's on JSON, does not cover the body; " + showToken)
)

// admitSNS checks an SNS message. Anyone can point a topic of their own at this
// listener and have AWS sign for it, so the topic must also be vouched for: by
// the list of topics or, without one, by the token in the subscribed URL.
func (l *Listener) admitSNS(body []byte, hasToken bool) (*snsMessage, error) {
	m, err := readSNS(body)
	if err != nil {
		return nil, err
	}
	if vouched := slices.Contains(l.config.Topics, m.TopicArn) || hasToken && len(l.config.Topics) == 0; !vouched {
		return nil, fmt.Errorf("SNS topic %s is not admitted; name it with --sns-topic or, with no such flag, subscribe a URL that has ?%s=TOKEN", m.TopicArn, tokenParameter)
	}
	return m, l.sns.verify(m)
}
