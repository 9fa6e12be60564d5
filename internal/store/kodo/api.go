package kodo

import (
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync"

	"github.com/qiniu/go-sdk/v7/auth"
	"github.com/segmentio/encoding/json"

	"objpipe/internal/store"
	"objpipe/internal/store/httpx"
	"objpipe/internal/store/settings"
)

// configHost answers for every region.
const configHost = "https://uc.qiniuapi.com"

// Kodo's own HTTP statuses.
const (
	statusFrozenAccount = 419
	statusOverQuota     = 509
	statusThrottled     = 573
	statusServerFault   = 599
	statusNoEntry       = 612
	statusExists        = 614
	statusNoBucket      = 631
	statusBadMarker     = 640
)

const (
	maxReply   = 32 << 20
	maxRefusal = 64 << 10
)

// An api makes signed calls about one bucket.
//
// It takes only the signer from the SDK. The SDK's calls have no context, drop
// fields, and take an empty reply for the end of a listing.
type api struct {
	http   *httpx.Client
	signer *auth.Credentials
	bucket string
	// endpoint, if set, answers every call.
	endpoint string
}

func newAPI(loc store.Location, o store.Options) (*api, error) {
	credentials, err := CredentialsOf(loc)
	if err != nil {
		return nil, err
	}
	endpoint, err := settings.BaseURL(loc, "ENDPOINT")
	if err != nil {
		return nil, err
	}
	return &api{http: httpx.New(o), signer: credentials.signer(), bucket: loc.Bucket, endpoint: endpoint}, nil
}

// configURL is where discovery and event rules are served.
func (c *api) configURL() string { return cmp.Or(c.endpoint, configHost) }

// entry names an object in a path.
func (c *api) entry(key string) string {
	return base64.URLEncoding.EncodeToString([]byte(c.bucket + ":" + key))
}

var replyBuffers = sync.Pool{New: func() any { return new(bytes.Buffer) }}

// send makes one signed request, and decodes the reply into out unless that is nil.
func (c *api) send(a *httpx.Attempt, method, target string, form url.Values, out any) error {
	req, err := http.NewRequestWithContext(a.Context(), method, target, strings.NewReader(form.Encode()))
	if err == nil {
		req.Header.Set("Content-Type", "application/x-www-form-urlencoded")
		err = c.signer.AddToken(auth.TokenQiniu, req)
	}
	if err != nil {
		return store.Errorf(store.Config, "the endpoint makes no valid URL")
	}
	resp, err := a.RoundTrip(req)
	if err != nil {
		return err
	}
	if resp.StatusCode/100 != 2 {
		return readRefusal(resp)
	}
	buf := replyBuffers.Get().(*bytes.Buffer)
	defer replyBuffers.Put(buf)
	buf.Reset()
	if err := httpx.ReadAll(buf, resp, maxReply); err != nil || out == nil {
		return err
	}
	if json.Unmarshal(buf.Bytes(), out) != nil {
		return errGarbled
	}
	return nil
}

var errGarbled = store.Errorf(store.Unavailable, "the reply is cut short, or is not Kodo's")

// call is send with retries, for a reply that is a JSON object.
func call[Reply any](ctx context.Context, c *api, what, method, target string) (*Reply, error) {
	var reply *Reply
	err := c.http.Do(ctx, what, func(a *httpx.Attempt) error {
		reply = nil // a garbled attempt may have filled in some of it
		if err := c.send(a, method, target, nil, &reply); err != nil || reply != nil {
			return err
		}
		return errGarbled
	})
	return reply, err
}

// A refusal is a failed status, of a request or of one operation in a batch.
type refusal struct {
	status  int
	message string
}

func (r refusal) Error() string {
	if r.message == "" {
		return fmt.Sprintf("status %d", r.status)
	}
	return fmt.Sprintf("status %d, %.200q", r.status, r.message)
}

func readRefusal(resp *http.Response) error {
	var buf bytes.Buffer
	var body struct {
		Error string `json:"error"`
	}
	if httpx.ReadAll(&buf, resp, maxRefusal) == nil {
		_ = json.Unmarshal(buf.Bytes(), &body) // the status is enough; a gateway sends HTML
	}
	return refusal{resp.StatusCode, body.Error}.classified()
}

func (r refusal) classified() error {
	class := httpx.StatusClass(r.status)
	switch {
	case r.status == statusNoEntry:
		class = store.NotFound
	case r.status == statusNoBucket:
		class = store.NoBucket
	case r.status == statusThrottled:
		class = store.Throttled
	case r.status == statusFrozenAccount:
		class = store.Credentials
	case r.status == statusOverQuota || r.status > statusServerFault:
		class = store.Rejected
	}
	return &store.Error{Class: class, Err: r}
}

// statusOf returns the status with which Kodo refused, and 0 for other errors.
func statusOf(err error) int {
	r, _ := errors.AsType[refusal](err)
	return r.status
}
