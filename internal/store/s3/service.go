package s3

import "net/url"

// Endpoint returns where the service that holds the bucket answers, with no
// bucket in it. Like Traits.Place, it is never printed.
func (s *Store) Endpoint() url.URL {
	return url.URL{Scheme: s.endpoint.scheme, Host: s.endpoint.hostIn(s.route.Load().region), Path: s.endpoint.path}
}
