package readthrough

import (
	"net/http"
	"net/netip"
	"net/url"
	"path"
	"slices"
	"strings"
)

// A target is a mapped key that a request names, or may name. Stores differ in
// how they read a host name or an odd key, so a request can have several.
type target struct {
	bucket *bucket
	key    string
	// sure means that a request that succeeds has acted on this very key.
	sure bool
}

// slot names the target at the gate.
func (t target) slot() string { return t.bucket.name + fold(t.key) }

// fold is equal for any two keys that some store takes for one.
func fold(key string) string { return path.Clean("/" + validUTF8(key)) }

// validUTF8 replaces each stray byte, as a store that keeps names in JSON does.
func validUTF8(text string) string { return string([]rune(text)) }

// An address is every "bucket/key" that the destination may take a request for.
type address struct {
	names []string
	// sure means that the host name leaves no doubt about the bucket.
	sure bool
}

// locate reads the request in path style, virtual-host style, or both.
func (p *Proxy) locate(r *http.Request) address {
	host := hostName(r.Host)
	rawPath, _, _ := strings.Cut(r.RequestURI, "?")
	if r.URL.IsAbs() {
		rawPath = r.URL.EscapedPath()
	}
	paths := unescapings(strings.TrimPrefix(rawPath, "/"))
	under := func(bucket string) (names []string) {
		for _, key := range paths {
			names = append(names, bucket+"/"+key)
		}
		return names
	}

	if _, err := netip.ParseAddr(host); err == nil || host == "" || slices.Contains(p.domains, host) {
		return address{paths, true}
	}
	for _, domain := range p.domains {
		if bucket, found := strings.CutSuffix(host, "."+domain); found {
			return address{under(bucket), true}
		}
	}
	var names []string
	for end := range len(host) + 1 {
		if (end == len(host) || host[end] == '.') && p.buckets[host[:end]] != nil {
			names = append(names, under(host[:end])...)
		}
	}
	// Any other name might be a virtual host of an unmapped bucket.
	return address{append(names, paths...), len(names) == 0 && (host == "localhost" || host == p.endpointHost)}
}

// hostName is the one spelling of a host, without its port.
func hostName(host string) string {
	return strings.Trim(strings.ToLower((&url.URL{Host: host}).Hostname()), ".")
}

// unescapings decodes a path both ways: to some stores a bare plus is a space.
func unescapings(escaped string) []string {
	literal, err := url.PathUnescape(escaped)
	if err != nil {
		return []string{escaped}
	}
	spaced, _ := url.QueryUnescape(escaped) // fails only where PathUnescape does
	return slices.Compact([]string{literal, spaced})
}

// withKey addresses a key that the body names, in the bucket that the URL names.
func (a address) withKey(key string) address {
	var names []string
	for _, name := range a.names {
		bucket, _, _ := strings.Cut(strings.TrimLeft(name, "/"), "/")
		names = append(names, bucket+"/"+key)
	}
	return address{slices.Compact(names), a.sure}
}

// targets returns the mapped keys among an address's names and their aliases,
// the literal reading first.
func (p *Proxy) targets(a address) []target {
	var names []string
	for _, name := range a.names {
		for _, spelling := range spellings(name) {
			if !slices.Contains(names, spelling) {
				names = append(names, spelling)
			}
		}
	}
	var found []target
	for i, name := range names {
		bucketName, key, _ := strings.Cut(name, "/")
		if b := p.buckets[bucketName]; b != nil && key != "" && b.maps(key) {
			// Nothing is ever filled under a key that the store cannot hold, so
			// there is no harm in taking it literally.
			found = append(found, target{b, key, a.sure && i == 0 && (len(names) == 1 || !b.holds(key))})
		}
	}
	return found
}

// spellings returns a "bucket/key" and what various stores make of it.
func spellings(name string) []string {
	bucket, key, _ := strings.Cut(strings.TrimLeft(name, "/"), "/")
	folder := ""
	if strings.HasSuffix(name, "/") {
		folder = "/"
	}
	segments := strings.FieldsFunc(name, func(r rune) bool { return r == '/' })
	collapsed := strings.Join(segments, "/") + folder
	return []string{
		name,
		bucket + "/" + strings.TrimLeft(key, "/"),
		collapsed,
		validUTF8(collapsed),
		bucket + path.Clean("/"+key) + folder,
		path.Clean("/" + name)[1:] + folder,
	}
}

// copySource returns what a server-side copy reads, unless that is a particular
// version, which no fill can supply.
func (p *Proxy) copySource(r *http.Request) []target {
	name, rawQuery, _ := strings.Cut(r.Header.Get("X-Amz-Copy-Source"), "?")
	query, _ := url.ParseQuery(rawQuery) // what is malformed, the destination refuses
	if name == "" || namesVersion(query) {
		return nil
	}
	names := unescapings(name)
	for i := range names {
		names[i] = strings.TrimPrefix(names[i], "/")
	}
	return p.targets(address{names, true})
}

// namesVersion reports whether a request is about something other than the
// current object. "null" is the only version in a bucket without versioning.
func namesVersion(query url.Values) bool {
	version := query.Get("versionId")
	return version != "" && version != "null"
}
