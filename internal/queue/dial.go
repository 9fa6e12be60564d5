// Package queue owns the work queue on NATS JetStream: the sender that stands
// where a stage stood, the worker that feeds a real stage, and the replay of
// their results.
//
// Three rules keep it honest. A worker acknowledges a batch only after its
// result is stored. A sender prints only the first result of each batch that it
// sent itself. No child sees a batch before its route matches the run's.
package queue

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/url"
	"os"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"objpipe/internal/cli"
	"objpipe/internal/store"
)

const (
	// A silent connection is given up after two missed pings.
	pingEvery     = 5 * time.Second
	reconnectWait = 500 * time.Millisecond
	callTimeout   = 10 * time.Second
	// pollEvery bounds the wait for news whose wake-up call was lost.
	pollEvery = time.Second
)

// An Address is a queue's name and the servers that hold it.
type Address struct {
	Servers []string
	Name    string
}

var addressPattern = regexp.MustCompile(`^(nats|tls)://([^/]+)/([A-Za-z0-9_-]{1,64})$`)

// ParseAddress parses nats://HOST[:PORT][,HOST…]/NAME, or the same with tls://.
// Its errors never repeat the text, which may hold a password.
func ParseAddress(text string) (Address, error) {
	if strings.Contains(text, "@") {
		return Address{}, cli.Usagef("a queue's address must not hold credentials; set NATS_USER and NATS_PASSWORD, NATS_TOKEN or NATS_CREDS")
	}
	malformed := cli.Usagef("a queue's address is nats://HOST[:PORT]/NAME or tls://HOST[:PORT]/NAME, where NAME is up to 64 letters, digits, - and _")
	match := addressPattern.FindStringSubmatch(text)
	if match == nil {
		return Address{}, malformed
	}
	addr := Address{Name: match[3]}
	for host := range strings.SplitSeq(match[2], ",") {
		server := match[1] + "://" + host
		if u, err := url.Parse(server); err != nil || u.Host != host || u.Hostname() == "" {
			return Address{}, malformed
		}
		addr.Servers = append(addr.Servers, server)
	}
	return addr, nil
}

// A Queue is a connection to one queue. It reconnects for as long as it takes.
type Queue struct {
	name    string
	conn    *nats.Conn
	js      jetstream.JetStream
	streams sync.Map // kind → jetstream.Stream
	refusal chan error
}

// Dial connects with the credentials and TLS settings of the environment.
func Dial(ctx context.Context, addr Address) (*Queue, error) {
	options, err := securityOptions()
	if err != nil {
		return nil, err
	}
	q := &Queue{name: addr.Name, refusal: make(chan error, 1)}
	q.conn, err = nats.Connect(strings.Join(addr.Servers, ","), append(options,
		nats.Name("mqobj"), nats.MaxReconnects(-1), nats.ReconnectWait(reconnectWait),
		nats.PingInterval(pingEvery), nats.FlusherTimeout(callTimeout),
		// Every call is retried, so nothing stale need wait for the next connection.
		nats.ReconnectBufSize(-1),
		nats.DisconnectErrHandler(func(_ *nats.Conn, err error) {
			if err != nil {
				cli.Logf("lost the connection to NATS (%v); reconnecting", err)
			}
		}),
		nats.ReconnectHandler(func(*nats.Conn) { cli.Logf("reconnected to NATS") }),
		nats.ErrorHandler(q.noticeRefusal),
	)...)
	if err != nil {
		return nil, dialError(err)
	}
	if q.js, err = jetstream.New(q.conn); err == nil {
		_, err = q.js.AccountInfo(ctx)
	}
	if errors.Is(err, jetstream.ErrJetStreamNotEnabled) || errors.Is(err, jetstream.ErrJetStreamNotEnabledForAccount) {
		q.Close()
		return nil, cli.Usagef("JetStream is off for this NATS server or account; start the server with -js")
	}
	return q, nil // any other trouble is passing, or the first real call reports it
}

// Close sends what is buffered, such as acknowledgements, and disconnects.
func (q *Queue) Close() {
	_ = q.conn.FlushTimeout(pollEvery) // a lost acknowledgement only repeats a batch
	q.conn.Close()
}

// noticeRefusal ends the connection when the account may not use a subject. The
// server drops such a request, which would look like an outage for ever.
func (q *Queue) noticeRefusal(conn *nats.Conn, _ *nats.Subscription, err error) {
	if errors.Is(err, nats.ErrPermissionViolation) {
		select {
		case q.refusal <- err:
			cli.Logf("%v", err)
		default:
		}
		conn.Close()
	}
}

