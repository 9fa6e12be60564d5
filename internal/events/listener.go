package events

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"objpipe/internal/ledger"
	"objpipe/internal/store"
)

const (
	// MaxBody is the longest request body, in bytes.
	MaxBody = 1 << 20
	// unhealthyFor is how long /healthz remembers that the sink failed. It must
	// forget, as a load balancer sends nothing more that could prove it wrong.
	unhealthyFor = 10 * time.Second
)

// A Sink takes what a Listener accepts. The sender gets its answer when the call
// returns, so by then the sink must be unable to lose what it was given.
type Sink interface {
	Append(ctx context.Context, events ...ledger.Event) error
	// KeepUnreadable holds a body that could not be understood, for inspection.
	KeepUnreadable(ctx context.Context, reason string, body []byte) error
}

// Config says whose events a Listener takes.
type Config struct {
	Sources []Source
	Token   Token
	// Topics are the ARNs of the SNS topics that are admitted.
	Topics []string
	// Transport reaches SNS; nil means the default.
	Transport http.RoundTripper
	Logf      func(format string, args ...any)
}

// A Listener answers webhooks.
type Listener struct {
	// Sink must be set before the first request.
	Sink   Sink
	Counts Counts

	config  Config
	sources scope
	sns     *snsClient
	// open admits callers that show nothing. Only Listen sets it, on loopback.
	open       bool
	sinkFailed atomic.Int64 // in Unix nanoseconds
	// Callers decide how often these happen, so their messages are rationed.
	refusals, faults, strangers rate.Sometimes
}

// NewListener returns a Listener, or a Config error.
func NewListener(config Config) (*Listener, error) {
	for _, topic := range config.Topics {
		if !snsTopicARN.MatchString(topic) {
			return nil, store.Errorf(store.Config, "--sns-topic %q is not of the form arn:aws:sns:REGION:ACCOUNT:NAME", topic)
		}
	}
	l := &Listener{config: config, sources: newScope(config.Sources), sns: newSNSClient(config.Transport)}
	for _, ration := range []*rate.Sometimes{&l.refusals, &l.faults, &l.strangers} {
		ration.First, ration.Interval = 5, 10*time.Second
	}
	return l, nil
}

var bodies = sync.Pool{New: func() any { return new(bytes.Buffer) }}

func (l *Listener) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.ContentLength == 0 && r.Method != http.MethodPost && r.Method != http.MethodPut {
		l.probe(w, r)
		return
	}
	body := bodies.Get().(*bytes.Buffer)
	defer bodies.Put(body)
	body.Reset()
	status, err := l.receive(w, r, body)
	switch {
	case err == nil:
		return
	case status == http.StatusAccepted:
		l.logf(&l.faults, "a body from %s was %v", r.RemoteAddr, err)
	default:
		l.Counts.Refused.Add(1)
		l.logf(&l.refusals, "refused a request from %s: %v", r.RemoteAddr, err)
		// SNS drops a message after a 4xx, and Kodo and Upyun may. After a 5xx
		// it comes again, perhaps when the settings have been mended.
		if isSigned(r) || r.Header.Get(snsTypeHeader) != "" {
			status = http.StatusServiceUnavailable
		}
	}
	text := l.config.Token.Redact(err.Error())
	switch status {
	case http.StatusUnauthorized:
		w.Header().Set("WWW-Authenticate", "Bearer")
	case http.StatusServiceUnavailable:
		w.Header().Set("Retry-After", "5")
	}
	http.Error(w, text, status)
}

// probe answers a request that carries no event.
func (l *Listener) probe(w http.ResponseWriter, r *http.Request) {
	query := r.URL.Query()
	query.Del(tokenParameter)
	switch {
	case r.URL.Path == "/healthz" && time.Since(time.Unix(0, l.sinkFailed.Load())) < unhealthyFor:
		http.Error(w, "events cannot be stored", http.StatusServiceUnavailable)
	case r.URL.Path != "/healthz" && (len(query) > 0 || r.Method == http.MethodDelete):
		// A 200 would tell someone who tries ?key=… that the key was taken.
		w.Header().Set("Allow", http.MethodPost)
		http.Error(w, "post events in the body", http.StatusMethodNotAllowed)
	default:
		fmt.Fprintln(w, "ok")
	}
}

