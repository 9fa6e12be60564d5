package events

import (
	"crypto"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"math/big"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"testing"
)

const (
	ourTopic   = "arn:aws:sns:us-east-1:111111111111:ours"
	theirTopic = "arn:aws:sns:us-east-1:222222222222:theirs"
	snsOrigin  = "https://sns.us-east-1.amazonaws.com"
	certURL    = snsOrigin + "/SimpleNotificationService-0a1b.pem"
	confirmURL = snsOrigin + "/?Action=ConfirmSubscription&Token=t"
)

// fakeSNS signs messages, and answers in memory every request meant for AWS.
type fakeSNS struct {
	key     *rsa.PrivateKey
	cert    []byte
	fetched []string
}

func newFakeSNS(t *testing.T) *fakeSNS {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	if err != nil {
		t.Fatal(err)
	}
	template := &x509.Certificate{SerialNumber: big.NewInt(1)}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		t.Fatal(err)
	}
	return &fakeSNS{key: key, cert: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})}
}

func (f *fakeSNS) RoundTrip(r *http.Request) (*http.Response, error) {
	f.fetched = append(f.fetched, r.URL.String())
	w := httptest.NewRecorder()
	if strings.Contains(r.URL.Path, "moved") {
		http.Redirect(w, r, certURL, http.StatusFound)
	} else {
		w.Body.Write(f.cert)
	}
	return w.Result(), nil
}

// message returns a signed envelope. fields are the signed ones, as name, value
// in the order of SNS's documentation.
func (f *fakeSNS) message(t *testing.T, version string, fields ...string) map[string]string {
	hash := map[string]crypto.Hash{"1": crypto.SHA1, "2": crypto.SHA256}[version]
	digest := hash.New()
	digest.Write([]byte(strings.Join(fields, "\n") + "\n"))
	signature, err := rsa.SignPKCS1v15(nil, f.key, hash, digest.Sum(nil))
	if err != nil {
		t.Fatal(err)
	}
	m := map[string]string{"SignatureVersion": version, "Signature": base64.StdEncoding.EncodeToString(signature), "SigningCertURL": certURL}
	for pair := range slices.Chunk(fields, 2) {
		m[pair[0]] = pair[1]
	}
	return m
}

func (f *fakeSNS) notification(t *testing.T, version, topic string) map[string]string {
	return f.message(t, version, "Message", s3Body("aws:s3", "ObjectCreated:Put", "b", "a+b"), "MessageId", "1",
		"Subject", "Amazon S3 Notification", "Timestamp", "2025-03-01T10:00:00.123Z", "TopicArn", topic, "Type", "Notification")
}

func (f *fakeSNS) offer(t *testing.T, kind, topic, subscribeURL string) map[string]string {
	return f.message(t, "1", "Message", "You have chosen to subscribe", "MessageId", "2", "SubscribeURL", subscribeURL,
		"Timestamp", "2025-03-01T10:00:00.123Z", "Token", "t", "TopicArn", topic, "Type", kind)
}

func (f *fakeSNS) expectFetched(t *testing.T, want ...string) {
	t.Helper()
	if !slices.Equal(f.fetched, want) {
		t.Errorf("fetched %q, want %q", f.fetched, want)
	}
	f.fetched = nil
}

func (r *rig) publish(target string, m map[string]string) *httptest.ResponseRecorder {
	body, _ := json.Marshal(m)
	return r.send("POST", target, string(body), snsTypeHeader, m["Type"], "Content-Type", "text/plain; charset=UTF-8")
}

func TestSNS(t *testing.T) {
	sns := newFakeSNS(t)
	withToken := "/?token=" + url.QueryEscape(testToken)
	start := func(t *testing.T, topics ...string) *rig {
		sns.fetched = nil
		return newRig(t, Config{Sources: sourcesAt(t, "s3://b"), Token: NewToken(testToken), Topics: topics, Transport: sns})
	}

	t.Run("a named topic subscribes and sends", func(t *testing.T) {
		r := start(t, ourTopic)
		r.expect(t, r.publish("/", sns.offer(t, "SubscriptionConfirmation", ourTopic, confirmURL)), 200)
		r.expect(t, r.publish("/", sns.notification(t, "1", ourTopic)), 200, "s3://b a b")
		r.expect(t, r.publish("/", sns.notification(t, "2", ourTopic)), 200, "s3://b a b")
		r.expect(t, r.publish("/", sns.message(t, "1", "Message", `{"Event":"s3:TestEvent"}`, "MessageId", "3", "Timestamp", "now", "TopicArn", ourTopic, "Type", "Notification")), 200)
		r.expect(t, r.publish("/", sns.offer(t, "UnsubscribeConfirmation", ourTopic, confirmURL)), 200)
		sns.expectFetched(t, certURL, confirmURL)
	})
	t.Run("the token vouches for a topic", func(t *testing.T) {
		r := start(t)
		r.expect(t, r.publish(withToken, sns.notification(t, "2", ourTopic)), 200, "s3://b a b")
		raw := []string{snsTypeHeader, "Notification", "x-amz-sns-rawdelivery", "true"}
		r.expect(t, r.send("POST", withToken, s3Body("aws:s3", "ObjectCreated:Put", "b", "k"), raw...), 200, "s3://b k")
		r.expect(t, r.send("POST", "/", s3Body("aws:s3", "ObjectCreated:Put", "b", "k"), raw...), 503)
	})
	t.Run("a good signature does not admit a stranger", func(t *testing.T) {
		open := start(t)
		open.open = true
		for _, r := range []*rig{start(t), start(t, ourTopic), open} {
			r.expect(t, r.publish("/", sns.offer(t, "SubscriptionConfirmation", theirTopic, confirmURL)), 503)
			r.expect(t, r.publish("/", sns.notification(t, "2", theirTopic)), 503)
		}
		sns.expectFetched(t)
	})
	t.Run("a changed message is refused", func(t *testing.T) {
		r := start(t, ourTopic)
		m := sns.notification(t, "2", theirTopic)
		m["TopicArn"] = ourTopic
		r.expect(t, r.publish(withToken, m), 503)
	})
	t.Run("only SNS is fetched", func(t *testing.T) {
		r := start(t, ourTopic)
		for _, origin := range []string{
			"http://sns.us-east-1.amazonaws.com", snsOrigin + ".example.com", snsOrigin + "@example.com", snsOrigin + ":8443",
			"https://sns.s3.amazonaws.com", "https://sns.s3-us-west-2.amazonaws.com", "https://sns.s3-external-1.amazonaws.com", "https://127.0.0.1",
		} {
			m := sns.notification(t, "2", ourTopic)
			m["SigningCertURL"] = origin + "/SimpleNotificationService-0a1b.pem"
			r.expect(t, r.publish("/", m), 503)
			r.expect(t, r.publish("/", sns.offer(t, "SubscriptionConfirmation", ourTopic, origin+"/")), 503)
		}
		sns.expectFetched(t, certURL)
		m := sns.notification(t, "2", ourTopic)
		m["SigningCertURL"] = snsOrigin + "/SimpleNotificationService-moved.pem"
		r.expect(t, r.publish("/", m), 503)
		sns.expectFetched(t, m["SigningCertURL"])
	})
}
