package readthrough

import (
	"encoding/xml"
	"errors"
	"net/http"

	"objpipe/internal/readthrough/relay"
	"objpipe/internal/store"
	"objpipe/internal/store/httpx"
)

// A refusal is an S3 error of the proxy's own. Anyone can be the caller, so it
// says nothing of the source or of a store's reply.
type refusal struct {
	XMLName       xml.Name `xml:"Error"`
	Code, Message string
	status        int
}

func (r *refusal) Error() string { return r.Message }

func newRefusal(status int, code, message string) *refusal {
	return &refusal{status: status, Code: code, Message: message}
}

var (
	errUnavailable = newRefusal(http.StatusServiceUnavailable, "ServiceUnavailable", "The request cannot be served now. Try again.")
	errBusy        = newRefusal(http.StatusServiceUnavailable, "SlowDown", "Too many objects are being fetched. Try again.")
	errNoReply     = newRefusal(http.StatusBadGateway, "InternalError", "The store gave no usable reply. Try again.")
	errIncomplete  = newRefusal(http.StatusBadRequest, "IncompleteBody", "The request's body ended early.")
	errTooLong     = newRefusal(http.StatusBadRequest, "MaxMessageLengthExceeded", "The body of this kind of request may be 4 MiB at most.")
	errBadForm     = newRefusal(http.StatusBadRequest, "MalformedPOSTRequest", "The form needs one field named key and then one named file, within its first MiB.")
	errBadDelete   = newRefusal(http.StatusBadRequest, "MalformedXML",
		"The body must be well-formed XML that lists up to 1,000 objects. Use DeleteObject for a key that XML cannot hold.")
)

// cannotFill is for a caller whom the destination lets know which keys exist.
func cannotFill(cause error) error {
	return newRefusal(http.StatusBadGateway, "ObjectNotMigrated",
		"The object exists in the old store and cannot be brought over: "+string(store.ClassOf(cause))+".")
}

// refuse answers a request that ended in err before anything was relayed.
func (p *Proxy) refuse(w http.ResponseWriter, r *http.Request, err error) {
	answer, own := errors.AsType[*refusal](err)
	_, fromStore := errors.AsType[*store.Error](err)
	switch {
	case own:
	case errors.Is(err, relay.ErrCutBody):
		answer = errIncomplete
	case fromStore || r.Context().Err() != nil:
		answer = errUnavailable
	default:
		answer = errNoReply
		p.report.warn("the destination: %v", httpx.NetworkError(err))
	}
	p.report.refusals.WithLabelValues(answer.Code).Inc()
	w.Header().Set("Content-Type", "application/xml")
	w.Header().Set("Cache-Control", "no-store")
	if answer.status == http.StatusServiceUnavailable {
		w.Header().Set("Retry-After", "1")
	}
	w.WriteHeader(answer.status)
	_ = xml.NewEncoder(w).Encode(answer) // the caller may have gone
}
