// Package readthrough owns the reverse proxy that stands in front of the new
// store after cut-over. It passes every request on unchanged, fills a key that
// turns out to be absent, and orders those fills against the callers' own writes
// and deletes.
package readthrough

import (
	"net/http"
	"net/url"
	"slices"

	"objpipe/internal/readthrough/relay"
)

// A Proxy is the http.Handler that callers reach. It must be served over
// HTTP/1.1, and by nothing that cleans paths.
type Proxy struct {
	upstream     *relay.Upstream
	endpointHost string
	domains      []string // the longest first
	buckets      map[string]*bucket
	gate         *gate
	fills        *filler
	report       *Reporter
}

func (p *Proxy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	p.report.requests.Inc()
	var err error
	switch r.Method {
	case http.MethodGet, http.MethodHead:
		err = p.read(w, r)
	case http.MethodPut, http.MethodPost:
		err = p.write(w, r)
	case http.MethodDelete:
		err = p.deleteObject(w, r)
	default:
		err = p.pass(w, r, nil)
	}
	if err != nil {
		p.refuse(w, r, err)
	}
}

// read serves GET and HEAD. A hit is relayed without a look at what it names.
func (p *Proxy) read(w http.ResponseWriter, r *http.Request) error {
	reply, err := p.upstream.Send(w, r)
	if err != nil {
		return err
	}
	defer reply.Close()
	if maybeAbsent(reply.Status) && r.ContentLength == 0 {
		if query := r.URL.Query(); !namesVersion(query) && query.Get("uploadId") == "" {
			return p.fillAndReplay(w, r, reply, p.targets(p.locate(r)), nil)
		}
	}
	deliver(reply)
	return nil
}

// write serves PUT and POST.
func (p *Proxy) write(w http.ResponseWriter, r *http.Request) error {
	query, at := r.URL.Query(), p.locate(r)
	if r.Method == http.MethodPost && p.inMappedBucket(at) && !hasAny(query, "uploads", "uploadId") {
		switch {
		case query.Has("delete"):
			return p.deleteObjects(w, r, at)
		case isForm(r):
			return p.postForm(w, r, at)
		}
	}
	written, needed := p.targets(at), p.copySource(r)
	switch {
	case r.Method == http.MethodPut && query.Get("uploadId") != "" && query.Get("partNumber") != "":
		written = nil // a part changes no key
	case hasAny(query, "tagging", "acl", "retention", "legal-hold", "restore", "select"):
		if !namesVersion(query) {
			needed = append(needed, written...)
		}
	case dependsOnObject(r, query):
		if err := p.fillFirst(r.Context(), written); err != nil {
			return err
		}
	}
	if len(needed) == 0 {
		return p.pass(w, r, written)
	}
	return p.passOrFill(w, r, needed, written)
}

// dependsOnObject reports whether a write would wrongly succeed, or fail after
// its body is spent, on a key that has not arrived.
func dependsOnObject(r *http.Request, query url.Values) bool {
	return hasAny(r.Header, "If-None-Match", "If-Match", "X-Amz-Write-Offset-Bytes", "X-Oss-Forbid-Overwrite", "X-Cos-Forbid-Overwrite") ||
		hasAny(query, "append", "xattr")
}

func hasAny(values map[string][]string, names ...string) bool {
	return slices.ContainsFunc(names, func(name string) bool { return values[name] != nil })
}

func (p *Proxy) inMappedBucket(at address) bool {
	return slices.ContainsFunc(at.withKey("").names, func(name string) bool { return p.buckets[name[:len(name)-1]] != nil })
}

// pass relays a request, and keeps fills off the keys that it writes.
func (p *Proxy) pass(w http.ResponseWriter, r *http.Request, written []target) error {
	reply, finish, err := p.send(w, r, written)
	if err != nil {
		return err
	}
	defer finish()
	deliver(reply)
	return nil
}

// send passes a request on. Until finish is called, no fill changes the written keys.
func (p *Proxy) send(w http.ResponseWriter, r *http.Request, written []target) (reply *relay.Reply, finish func(), err error) {
	release, err := p.gate.write(r.Context(), written)
	if err != nil {
		return nil, nil, err
	}
	if reply, err = p.upstream.Send(w, r); err != nil {
		release()
		return nil, nil, err
	}
	return reply, func() {
		if len(written) > 0 {
			reply.Drain() // the caller may have gone while the destination is still at work
		}
		reply.Close()
		release()
	}, nil
}

// deliver relays a reply, or breaks the connection if it cannot do so in full.
func deliver(reply *relay.Reply) {
	if reply.Relay() != nil {
		panic(http.ErrAbortHandler)
	}
}
