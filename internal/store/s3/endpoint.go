package s3

import (
	"net"
	"net/netip"
	"net/url"
	"regexp"
	"strings"
)

// An endpoint is where a store answers.
type endpoint struct {
	scheme string
	// host is in lower case, and has a port only if that is not the default.
	// It is empty for AWS's own endpoint of whichever region the bucket is in.
	host string
	// path is what a gateway wants in front of the bucket.
	path   string
	byHost bool
}

// A route is how requests reach a bucket. Its path has no closing slash.
type route struct {
	scheme, host, path, region string
}

func parseEndpoint(text string) (endpoint, bool) {
	if !strings.Contains(text, "://") {
		text = "https://" + text
	}
	u, err := url.Parse(text)
	if err != nil || u.Hostname() == "" || u.User != nil || u.RawQuery != "" || u.Fragment != "" {
		return endpoint{}, false
	}
	defaultPort, ok := map[string]string{"http": ":80", "https": ":443"}[u.Scheme]
	host := strings.TrimSuffix(strings.ToLower(u.Host), defaultPort)
	return endpoint{scheme: u.Scheme, host: host, path: strings.TrimRight(u.Path, "/")}, ok
}

func (e endpoint) hostIn(region string) string {
	switch {
	case e.host != "":
		return e.host
	case strings.HasPrefix(region, "cn-"):
		return "s3." + region + ".amazonaws.com.cn"
	}
	return "s3." + region + ".amazonaws.com"
}

func (e endpoint) route(bucket, region string) *route {
	r := &route{scheme: e.scheme, host: e.hostIn(region), path: e.path, region: region}
	if e.byHost {
		r.host = bucket + "." + r.host
	} else {
		r.path += "/" + bucket
	}
	return r
}

// place names the bucket in one way for every spelling of the endpoint.
func (e endpoint) place(bucket string) string {
	u := url.URL{Host: e.hostIn(defaultRegion)}
	host := strings.TrimSuffix(u.Hostname(), ".")
	if ip, err := netip.ParseAddr(host); err == nil {
		if host = ip.Unmap().String(); ip.IsLoopback() || ip.IsUnspecified() {
			host = "localhost"
		}
	}
	if d, domain := dialectOfHost(host); d != nil && d.global {
		host = domain
	}
	return "s3://" + net.JoinHostPort(host, u.Port()) + e.path + "/" + bucket + "/"
}

const defaultRegion = "us-east-1"

var (
	// A region may become part of a host name.
	regionPattern = regexp.MustCompile(`^[\w-]{1,64}$`)
	regionInHost  = regexp.MustCompile(`^(?:s3|cos|obs|oss)[.-]([a-z]+-[a-z0-9-]+?)(?:-internal)?\.`)
)

// likelyRegion is the region that a public service's host name spells out.
func (e endpoint) likelyRegion() string {
	if d, _ := dialectOfHost(e.host); d != nil {
		if m := regionInHost.FindStringSubmatch(e.host); m != nil {
			return m[1]
		}
	}
	return defaultRegion
}
