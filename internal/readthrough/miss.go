package readthrough

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/xml"
	"io"
	"net/http"
	"strings"

	"golang.org/x/sync/errgroup"

	"objpipe/internal/readthrough/relay"
	"objpipe/internal/store"
)

const (
	maxErrorReply = 64 << 10
	// keysAtOnce bounds the store calls that one request makes for its keys.
	keysAtOnce = 16
)

// maybeAbsent reports whether a status can stand for a missing key: a caller who
// may not list the bucket gets 403.
func maybeAbsent(status int) bool {
	return status == http.StatusNotFound || status == http.StatusForbidden
}

// missed reports whether a fill might change the reply. It says no where the
// reply gives another cause, such as a bad signature or a deletion.
func missed(reply *relay.Reply) (bool, error) {
	if !maybeAbsent(reply.Status) || reply.Header("X-Amz-Delete-Marker") == "true" {
		return false, nil
	}
	// A reply to HEAD has no body, but MinIO repeats its gist in headers.
	cause := struct{ Code, Message string }{reply.Header("X-Minio-Error-Code"), reply.Header("X-Minio-Error-Desc")}
	body, err := reply.Peek(maxErrorReply)
	if err != nil {
		return false, err
	}
	_ = decodeReply(reply, body, maxErrorReply, &cause) // a reply that gives no cause may be a miss
	switch cause.Code {
	case "", "NoSuchKey", "NotFound", "NoSuchVersion":
		return true, nil
	case "AccessDenied", "Forbidden":
		// An expired URL, and on Garage a bad signature, have no code of their own.
		return cause.Message != "Request has expired" && !strings.HasSuffix(cause.Message, "Invalid signature"), nil
	}
	return false, nil
}

// decodeReply reads a peeked XML body, which is compressed if the caller asked for that.
func decodeReply[T any](reply *relay.Reply, body []byte, limit int64, into *T) (err error) {
	var text io.Reader = bytes.NewReader(body)
	if reply.Header("Content-Encoding") == "gzip" {
		if text, err = gzip.NewReader(text); err != nil {
			return err
		}
	}
	return xml.NewDecoder(io.LimitReader(text, limit)).Decode(into)
}

// passOrFill serves a write with a small body that fails cleanly while a key
// that it needs is absent: a copy, or a change of tags.
func (p *Proxy) passOrFill(w http.ResponseWriter, r *http.Request, needed, written []target) error {
	if _, err := holdBody(w, r); err != nil {
		return err
	}
	reply, finish, err := p.send(w, r, written)
	if err != nil {
		return err
	}
	if !maybeAbsent(reply.Status) {
		defer finish()
		deliver(reply)
		return nil
	}
	// The gate must be free before the fill: an object may be copied onto itself.
	_, err = reply.Peek(maxErrorReply)
	finish()
	if err != nil {
		return err
	}
	r.Body, _ = r.GetBody() // holdBody's cannot fail
	return p.fillAndReplay(w, r, reply, needed, written)
}

// fillAndReplay follows up a 403 or 404. Whatever the fill does, the caller gets
// content only from the destination's answer to the caller's own request.
func (p *Proxy) fillAndReplay(w http.ResponseWriter, r *http.Request, first *relay.Reply, needed, written []target) error {
	if len(needed) > 0 {
		if miss, err := missed(first); err != nil {
			return err
		} else if !miss {
			needed = nil
		}
	}
	found := arrival{remembered: true}
	for _, t := range needed {
		next := p.fills.fill(r.Context(), t)
		next.remembered = next.remembered && found.remembered
		if found = next; !found.absent {
			break
		}
	}
	switch unfit := lasting(found.err); {
	case unfit && first.Status == http.StatusNotFound:
		return cannotFill(found.err)
	case unfit || found.remembered:
		// To a caller who got 403, an error about the object would show that it exists.
		deliver(first)
		return nil
	case found.err != nil:
		return found.err
	}
	first.Close()
	return p.pass(w, r, written)
}

// fillFirst brings keys in before a request that cannot be tried and replayed.
// A key that the destination cannot hold is left to the destination to refuse.
func (p *Proxy) fillFirst(ctx context.Context, targets []target) error {
	return forEach(targets, func(t target) error {
		if now, err := t.bucket.look(ctx, t.key); now != nil || err != nil || !t.bucket.holds(t.key) {
			return err
		}
		return p.fills.fill(ctx, t).err
	})
}

// lasting reports whether a fill failed over the object itself, so that asking
// again soon is pointless.
func lasting(err error) bool {
	class := store.ClassOf(err)
	return class.Permanent() || class == store.Archived
}

// forEach does every item, a few at a time, and returns the first error.
func forEach[T any](items []T, do func(T) error) error {
	var group errgroup.Group
	group.SetLimit(keysAtOnce)
	for _, item := range items {
		group.Go(func() error { return do(item) })
	}
	return group.Wait()
}
