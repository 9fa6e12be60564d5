package listing

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"objpipe/internal/store"
)

const (
	// Probing stops when no unlisted gap seems to hold more than 1/gapsPerShard of
	// a shard, or at the latest after baseProbes plus probesPerShard for each.
	gapsPerShard   = 12
	baseProbes     = 500
	probesPerShard = 24
	// Each byte in which a fork may hide could make a gap this much larger.
	suspicion   = 16
	mostSuspect = 6 // bytes

	samplesPerPage  = 16
	samplesPerShard = 64
)

// A sample stands for the keys between the sample before it and its own key.
type sample struct {
	key  string
	keys float64
}

// Split divides scope into n ascending ranges that hold about as many keys each.
// It probes a store that seeks, and walks any other. There are fewer than n only
// if the scope has no room for more.
func (l Listing) Split(ctx context.Context, scope store.Range, n int) ([]store.Range, error) {
	if n == 1 {
		return []store.Range{scope}, nil
	}
	survey := l.walk
	if l.Store.Traits().Seeks {
		survey = l.probe
	}
	samples, err := survey(ctx, scope, n)
	if err != nil {
		return nil, err
	}
	var total, passed float64
	for _, s := range samples {
		total += s.keys
	}
	var shards []store.Range
	rest := scope
	cutAt := func(key string) {
		if rest.Contains(key) && key != rest.Upto {
			shards = append(shards, store.Range{After: rest.After, Upto: key})
			rest.After = key
		}
	}
	for i := 0; i < len(samples)-1 && len(shards) < n-1; i++ {
		passed += samples[i].keys
		if passed+samples[i+1].keys/2 >= total*float64(len(shards)+1)/float64(n) {
			cutAt(samples[i].key)
		}
	}
	// With too few keys to go round, the last shards are slivers.
	stem := max(rest.After, l.Prefix)
	for i := range n - 1 - len(shards) {
		cutAt(fmt.Sprintf("%s!%05d", stem, i))
	}
	return append(shards, rest), nil
}

// walk keeps evenly spaced keys of a whole listing, thinning them as it goes.
func (l Listing) walk(ctx context.Context, scope store.Range, shards int) ([]sample, error) {
	var samples []sample
	stride, since := 1, 0
	for page, err := range l.Store.List(ctx, l.Prefix, scope) {
		if err != nil {
			return nil, err
		}
		for i := range page {
			if since++; since < stride {
				continue
			}
			samples, since = append(samples, sample{strings.Clone(page[i].Key), float64(stride)}), 0
			if half := samplesPerShard / 2 * shards; len(samples) == 2*half {
				stride *= 2
				for j := range half {
					samples[j] = sample{samples[2*j+1].key, float64(stride)}
				}
				samples = samples[:half]
			}
		}
	}
	return samples, nil
}

// A probe is a range of which the first page has been listed; the rest is its gap.
type probe struct {
	store.Range
	trail    trail
	samples  []sample
	forecast forecast
	finished bool
}

// gapKeys guesses the number of keys in the gap.
func (p *probe) gapKeys() float64 {
	if p.finished {
		return 0
	}
	return (p.forecast.pages + 0.5) * store.PageSize
}

func (p *probe) priority() float64 {
	return p.gapKeys() * math.Pow(suspicion, float64(min(p.forecast.blind, mostSuspect)))
}

// probe samples the scope, in each round looking into the largest gaps.
func (l Listing) probe(ctx context.Context, scope store.Range, shards int) ([]sample, error) {
	var a alphabet
	var probes []*probe
	for round := []*probe{{Range: scope}}; len(round) > 0; {
		pages, err := l.firstPages(ctx, round)
		if err != nil {
			return nil, err
		}
		for i, p := range round {
			p.take(&a, pages[i], shards)
		}
		probes = append(probes, round...)
		var total float64
		for _, p := range probes {
			if !p.finished {
				p.forecast = p.trail.forecast(&a, len(l.Prefix), p.Upto)
			}
			total += p.gapKeys()
			for _, s := range p.samples {
				total += s.keys
			}
		}
		slices.SortFunc(probes, func(a, b *probe) int { return cmp.Compare(b.priority(), a.priority()) })
		round = nil
		for _, p := range probes[:min(len(probes), l.Workers, baseProbes+probesPerShard*shards-len(probes))] {
			open := p.Upto == scope.Upto && p.forecast.blind > 0 // anything may still follow
			if !p.finished && (open || p.priority() > total/float64(gapsPerShard*shards)) {
				round = append(round, p.divide())
			}
		}
	}
	slices.SortFunc(probes, func(a, b *probe) int { return strings.Compare(a.After, b.After) })
	var samples []sample
	for _, p := range probes {
		samples = append(samples, p.samples...)
		if !p.finished {
			samples = append(samples, sample{p.Upto, p.gapKeys()})
		}
	}
	return samples, nil
}

// divide gives the upper part of the gap to a new probe, or all of a small one.
func (p *probe) divide() *probe {
	cut := p.forecast.cut
	if cut == "" || p.forecast.pages < 2 && !p.forecast.scouts {
		cut, p.finished = p.trail.key, true
	}
	upper := &probe{Range: store.Range{After: cut, Upto: p.Upto}, trail: p.trail}
	p.Upto = cut
	return upper
}

func (p *probe) take(a *alphabet, first firstPage, shards int) {
	page := first.objects
	if p.finished = !first.more; first.more {
		a.learn(page)
		p.trail = p.trail.follow(a, p.After, page)
		p.trail.key = strings.Clone(p.trail.key)
	}
	step := store.PageSize / samplesPerPage
	if p.finished {
		step = min(step, len(page)/(samplesPerPage*shards)+1) // this may be all there is
	}
	for keys := range slices.Chunk(page, step) {
		p.samples = append(p.samples, sample{strings.Clone(keys[len(keys)-1].Key), float64(len(keys))})
	}
}

type firstPage struct {
	objects []store.Object
	more    bool
}

// firstPages lists a page's worth of keys from the start of each probe.
func (l Listing) firstPages(ctx context.Context, probes []*probe) ([]firstPage, error) {
	pages := make([]firstPage, len(probes))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(l.workers())
	for i, p := range probes {
		group.Go(func() error {
			first := &pages[i]
			for page, err := range l.Store.List(ctx, l.Prefix, p.Range) {
				if err != nil {
					return err
				}
				if first.objects = append(first.objects, page...); len(first.objects) >= store.PageSize {
					first.more = page[len(page)-1].Key != p.Upto
					break
				}
			}
			_, err := checkOrder(p.After, first.objects)
			return err
		})
	}
	return pages, group.Wait()
}
