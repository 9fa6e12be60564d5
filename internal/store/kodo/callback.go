package kodo

import (
	"bytes"
	"crypto/hmac"
	"io"
	"net/http"
	"strings"

	"github.com/qiniu/go-sdk/v7/conf"

	"objpipe/internal/store"
)

// VerifyCallback checks that Kodo signed r, whose body the caller has read,
// with these credentials, under the Qiniu or the QBox scheme.
//
// Whether the signature covers the body depends on scheme and Content-Type. If
// it does not, whoever has seen one callback can send any body with its signature.
func VerifyCallback(r *http.Request, body []byte, c Credentials) (bodySigned bool, err error) {
	// The SDK's own check knows only QBox, and does not take constant time.
	signed := r.Clone(r.Context())
	signed.Body, signed.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))

	var want string
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	switch scheme {
	case "Qiniu":
		want, err = c.signer().SignRequestV2(signed)
	case "QBox":
		want, err = c.signer().SignRequest(signed)
	default:
		return false, store.Errorf(store.Credentials, "the request has no Qiniu or QBox signature")
	}
	if err != nil || c.SecretKey == "" || !hmac.Equal([]byte(token), []byte(want)) {
		return false, store.Errorf(store.Credentials, "the %s signature does not match", scheme)
	}
	contentType := signed.Header.Get("Content-Type")
	return contentType == conf.CONTENT_TYPE_FORM || scheme == "Qiniu" && contentType == conf.CONTENT_TYPE_JSON, nil
}