// dialError keeps the server's address out of the error, which reaches the ledger.
func dialError(err error) error {
	if errors.Is(err, nats.ErrAuthorization) || errors.Is(err, nats.ErrAuthExpired) {
		return store.Errorf(store.Credentials, "NATS does not accept the credentials; set NATS_USER and NATS_PASSWORD, NATS_TOKEN, NATS_CREDS or NATS_NKEY")
	}
	cli.Logf("%v", err)
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return cli.Usagef("the NATS server's certificate is not trusted; name its authority's certificate in NATS_CA")
	}
	return store.Errorf(store.Unavailable, "cannot connect to NATS; check the queue's address, and that the server is running")
}

// securityOptions reads the variables that the nats command also reads.
func securityOptions() ([]nats.Option, error) {
	password, errPassword := secret("NATS_PASSWORD")
	token, errToken := secret("NATS_TOKEN")
	if err := errors.Join(errPassword, errToken); err != nil {
		return nil, err
	}
	options := []nats.Option{nats.UserInfo(os.Getenv("NATS_USER"), password), nats.Token(token)}
	if (os.Getenv("NATS_CERT") == "") != (os.Getenv("NATS_KEY") == "") {
		return nil, cli.Usagef("set both NATS_CERT and NATS_KEY, or neither")
	}
	for _, file := range []struct {
		variable, holds string
		option          func(path string) (nats.Option, error)
	}{
		{"NATS_CREDS", "a user's credentials", func(path string) (nats.Option, error) { return nats.UserCredentials(path), nil }},
		{"NATS_NKEY", "an NKey seed", nats.NkeyOptionFromSeed},
		{"NATS_CA", "PEM certificates", func(path string) (nats.Option, error) { return nats.RootCAs(path), nil }},
		{"NATS_CERT", "the PEM certificate for NATS_KEY", func(path string) (nats.Option, error) {
			return nats.ClientCert(path, os.Getenv("NATS_KEY")), nil
		}},
	} {
		path := os.Getenv(file.variable)
		if path == "" {
			continue
		}
		// The cause is left out: it quotes the value, which may be the secret itself.
		option, err := file.option(path)
		if err != nil || option(new(nats.Options)) != nil {
			return nil, cli.Usagef("%s must name a readable file that holds %s", file.variable, file.holds)
		}
		options = append(options, option)
	}
	return options, nil
}

// secret returns a variable's value, or the line in the file that NAME_FILE names.
func secret(name string) (string, error) {
	value, path := os.Getenv(name), os.Getenv(name+"_FILE")
	if path == "" {
		return value, nil
	}
	if value != "" {
		return "", cli.Usagef("set %[1]s or %[1]s_FILE, not both", name)
	}
	text, err := os.ReadFile(path)
	if err != nil {
		return "", cli.Usagef("%s_FILE must name a readable file: %v", name, errors.Unwrap(err))
	}
	return strings.Trim(string(text), "\uFEFF\r\n"), nil
}

// retry repeats call until it succeeds, fails for good, or ctx ends.
func (q *Queue) retry(ctx context.Context, call func(context.Context) error) error {
	logged := false
	for wait := 10 * time.Millisecond; ; wait = min(2*wait, pollEvery) {
		attempt, cancel := context.WithTimeout(ctx, callTimeout)
		err := call(attempt)
		cancel()
		switch {
		case err == nil:
			return nil
		case q.conn.IsClosed():
			return q.closedError()
		case !passing(err):
			return err
		case wait == pollEvery && !logged && q.conn.IsConnected() && ctx.Err() == nil:
			logged = true
			cli.Logf("waiting for JetStream: %v", err)
		}
		if err := sleep(ctx, wait); err != nil {
			return err
		}
	}
}

func (q *Queue) closedError() error {
	if len(q.refusal) > 0 {
		return store.Errorf(store.Credentials, "the NATS account may not use the queue; allow it %s, $JS.API.>, $JS.ACK.> and _INBOX.>", q.subject(">"))
	}
	return store.Errorf(store.Credentials, "NATS closed the connection for good; check that the credentials are still valid")
}

// JetStream's codes that the client library does not name.
const (
	codeInsufficientResources jetstream.ErrorCode = 10023
	codeStreamOffline         jetstream.ErrorCode = 10118
	codeDuplicateInProcess    jetstream.ErrorCode = 10158
	codeTooManyRequests       jetstream.ErrorCode = 10167
)

// passing reports whether waiting may cure err: an outage, an election, or a
// full stream, which answers 503 too.
func passing(err error) bool {
	if api, ok := errors.AsType[*jetstream.APIError](err); ok {
		switch api.ErrorCode {
		case codeStreamOffline, codeDuplicateInProcess, codeTooManyRequests:
			return true
		}
		return api.Code == 503 && api.ErrorCode != codeInsufficientResources
	}
	_, ours := errors.AsType[*store.Error](err)
	return !ours && !errors.Is(err, nats.ErrMaxPayload)
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(d):
		return nil
	}
}

// subject joins tokens under the queue's own prefix.
func (q *Queue) subject(tokens ...any) string {
	subject := "objpipe." + q.name
	for _, token := range tokens {
		subject += "." + fmt.Sprint(token)
	}
	return subject
}
