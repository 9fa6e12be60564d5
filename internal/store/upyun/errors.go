package upyun

import (
	"bytes"
	"errors"
	"fmt"
	"net/http"

	"github.com/segmentio/encoding/json"

	"objpipe/internal/store"
	"objpipe/internal/store/httpx"
)

// Upyun's error codes, which start with their HTTP status.
const (
	codeBadCursor    = 40001005
	codeBadRange     = 40001161
	codeDateSkewed   = 40100002
	codeNoBucket     = 40100012
	codeNoPermission = 40100017
	codeNotAFile     = 40300015
	codeNoPath       = 40400001
	codeNoFile       = 40401004
	codeDeleted      = 40401005
)

const maxRefusal = 64 << 10

var (
	errGarbled = store.Errorf(store.Unavailable, "the reply is cut short, or is not Upyun's")
	errChanged = store.Errorf(store.Changed, "the file changed while it was being read")
)

// A refusal is a failed status. Its Code is 0 for a HEAD, or a gateway's reply.
type refusal struct {
	status  int
	Code    int    `json:"code"`
	Message string `json:"msg"`
}

func (r refusal) Error() string {
	if r.Code == 0 {
		return fmt.Sprintf("status %d", r.status)
	}
	return fmt.Sprintf("code %d, %.200q", r.Code, r.Message)
}

func readRefusal(resp *http.Response) error {
	r := refusal{status: resp.StatusCode}
	var buf bytes.Buffer
	if err := httpx.ReadAll(&buf, resp, maxRefusal); store.ClassOf(err) == store.Unavailable {
		return err
	}
	_ = json.Unmarshal(buf.Bytes(), &r) // without a code, the status decides

	err := &store.Error{Class: httpx.StatusClass(r.status), Err: r}
	switch r.Code {
	case codeNoPath, codeNoFile, codeDeleted, codeNotAFile:
		err.Class = store.NotFound
	case codeNoBucket:
		err.Class = store.NoBucket
	case codeNoPermission:
		err.Class = store.Denied
	case codeDateSkewed: // the client has now learnt the server's clock
		return httpx.Again(err)
	}
	return err
}

func refusalOf(err error) refusal {
	r, _ := errors.AsType[refusal](err)
	return r
}
