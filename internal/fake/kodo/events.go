package kodo

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/segmentio/encoding/json"
)

const (
	senders     = 8
	resendAfter = 20 * time.Millisecond
	sendTimeout = 10 * time.Second
	// shuffleDelay lets events pile up, so that there is something to shuffle.
	shuffleDelay = 5 * time.Millisecond
)

// Delivery says how notifications are sent. Kodo documents none of this. The
// zero value sends each at once, from several connections, until it gets a 2xx.
type Delivery struct {
	// QBox signs with the older scheme, which leaves the body unsigned. Only a
	// rule with an AccessKey is signed at all.
	QBox bool
	// ObjectMessage sends Message as an object rather than as JSON in a string.
	ObjectMessage     bool
	Shuffled, Doubled bool
	// Once gives a notification up when no URL takes it.
	Once bool
}

type event struct {
	Name       string `json:"event"`
	Bucket     string `json:"bucket"`
	Key        string `json:"key"`
	Time       int64  `json:"time"`
	Size       int    `json:"fsize"`
	Hash       string `json:"hash"`
	Class      int    `json:"ftype"`
	MimeType   string `json:"mimetype"`
	DestBucket string `json:"dest_bucket,omitempty"`
	DestKey    string `json:"dest_key,omitempty"`
	UserID     string `json:"user_id"`
}

func newEvent(name, bucket string, o *Object) event {
	return event{
		Name: name, Bucket: bucket, Key: o.Key, Time: time.Now().UnixNano(),
		Size: len(o.Body), Hash: o.Hash, Class: o.Class, MimeType: o.MimeType, UserID: "uid:111111",
	}
}

type notification struct {
	event event
	rule  Rule
}

// An outbox holds the notifications that no receiver has taken yet.
type outbox struct {
	ctx  context.Context
	stop context.CancelFunc
	http *http.Client

	mu      sync.Mutex
	waiting []notification
	senders int
}

func newOutbox() *outbox {
	o := &outbox{http: &http.Client{Timeout: sendTimeout, Transport: &http.Transport{MaxIdleConnsPerHost: senders}}}
	o.ctx, o.stop = context.WithCancel(context.Background())
	return o
}

// notify queues e for each rule that matches either of its keys. The caller holds s.mu.
func (s *Server) notify(e event) {
	for name, b := range s.buckets {
		for _, rule := range b.rules {
			matches := func(bucket, key string) bool {
				return bucket == name && strings.HasPrefix(key, rule.Prefix) && strings.HasSuffix(key, rule.Suffix)
			}
			if !slices.Contains(rule.Events, e.Name) || !matches(e.Bucket, e.Key) && !matches(e.DestBucket, e.DestKey) {
				continue
			}
			s.enqueue(notification{e, rule})
			if s.Modes().Delivery.Doubled {
				s.enqueue(notification{e, rule})
			}
		}
	}
}

func (s *Server) enqueue(n notification) {
	s.outbox.mu.Lock()
	defer s.outbox.mu.Unlock()
	s.outbox.waiting = append(s.outbox.waiting, n)
	if s.outbox.senders < senders {
		s.outbox.senders++
		go s.send()
	}
}

// send runs while notifications are waiting.
func (s *Server) send() {
	for {
		how := s.Modes().Delivery
		if how.Shuffled && rand.N(4) == 0 {
			time.Sleep(rand.N(shuffleDelay))
		}
		n, ok := s.outbox.take(how.Shuffled)
		if !ok {
			return
		}
		if !slices.ContainsFunc(n.rule.CallbackURLs, func(url string) bool { return s.post(url, n, how) }) && !how.Once {
			time.Sleep(resendAfter)
			s.enqueue(n)
		}
	}
}

// take returns a notification or, when there is none, retires the sender that called it.
func (o *outbox) take(shuffled bool) (notification, bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if len(o.waiting) == 0 || o.ctx.Err() != nil {
		o.senders--
		return notification{}, false
	}
	if shuffled {
		at := rand.N(len(o.waiting))
		o.waiting[0], o.waiting[at] = o.waiting[at], o.waiting[0]
	}
	n := o.waiting[0]
	o.waiting = o.waiting[1:]
	return n, true
}

func (s *Server) post(url string, n notification, how Delivery) bool {
	message, _ := json.Marshal(n.event) // strings and numbers always encode
	if !how.ObjectMessage {
		message, _ = json.Marshal(string(message))
	}
	sent := time.Now().In(time.FixedZone("", 8*60*60)).Format(time.RFC3339)
	body := []byte(`{"Message":` + string(message) + `,"Subject":"Qiniu KODO Notification","Timestamp":"` + sent + `"}`)

	req, err := http.NewRequestWithContext(s.outbox.ctx, http.MethodPost, url, bytes.NewReader(body))
	if err != nil {
		return false
	}
	req.Header.Set("Content-Type", jsonType)
	req.URL.Path = cmp.Or(req.URL.Path, "/")
	switch {
	case n.rule.AccessKey == "":
	case how.QBox:
		req.Header.Set("Authorization", s.Authorization("QBox", req, body))
	default:
		req.Header.Set("Authorization", s.Authorization("Qiniu", req, body))
	}
	resp, err := s.outbox.http.Do(req)
	if err != nil {
		return false
	}
	defer resp.Body.Close()
	_, _ = io.Copy(io.Discard, resp.Body) // only the status counts
	return resp.StatusCode/100 == 2
}

// Drain waits until every notification so far has been answered with a 2xx, or given up.
func (s *Server) Drain(ctx context.Context) error {
	for {
		s.outbox.mu.Lock()
		idle := s.outbox.senders == 0
		s.outbox.mu.Unlock()
		if idle {
			return nil
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(time.Millisecond):
		}
	}
}
