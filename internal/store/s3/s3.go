// Package s3 owns the S3 protocol: settings, signed requests, listings, reads
// and writes, and the table of ways in which S3-compatible stores differ.
package s3

import (
	"cmp"
	"context"
	"net/http"
	"sync/atomic"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"

	"objpipe/internal/store"
	"objpipe/internal/store/httpx"
	"objpipe/internal/store/tree"
)

// A Store is one bucket. It is a store.Destination.
type Store struct {
	loc         store.Location
	options     store.Options
	dialect     *dialect
	endpoint    endpoint
	client      *httpx.Client
	signer      *v4.Signer
	credentials aws.CredentialsProvider
	// walker is nil where listings come in byte order.
	walker *tree.Walker

	clashes clashGuard

	// What the store's replies have taught us.
	route         atomic.Pointer[route]
	accepted      atomic.Bool // it has accepted our signature
	listsV1       atomic.Bool
	noWriteIf     atomic.Bool
	noDeleteIf    atomic.Bool
	noPartSizes   atomic.Bool
	noTags        atomic.Bool
	asksTags      atomic.Bool // its replies do not count them
	order         orderWatch
	keepsTags     atomic.Bool
	probedFlaws   atomic.Uint32
	mistakenFlaws atomic.Uint32
}

// Open reads the location's settings and asks the store what it is.
func Open(ctx context.Context, loc store.Location, o store.Options) (*Store, error) {
	set, err := loadSettings(ctx, loc)
	if err != nil {
		return nil, err
	}
	s := &Store{
		loc:         loc,
		options:     o,
		dialect:     cmp.Or(set.dialect, generic),
		endpoint:    set.endpoint,
		client:      httpx.New(o),
		signer:      v4.NewSigner(func(o *v4.SignerOptions) { o.DisableURIPathEscaping = true }),
		credentials: set.credentials,
	}
	s.route.Store(set.endpoint.route(loc.Bucket, set.region))
	if err := s.greet(ctx, set.dialect == nil); err != nil {
		return nil, err
	}
	s.listsV1.Store(s.dialect.listV1)
	s.noWriteIf.Store(s.dialect.conditions == store.No)
	s.noDeleteIf.Store(s.dialect.conditions == store.No)
	s.noPartSizes.Store(s.dialect.noPartSizes)
	s.noTags.Store(s.dialect.tags == tagsAbsent)
	s.asksTags.Store(s.dialect.tags == tagsUncounted)
	s.mistakenFlaws.Store(uint32(s.dialect.flaws))
	if s.dialect.walk {
		s.walker = tree.New(folders{s}, tree.Options{Sorted: true})
	}
	return s, nil
}

// greet learns the dialect, the region and the clock, and finds a missing bucket.
func (s *Store) greet(ctx context.Context, detect bool) error {
	err := s.client.Do(ctx, "HEAD bucket", func(a *httpx.Attempt) error {
		c := call{method: http.MethodHead}
		if detect {
			c.observe = func(resp *http.Response) { s.dialect = dialectOfReply(resp) }
		}
		_, err := s.send(a, c)
		if f := faultOf(err); f.status == http.StatusNotFound {
			return s.classify(&fault{status: f.status, code: "NoSuchBucket"})
		}
		return err
	})
	// Credentials that are good for objects, or for one prefix, may be refused here.
	if f := faultOf(err); f.status >= 400 && (store.ClassOf(err) == store.Denied || store.ClassOf(err) == store.Rejected) {
		return nil
	}
	return err
}

// Traits implements store.Lister.
func (s *Store) Traits() store.Traits {
	d := s.dialect
	t := store.Traits{
		Place:         s.endpoint.place(s.loc.Bucket),
		Seeks:         true,
		ListsAhead:    d.listsAhead,
		ListsPending:  d.listsPending,
		HashETags:     true,
		Skew:          s.client.Skew(),
		Exclusive:     d.conditions,
		KeepsBadBytes: d.keepsBadBytes,
		PickyAttrs:    d.respell != nil,
		Tree:          d.walk,
	}
	if d.parts != nil {
		t.PartsETag = d.parts.name
	}
	if s.noWriteIf.Load() {
		t.Exclusive = store.No
	}
	return t
}
