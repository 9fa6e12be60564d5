package readthrough

import (
	"context"
	"encoding/xml"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"objpipe/internal/readthrough/relay"
)

const (
	maxDeleteKeys  = 1000
	maxDeleteReply = 16 << 20
)

// A verdict reads the destination's reply to a delete, and says which of the
// request's sure targets it accepted.
type verdict func(*relay.Reply) (accepted func(target) bool, err error)

// deleteObject serves DELETE.
func (p *Proxy) deleteObject(w http.ResponseWriter, r *http.Request) error {
	query, err := url.ParseQuery(r.URL.RawQuery)
	targets := p.targets(p.locate(r))
	if len(targets) == 0 || query.Get("uploadId") != "" {
		return p.pass(w, r, nil)
	}
	// A store that does not know a sub-resource may delete the object instead, and
	// one that does not know a condition ignores it.
	plain := err == nil && onlySigns(query) && !hasAny(r.Header, "If-Match", "X-Amz-If-Match-Size", "X-Amz-If-Match-Last-Modified-Time")
	var deletions []*deletion
	for _, t := range targets {
		deletions = append(deletions, newDeletion(t, plain, namesVersion(query)))
	}
	return p.remove(w, r, deletions, func(reply *relay.Reply) (func(target) bool, error) {
		return func(target) bool { return reply.Status/100 == 2 }, nil
	})
}

// onlySigns reports whether a query leaves a DELETE the plain delete of an object.
func onlySigns(query url.Values) bool {
	for name := range query {
		if !strings.HasPrefix(strings.ToLower(name), "x-amz-") &&
			!slices.Contains([]string{"x-id", "versionId", "AWSAccessKeyId", "Signature", "Expires"}, name) {
			return false
		}
	}
	return true
}

type deleteRequest struct {
	Quiet  bool
	Object []struct{ Key, VersionId, ETag, Size, LastModifiedTime string }
}

type deleteResult struct {
	XMLName        xml.Name `xml:"DeleteResult"`
	Deleted, Error []struct{ Key string }
}

// deleteObjects serves POST ?delete. What it cannot read it does not pass on,
// since the destination might, and delete keys that would then come back.
func (p *Proxy) deleteObjects(w http.ResponseWriter, r *http.Request, at address) error {
	body, err := holdBody(w, r)
	if err != nil {
		return err
	}
	var request deleteRequest
	if xml.Unmarshal(body, &request) != nil || len(request.Object) > maxDeleteKeys {
		return errBadDelete
	}
	var deletions []*deletion
	asked := make(map[string]bool)
	for _, o := range request.Object {
		asked[fold(o.Key)] = true
		for _, t := range p.targets(at.withKey(o.Key)) {
			plain := o.ETag == "" && o.Size == "" && o.LastModifiedTime == ""
			deletions = append(deletions, newDeletion(t, plain, namesVersion(url.Values{"versionId": {o.VersionId}})))
		}
	}
	return p.remove(w, r, deletions, func(reply *relay.Reply) (func(target) bool, error) {
		if reply.Status != http.StatusOK {
			return nobody, nil
		}
		return readResults(reply, asked, request.Quiet)
	})
}

func nobody(target) bool { return false }

// readResults finds each key's result. A quiet reply lists only the failures,
// and a store may list a key in its own spelling.
func readResults(reply *relay.Reply, asked map[string]bool, quiet bool) (func(target) bool, error) {
	body, err := reply.Peek(maxDeleteReply)
	if err != nil {
		return nobody, err
	}
	var result deleteResult
	if decodeReply(reply, body, maxDeleteReply, &result) != nil {
		return nobody, errNoReply
	}
	deleted, failed := make(map[string]bool), make(map[string]bool)
	for _, o := range result.Deleted {
		deleted[fold(o.Key)] = true
	}
	for _, o := range result.Error {
		if !asked[fold(o.Key)] {
			return nobody, errNoReply // it could be any of them
		}
		failed[fold(o.Key)] = true
	}
	return func(t target) bool { return !failed[fold(t.key)] && (quiet || deleted[fold(t.key)]) }, nil
}

// remove passes a delete on, and answers once its tombstones are durable.
func (p *Proxy) remove(w http.ResponseWriter, r *http.Request, deletions []*deletion, judge verdict) error {
	var all, doubtful []target
	for _, d := range deletions {
		if all = append(all, d.target); d.needsObject {
			doubtful = append(doubtful, d.target)
		}
	}
	if len(doubtful) > 0 && !p.locate(r).sure {
		p.report.warn("deletes sent to the host name %q must fill their keys first; name its domain with --domain to spare them that", hostName(r.Host))
	}
	if err := p.fillFirst(r.Context(), doubtful); err != nil {
		return err
	}
	release, err := p.gate.write(r.Context(), all)
	if err != nil {
		return err
	}
	defer release()

	ctx := context.WithoutCancel(r.Context()) // the books are kept even if the caller goes
	settle := func(accepted func(target) bool) error {
		return p.recorded(forEach(deletions, func(d *deletion) error { return d.settle(ctx, accepted(d.target)) }))
	}
	if err := p.recorded(forEach(deletions, func(d *deletion) error { return d.prepare(ctx) })); err != nil {
		_ = settle(nobody) // it has logged its own failure
		return err
	}
	reply, err := p.upstream.Send(w, r)
	if err != nil {
		return err // the delete may yet land, so what was prepared stays
	}
	defer reply.Close()
	// A gateway that gave up waiting knows no more than that.
	if reply.Status != http.StatusBadGateway && reply.Status != http.StatusGatewayTimeout {
		accepted, unreadable := judge(reply)
		if err := settle(accepted); err != nil {
			return err
		}
		if unreadable != nil {
			return unreadable
		}
	}
	deliver(reply)
	return nil
}

func (p *Proxy) recorded(err error) error {
	if err == nil {
		return nil
	}
	p.report.warn("a delete was answered with 503, as it could not be recorded: %v", err)
	return errUnavailable
}
