package readthrough

import (
	"cmp"
	"context"
	"net/url"
	"slices"
	"strings"
	"time"

	"objpipe/internal/providers"
	"objpipe/internal/readthrough/relay"
	"objpipe/internal/reconcile"
	"objpipe/internal/store"
	"objpipe/internal/stream"
	"objpipe/internal/tombstone"
)

// sourceGreeting is how long the start waits to hear from the sources.
const sourceGreeting = 3 * time.Second

// A Config says what a Proxy serves.
type Config struct {
	// Mappings are tried in order where several cover a key. There is at least one.
	Mappings   []Mapping
	Strip      string
	Tombstones store.Location
	// Domains are the host names that the destination serves in path style, and
	// under which it takes a subdomain for a bucket.
	Domains []string
	Limits  Limits
	// Store applies to every store, and its options for writing only to fills.
	Store store.Options
}

// Limits bound the work of filling. All but MissTTL are positive.
type Limits struct {
	// Fills run at once, and FillRate begin in a second.
	Fills, FillRate int
	// Wait is how long a caller waits for a fill.
	Wait time.Duration
	// MissTTL is how long a key is believed to be absent from the source.
	MissTTL time.Duration
	// Buffer is the memory for the bytes of fills.
	Buffer int64
}

// Start returns the opening line of the proxy's stream.
func (c Config) Start() stream.Start {
	start := stream.Start{Route: stream.Route{Stage: stream.StageServe, Strip: c.Strip}}
	if len(c.Mappings) == 1 {
		start.Src, start.Route.Dst = c.Mappings[0].Src.String(), c.Mappings[0].Dst.String()
	}
	return start
}

// Open connects to the stores. A source that is down does not stop it.
func Open(ctx context.Context, c Config, report *Reporter) (*Proxy, error) {
	if err := c.check(); err != nil {
		return nil, err
	}
	p := &Proxy{buckets: make(map[string]*bucket), gate: &gate{keys: make(map[string]*holders)}, report: report}
	for _, domain := range c.Domains {
		p.domains = append(p.domains, hostName(domain))
	}
	slices.SortFunc(p.domains, func(a, b string) int { return cmp.Compare(len(b), len(a)) })

	mappings, err := p.openDestinations(ctx, c)
	if err != nil {
		return nil, err
	}
	tombstones, err := tombstone.Open(ctx, c.Tombstones, c.Mappings[0].Dst, withCreate(c.Store))
	if err != nil {
		return nil, err
	}
	if tombstones.Fresh() {
		report.note("%s had no tombstones, so a new set was started; if you expected some, stop and check the location", c.Tombstones)
	}
	for _, m := range mappings {
		m.dst.bucket.tombstones = tombstones.For(m.Dst)
	}
	if err := p.greetSources(ctx, mappings); err != nil {
		return nil, err
	}
	p.fills = newFiller(c.Limits, report)
	return p, nil
}

func withCreate(o store.Options) store.Options {
	o.Create = true
	return o
}

func (c Config) check() error {
	for _, m := range c.Mappings {
		if m.Dst.Provider != store.S3 {
			return store.Errorf(store.Config, "%s cannot answer S3 requests; DST is s3://…", m.Dst)
		}
		if within(c.Tombstones, m.Src) {
			return store.Errorf(store.Config, "the tombstones would lie inside %s, and a source is never written; keep them elsewhere", m.Src)
		}
		if within(c.Tombstones, store.Location{Provider: m.Dst.Provider, Name: m.Dst.Name, Bucket: m.Dst.Bucket, Prefix: m.Dst.Folder()}) {
			return store.Errorf(store.Config, "the tombstones would lie inside %s, where callers could list and delete them; keep them elsewhere", m.Dst)
		}
	}
	return nil
}

// within reports whether the folder at inner is part of outer.
func within(inner, outer store.Location) bool {
	if inner.Provider == store.Dir && outer.Provider == store.Dir {
		return strings.HasPrefix(inner.Bucket+"/", outer.Bucket+"/")
	}
	return inner.Provider == outer.Provider && inner.Name == outer.Name && inner.Bucket == outer.Bucket &&
		strings.HasPrefix(inner.Folder(), outer.Prefix)
}

func (p *Proxy) openDestinations(ctx context.Context, c Config) ([]*mapping, error) {
	var (
		mappings []*mapping
		endpoint url.URL
		buffers  = reconcile.NewBuffers(c.Limits.Buffer)
	)
	for i, given := range c.Mappings {
		dst, err := providers.OpenDestination(ctx, given.Dst, c.Store)
		if err != nil {
			return nil, err
		}
		switch at := dst.(interface{ Endpoint() url.URL }).Endpoint(); {
		case at.Path != "":
			return nil, store.Errorf(store.Config, "the endpoint of %s has a path, which callers' signatures would not cover; name the store's own endpoint", given.Dst)
		case i == 0:
			endpoint = at
		case at != endpoint:
			return nil, store.Errorf(store.Config, "%s and %s have different endpoints; run one srvobj for each store", c.Mappings[0].Dst, given.Dst)
		}
		b := p.buckets[given.Dst.Bucket]
		if b == nil {
			b = &bucket{name: given.Dst.Bucket, store: dst}
			p.buckets[b.name] = b
		}
		m := &mapping{
			Mapping: given, strip: c.Strip, options: c.Store, buffers: buffers,
			dst: guarded{Destination: dst, bucket: b, gate: p.gate, patience: c.Limits.Wait},
		}
		if len(c.Mappings) > 1 {
			m.source = given.Src.String()
		}
		if m.keys, err = reconcile.NewPair(unopened{}, given.Src, dst, given.Dst, c.Strip); err != nil {
			return nil, err
		}
		b.mappings, mappings = append(b.mappings, m), append(mappings, m)
	}
	p.upstream, p.endpointHost = relay.New(endpoint), endpoint.Hostname()
	return mappings, nil
}

// greetSources finds the faults in the sources' settings that waiting will not mend.
func (p *Proxy) greetSources(ctx context.Context, mappings []*mapping) error {
	ctx, cancel := context.WithTimeout(ctx, sourceGreeting)
	defer cancel()
	return forEach(mappings, func(m *mapping) error {
		err := m.open(ctx)
		if store.ClassOf(err).JobLevel() && ctx.Err() == nil {
			return err
		}
		if err != nil {
			p.report.warn("%v; until the source answers, its missing keys get 503", err)
		}
		return nil
	})
}

// Close waits for the fills that are running, and stops them when ctx ends.
func (p *Proxy) Close(ctx context.Context) { p.fills.close(ctx) }
