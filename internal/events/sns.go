package events

import (
	"context"
	"crypto"
	"crypto/rsa"
	_ "crypto/sha1" // signature version 1
	_ "crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/sync/singleflight"
)

const (
	snsTypeHeader = "X-Amz-Sns-Message-Type"
	// snsTimeout leaves time to answer within the 15 s that SNS waits.
	snsTimeout  = 10 * time.Second
	maxSNSReply = 64 << 10
)

// The region is spelled out because sns.s3.amazonaws.com and
// sns.s3-us-west-2.amazonaws.com are the hosts of a bucket called "sns".
var (
	snsHost     = regexp.MustCompile(`^sns\.[a-z]{2}(-[a-z]+)+-\d+\.amazonaws\.com(\.cn)?$`)
	snsCertPath = regexp.MustCompile(`^/SimpleNotificationService-\w+\.pem$`)
	snsTopicARN = regexp.MustCompile(`^arn:aws[a-z-]*:sns:[a-z0-9-]+:\d{12}:[\w.-]+$`)
)

type snsMessage struct {
	Type, MessageID, TopicArn, Message, Timestamp string
	Subject                                       *string
	Token, SubscribeURL                           string
	SignatureVersion, Signature, SigningCertURL   string
}

// signedText returns the fields that SNS signs, in its order.
func (m *snsMessage) signedText() []byte {
	var text []byte
	field := func(name, value string) { text = fmt.Appendf(text, "%s\n%s\n", name, value) }
	notification := m.Type == "Notification"
	field("Message", m.Message)
	field("MessageId", m.MessageID)
	if !notification {
		field("SubscribeURL", m.SubscribeURL)
	} else if m.Subject != nil {
		field("Subject", *m.Subject)
	}
	field("Timestamp", m.Timestamp)
	if !notification {
		field("Token", m.Token)
	}
	field("TopicArn", m.TopicArn)
	field("Type", m.Type)
	return text
}

// isSNS reports whether a request claims to hold an SNS envelope. Raw message
// delivery has none, and so no signature.
func isSNS(r *http.Request) bool {
	return r.Header.Get(snsTypeHeader) != "" && r.Header.Get("X-Amz-Sns-Rawdelivery") != "true"
}

func readSNS(body []byte) (*snsMessage, error) {
	var m snsMessage
	if json.Unmarshal(body, &m) != nil || !snsTopicARN.MatchString(m.TopicArn) {
		return nil, errors.New("the body is not an SNS message")
	}
	return &m, nil
}

// An snsClient makes the only requests that a caller can cause.
type snsClient struct {
	http     *http.Client
	keys     *lru.Cache[string, *rsa.PublicKey]
	fetching singleflight.Group
}

func newSNSClient(transport http.RoundTripper) *snsClient {
	keys, _ := lru.New[string, *rsa.PublicKey](64) // fails only on a size below 1
	return &snsClient{keys: keys, http: &http.Client{
		Transport:     transport,
		Timeout:       snsTimeout,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
}

// verify checks that SNS signed m. That says nothing about whose topic it is.
func (c *snsClient) verify(m *snsMessage) error {
	hash, known := map[string]crypto.Hash{"1": crypto.SHA1, "2": crypto.SHA256}[m.SignatureVersion]
	signature, err := base64.StdEncoding.DecodeString(m.Signature)
	if !known || err != nil {
		return errors.New("the SNS signature is malformed or of an unknown version")
	}
	key, err := c.signingKey(m.SigningCertURL)
	if err != nil {
		return fmt.Errorf("SigningCertURL: %w", err)
	}
	digest := hash.New()
	digest.Write(m.signedText())
	if rsa.VerifyPKCS1v15(key, hash, digest.Sum(nil), signature) != nil {
		return errors.New("the SNS signature does not match")
	}
	return nil
}

func (c *snsClient) signingKey(address string) (*rsa.PublicKey, error) {
	if key, ok := c.keys.Get(address); ok {
		return key, nil
	}
	if u, err := url.Parse(address); err != nil || !snsCertPath.MatchString(u.Path) || u.RawQuery != "" {
		return nil, errors.New("it is not the address of an SNS certificate")
	}
	key, err, _ := c.fetching.Do(address, func() (any, error) {
		// Other requests share this fetch, so none of them may cancel it.
		text, err := c.get(context.Background(), address)
		if err != nil {
			return nil, err
		}
		key, err := certifiedKey(text)
		if err == nil {
			c.keys.Add(address, key)
		}
		return key, err
	})
	if err != nil {
		return nil, err
	}
	return key.(*rsa.PublicKey), nil
}

// certifiedKey reads a certificate that is trusted for where it came from.
func certifiedKey(text []byte) (*rsa.PublicKey, error) {
	if block, _ := pem.Decode(text); block != nil {
		if cert, err := x509.ParseCertificate(block.Bytes); err == nil {
			if key, ok := cert.PublicKey.(*rsa.PublicKey); ok {
				return key, nil
			}
		}
	}
	return nil, errors.New("the reply is not an RSA certificate")
}

// confirm accepts the subscription that m, a verified message, offers.
func (c *snsClient) confirm(ctx context.Context, m *snsMessage) error {
	if _, err := c.get(ctx, m.SubscribeURL); err != nil {
		return fmt.Errorf("SubscribeURL: %w", err)
	}
	return nil
}

// get fetches from SNS and nowhere else. Its errors leave out the address,
// which may hold a subscription's token.
func (c *snsClient) get(ctx context.Context, address string) ([]byte, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil || req.URL.Scheme != "https" || req.URL.User != nil || !snsHost.MatchString(req.URL.Host) {
		return nil, errors.New("it is not under https://sns.REGION.amazonaws.com")
	}
	resp, err := c.http.Do(req)
	if err != nil {
		return nil, fmt.Errorf("reaching SNS: %w", errors.Unwrap(err))
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("SNS answered %d", resp.StatusCode)
	}
	return io.ReadAll(io.LimitReader(resp.Body, maxSNSReply))
}
