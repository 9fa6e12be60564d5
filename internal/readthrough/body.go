package readthrough

import (
	"bytes"
	"errors"
	"io"
	"mime"
	"mime/multipart"
	"net/http"
	"strings"
	"time"

	"objpipe/internal/readthrough/relay"
)

const (
	// maxHeldBody has room for a DeleteObjects of 1,000 long, escaped keys.
	maxHeldBody = 4 << 20
	// maxFormFields bounds what a form upload may send before its file.
	maxFormFields = 1 << 20
	// heldBodyTimeout is how long a caller may take over what is read into memory.
	heldBodyTimeout = time.Minute
)

// hurry limits the time for reading from the caller until relax is called.
func hurry(w http.ResponseWriter) (relax func()) {
	control := http.NewResponseController(w)
	_ = control.SetReadDeadline(time.Now().Add(heldBodyTimeout)) // reading reports a dead socket
	return func() { _ = control.SetReadDeadline(time.Time{}) }
}

// holdBody reads a small body, and leaves the request ready to be sent, and sent
// again from GetBody.
func holdBody(w http.ResponseWriter, r *http.Request) ([]byte, error) {
	if r.ContentLength > maxHeldBody {
		return nil, errTooLong
	}
	defer hurry(w)()
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxHeldBody))
	if _, tooLong := errors.AsType[*http.MaxBytesError](err); tooLong {
		return nil, errTooLong
	} else if err != nil {
		return nil, relay.ErrCutBody
	}
	r.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(body)), nil }
	r.Body, err = r.GetBody()
	return body, err
}

func isForm(r *http.Request) bool {
	return strings.Contains(strings.ToLower(r.Header.Get("Content-Type")), "multipart/form-data")
}

// postForm serves a browser's upload, whose key is a field in front of the file.
func (p *Proxy) postForm(w http.ResponseWriter, r *http.Request, at address) error {
	var seen bytes.Buffer
	relax := hurry(w)
	keys, err := formKeys(r.Header.Get("Content-Type"), io.TeeReader(io.LimitReader(r.Body, maxFormFields), &seen))
	relax()
	if err != nil || len(keys) == 0 {
		return errBadForm
	}
	r.Body = io.NopCloser(io.MultiReader(&seen, r.Body))
	written := p.targets(at)
	for _, key := range keys {
		written = append(written, p.targets(at.withKey(key))...)
	}
	return p.pass(w, r, written)
}

// formKeys reads a form up to its file, and returns the keys that it may be stored under.
func formKeys(contentType string, body io.Reader) ([]string, error) {
	_, params, err := mime.ParseMediaType(contentType)
	if err != nil {
		return nil, err
	}
	form, key := multipart.NewReader(body, params["boundary"]), ""
	for {
		part, err := form.NextPart()
		if err != nil {
			return nil, err
		}
		switch strings.ToLower(part.FormName()) {
		case "key":
			value, err := io.ReadAll(part)
			if err != nil || key != "" {
				return nil, err
			}
			key = string(value)
		case "file":
			if key == "" {
				return nil, nil
			}
			// Stores differ in whether they keep the folders in a file's name.
			_, disposition, err := mime.ParseMediaType(part.Header.Get("Content-Disposition"))
			whole := disposition["filename"]
			base := whole[strings.LastIndexAny(whole, `/\`)+1:]
			var keys []string
			for _, name := range []string{whole, part.FileName(), base} {
				keys = append(keys, strings.ReplaceAll(key, "${filename}", name))
			}
			return append(keys, key), err
		}
	}
}
