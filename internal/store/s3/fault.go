package s3

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"

	"objpipe/internal/store"
	"objpipe/internal/store/httpx"
)

// A fault is a store's refusal. Replies to HEAD, and a gateway's, have no code.
type fault struct {
	status        int
	code, message string
	region        string
	accessTier    string
}

func (f *fault) Error() string {
	code := fmt.Sprintf("%.64q", cmp.Or(f.code, http.StatusText(f.status)))
	text := fmt.Sprintf("%d %s", f.status, code[1:len(code)-1])
	if f.message != "" && f.message != f.code {
		text += fmt.Sprintf(" %.200q", f.message)
	}
	return text
}

// faultOf returns the refusal behind err, or the zero fault.
func faultOf(err error) fault {
	if f, ok := errors.AsType[*fault](err); ok {
		return *f
	}
	return fault{}
}

func (f fault) notImplemented() bool {
	return f.status == http.StatusNotImplemented || f.code == "NotImplemented"
}

func parseFault(status int, doc []byte) *fault {
	fields, err := parseFields(doc, "Error")
	if err != nil {
		return &fault{status: status}
	}
	return &fault{status: status, code: fields["Code"], message: fields["Message"], region: fields["Region"], accessTier: fields["AccessTier"]}
}

// refused reads a failed reply to a request that was signed for a route and a
// clock, and learns from it what the next attempt should do differently.
func (s *Store) refused(resp *http.Response, used *route, skew time.Duration) error {
	doc, err := io.ReadAll(io.LimitReader(resp.Body, 64<<10))
	if err != nil {
		return err
	}
	f := parseFault(resp.StatusCode, doc)
	region := first(resp.Header, "X-Amz-Bucket-Region")
	if f.code == "AuthorizationHeaderMalformed" || f.code == "InvalidRegion" {
		region = cmp.Or(region, f.region)
	}
	if region != "" && region != used.region && f.status <= http.StatusForbidden && regionPattern.MatchString(region) {
		s.route.Store(s.endpoint.route(s.loc.Bucket, region))
		return httpx.Again(s.classify(f))
	}
	if f.status <= http.StatusForbidden && (s.client.Skew()-skew).Abs() > time.Minute {
		return httpx.Again(s.classify(f))
	}
	return s.classify(f)
}

var classOfCode = func() map[string]store.Class {
	classes := map[string]store.Class{}
	for class, codes := range map[store.Class]string{
		store.NotFound:     "NoSuchKey",
		store.NoBucket:     "NoSuchBucket InvalidBucketName",
		store.Precondition: "PreconditionFailed",
		store.Archived:     "InvalidObjectState",
		store.Denied:       "AccessDenied",
		store.Checksum:     "BadDigest InvalidDigest",
		store.Throttled:    "SlowDown SlowDownRead SlowDownWrite TooManyRequests RequestLimitExceeded Throttling",
		store.Unavailable: "InternalError RequestTimeout IncompleteBody OperationAborted RequestTimeTooSkewed " +
			"ConflictUploadRequest ConditionalRequestConflict",
		store.Credentials: "InvalidAccessKeyId SignatureDoesNotMatch InvalidToken InvalidTokenId InvalidSecurity " +
			"ExpiredToken TokenRefreshRequired",
		store.Config: "AuthorizationHeaderMalformed InvalidRegion PermanentRedirect PathStyleDomainForbidden " +
			"SecondLevelDomainForbidden InvalidStorageClass AccessControlListNotSupported",
		store.Unsupported: "MetadataTooLarge RequestHeaderSectionTooLarge KeyTooLong KeyTooLongError InvalidObjectName " +
			"InvalidCacheArgument InvalidTag EntityTooLarge ObjectModeConflict ExistingObjectIsDirectory ExistingObjectIsFile " +
			"XMinioInvalidObjectName XMinioInvalidResourceName XMinioObjectExistsAsDirectory XMinioParentIsObject",
	} {
		for code := range strings.FieldsSeq(codes) {
			classes[code] = class
		}
	}
	return classes
}()

const (
	wayOutOfMetadata = "trim it at the source, or make room with cpobj --no-provenance"
	wayOutOfKey      = "rename the object at the source, or exclude it"
)

func (s *Store) classify(f *fault) error {
	class, known := classOfCode[f.code]
	switch {
	case f.code == "AccessDenied" && (f.message == "Forbidden: Invalid signature" || strings.HasPrefix(f.message, "Forbidden: No such key")):
		class, f.code = store.Credentials, "SignatureDoesNotMatch" // Garage tells them apart in no other way
	case known:
	case f.status == http.StatusPreconditionFailed:
		class = store.Precondition
	case f.status/100 == 3 && f.status != http.StatusTemporaryRedirect:
		class = store.Config
	default:
		class = httpx.StatusClass(f.status)
	}
	if class == store.Credentials || class == store.Config {
		f.message = "" // it may quote the key or the endpoint
	}
	err := &store.Error{Class: class, Err: f}
	if advice := s.advice(f, class); advice != "" {
		err.Err = fmt.Errorf("%w; %s", f, advice)
	}
	cache, renewable := s.credentials.(*aws.CredentialsCache)
	switch {
	case renewable && (f.code == "ExpiredToken" || f.code == "TokenRefreshRequired"):
		cache.Invalidate()
		return httpx.Again(err)
	case class == store.Checksum, class == store.NoBucket && s.dialect.losesBuckets:
		return httpx.Again(err)
	}
	return err
}

func (s *Store) advice(f *fault, class store.Class) string {
	switch f.code {
	case "MetadataTooLarge", "RequestHeaderSectionTooLarge":
		return wayOutOfMetadata
	case "InvalidCacheArgument", "InvalidTag":
		return "change it at the source"
	case "EntityTooLarge":
		return "the object is too large for this store; exclude it"
	case "InvalidStorageClass":
		return "check --storage-class"
	case "AccessControlListNotSupported":
		return "leave out --acl"
	case "ObjectModeConflict", "ExistingObjectIsDirectory", "ExistingObjectIsFile", "XMinioObjectExistsAsDirectory", "XMinioParentIsObject":
		return clashAdvice
	}
	switch class {
	case store.Unsupported:
		return wayOutOfKey
	case store.Credentials:
		return "check the access key and the secret key"
	case store.NoBucket:
		return "check the bucket's name, or create it"
	case store.Config:
		return fmt.Sprintf("check %s, %s and %s", s.loc.Variable("ENDPOINT"), s.loc.Variable("REGION"), s.loc.Variable("ADDRESSING"))
	}
	return ""
}