// receive authenticates a request, reading it into buf, and accepts it. With an
// error it returns the status to answer.
func (l *Listener) receive(w http.ResponseWriter, r *http.Request, buf *bytes.Buffer) (int, error) {
	hasToken := l.config.Token.shownBy(r)
	// A page in a browser on this host can post to loopback, but not without Origin.
	trusted := hasToken || l.open && r.Header.Get("Origin") == ""
	fromSNS := isSNS(r)
	if !trusted && !fromSNS && !isSigned(r) {
		return http.StatusUnauthorized, errNoToken
	}
	if _, err := buf.ReadFrom(http.MaxBytesReader(w, r.Body, MaxBody)); err != nil {
		if _, tooLong := errors.AsType[*http.MaxBytesError](err); tooLong {
			return http.StatusRequestEntityTooLarge, fmt.Errorf("the body is longer than %d bytes; send it in several requests", MaxBody)
		}
		return http.StatusServiceUnavailable, fmt.Errorf("the body did not arrive whole: %w", err)
	}
	body, sources := buf.Bytes(), l.sources.under(r.URL.Path)
	switch {
	case fromSNS:
		m, err := l.admitSNS(body, hasToken)
		if err != nil {
			return http.StatusUnauthorized, err
		}
		if m.Type != "Notification" {
			return http.StatusServiceUnavailable, l.subscription(r.Context(), m)
		}
		body = []byte(m.Message) // as signed, whatever else the envelope holds
	case !trusted:
		if sources = sources.signers(r, body); len(sources) == 0 {
			return http.StatusUnauthorized, errNoSignature
		}
	}
	if len(sources) == 0 {
		return http.StatusServiceUnavailable, errors.New("the path names no bucket that is followed here; it is " + routePrefix + "[PROVIDER/][NAME@]BUCKET")
	}
	return l.accept(r.Context(), sources, body, fromSNS)
}

func (l *Listener) subscription(ctx context.Context, m *snsMessage) error {
	if m.Type != "SubscriptionConfirmation" {
		l.config.Logf("SNS topic %s no longer sends here", m.TopicArn)
		return nil
	}
	err := l.sns.confirm(ctx, m)
	if err == nil {
		l.config.Logf("confirmed the subscription to SNS topic %s", m.TopicArn)
	}
	return err
}

// accept hands the sink every event of body that concerns sources, and the body
// itself if any of it was not understood.
func (l *Listener) accept(ctx context.Context, sources scope, body []byte, fromSNS bool) (int, error) {
	n := parse(body)
	events, err := l.route(sources, n.changes)
	if err != nil {
		return http.StatusBadRequest, err
	}
	if len(events) > 0 {
		if err := l.Sink.Append(ctx, events...); err != nil {
			return l.unavailable(ctx, err)
		}
		l.Counts.Accepted.Add(int64(len(events)))
	} else if n.fault == nil {
		l.Counts.Ignored.Add(1)
	}
	if n.fault == nil {
		return http.StatusOK, nil
	}
	if err := l.Sink.KeepUnreadable(ctx, n.fault.Error(), []byte(l.config.Token.Redact(string(body)))); err != nil {
		return l.unavailable(ctx, err)
	}
	l.Counts.Unreadable.Add(1)
	err = fmt.Errorf("kept for inspection, as it was not understood: %w", n.fault)
	if n.fromStore || fromSNS {
		// A store would send it for ever, and hold back the events behind it.
		return http.StatusAccepted, err
	}
	return http.StatusBadRequest, err
}

func (l *Listener) route(sources scope, changes []change) ([]ledger.Event, error) {
	var events []ledger.Event
	for _, c := range changes {
		concerned, err := sources.concerned(c)
		if err != nil {
			return nil, err
		}
		if len(concerned) == 0 {
			l.logf(&l.strangers, "ignoring an event for bucket %.100q, which is not followed at this URL", c.bucket)
		}
		for _, src := range concerned {
			if strings.HasPrefix(c.key, src.Prefix) {
				events = append(events, ledger.Event{Source: src.spelled, Key: c.key})
			}
		}
	}
	return events, nil
}

func (l *Listener) unavailable(ctx context.Context, err error) (int, error) {
	if ctx.Err() == nil { // a caller that hangs up says nothing about the sink
		l.sinkFailed.Store(time.Now().UnixNano())
	}
	return http.StatusServiceUnavailable, fmt.Errorf("the event was not stored: %w", err)
}

func (l *Listener) logf(ration *rate.Sometimes, format string, args ...any) {
	ration.Do(func() { l.config.Logf("%s", l.config.Token.Redact(fmt.Sprintf(format, args...))) })
}
