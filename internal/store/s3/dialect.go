package s3

import (
	"net/http"
	"regexp"
	"strings"
	"time"

	"objpipe/internal/store"
)

// A dialect is how one kind of store departs from plain S3.
type dialect struct {
	name string
	// A store is recognised by the domain of its endpoint, or by the start of
	// its Server header in lower case.
	domains []string
	server  string
	// byHost puts the bucket in the host name, on the dialect's own domains.
	byHost bool
	// global means that all endpoints of a domain share one set of buckets.
	global bool

	listV1 bool
	// plainLists means that encoding-type=url is best left off.
	plainLists bool
	// bytesAsRunes means that encoding-type=url encodes each byte of a key as a
	// code point, leaves folders alone, and is not confirmed in the reply.
	bytesAsRunes bool
	// walk means that listings go depth first, so folders are read one by one.
	walk bool
	// listsAhead means that following a token makes the server walk the rest of
	// the bucket, even after the client has gone.
	listsAhead bool
	// listsPending means that listings do not wait for writes, as HEAD does.
	listsPending bool
	// ordered means that listings are known to be in byte order.
	ordered bool

	// flaws are the shapes of key that the store aliases, refuses or misroutes.
	flaws flaw
	// untried means that other shapes must be tried before they are trusted.
	untried bool
	// maxKey is in bytes; 0 means S3's 1,024.
	maxKey int
	// holdsMore means that the store may hold keys that we would not write.
	holdsMore bool
	// bareFolders means that a key ending in "/" is a directory and holds nothing.
	bareFolders bool
	// listsMarkers means that a directory that was written as a key is listed as one.
	listsMarkers bool
	// overrunsFiles means that writing "a/b" destroys the object "a".
	overrunsFiles bool

	conditions  store.Support
	bareIfMatch bool
	// keepsBadBytes means that Content-MD5 is checked after the commit.
	keepsBadBytes bool
	// losesBuckets means that NoSuchBucket may be a passing fault.
	losesBuckets bool

	// parts is the formula of multipart ETags; nil if it is the store's secret.
	parts       *formula
	noPartSizes bool

	// inflates means that gzip is unpacked for a client that does not ask for it.
	inflates bool

	tags tagging
	// mimeWords means that metadata outside ASCII travels as RFC 2047 words.
	mimeWords bool
	// maxMeta bounds user metadata, in bytes; 0 leaves that to the store.
	maxMeta int
	// respell returns a header as the store takes it, or why it cannot hold it.
	respell func(h store.Header, value string, now time.Time) (spelled, whyNot string)
}

// tagging is how a store tells of an object's tags.
type tagging int

const (
	tagsCounted   tagging = iota // replies carry X-Amz-Tagging-Count
	tagsUncounted                // they must be asked for
	tagsAbsent                   // it has none
)

const pathFlaws = leadingSlash | doubleSlash | dotSegment

var (
	generic = &dialect{name: "generic", untried: true, holdsMore: true, parts: binaryParts}
	garage  = &dialect{
		name: "garage", server: "garage", ordered: true, flaws: leadingSlash, maxKey: 479, holdsMore: true,
		conditions: store.No, parts: binaryParts, tags: tagsAbsent,
	}
	amazon = &dialect{
		name: "aws", domains: []string{"amazonaws.com", "amazonaws.com.cn"}, byHost: true, global: true, ordered: true,
		conditions: store.Yes, parts: binaryParts, mimeWords: true, maxMeta: 2048,
	}
)

// Look-alikes also call themselves AmazonS3, so only its domains identify AWS.
var dialects = []*dialect{
	generic, amazon, garage,
	{name: "tree", walk: true, flaws: pathFlaws, holdsMore: true, overrunsFiles: true, parts: binaryParts},
	{name: "minio", server: "minio", ordered: true, listsAhead: true, listsPending: true, flaws: pathFlaws | nulByte, parts: binaryParts},
	{
		name: "seaweedfs", server: "seaweedfs", walk: true, flaws: pathFlaws | backslash | reservedFolder,
		bareFolders: true, listsMarkers: true, overrunsFiles: true,
	},
	{
		name: "cubefs", server: "cubefs", walk: true, plainLists: true, bytesAsRunes: true,
		flaws: leadingSlash | doubleSlash | lineFeed | unlistableFolder, maxKey: 750, holdsMore: true, bareFolders: true,
		conditions: store.No, keepsBadBytes: true, losesBuckets: true,
		parts: hexParts, noPartSizes: true, tags: tagsUncounted, respell: respellForCubeFS,
	},
	{name: "ceph", server: "ceph", untried: true, listV1: true, bareIfMatch: true, parts: binaryParts},
	{
		name: "oss", domains: []string{"aliyuncs.com"}, server: "aliyunoss", byHost: true, global: true,
		untried: true, conditions: store.No, tags: tagsUncounted,
	},
	{
		name: "cos", domains: []string{"myqcloud.com", "tencentcos.cn"}, server: "tencent-cos", byHost: true, global: true,
		untried: true, listV1: true, tags: tagsUncounted,
	},
	{
		name: "obs", domains: []string{"myhuaweicloud.com"}, server: "obs", byHost: true,
		untried: true, listV1: true, plainLists: true, tags: tagsUncounted,
	},
	{
		name: "gcs", domains: []string{"storage.googleapis.com"}, server: "uploadserver", byHost: true, global: true,
		untried: true, conditions: store.No, tags: tagsAbsent, inflates: true,
	},
	{name: "r2", domains: []string{"r2.cloudflarestorage.com"}, untried: true, conditions: store.Yes, tags: tagsAbsent, mimeWords: true},
	{name: "b2", domains: []string{"backblazeb2.com"}, untried: true, conditions: store.No, tags: tagsAbsent},
	{name: "qiniu", domains: []string{"qiniucs.com"}, untried: true, plainLists: true, tags: tagsUncounted},
	{name: "upyun", domains: []string{"upyun.com"}, untried: true, plainLists: true},
}

func dialectNamed(name string) *dialect {
	for _, d := range dialects {
		if strings.EqualFold(d.name, name) {
			return d
		}
	}
	return nil
}

func dialectNames() string {
	names := make([]string, len(dialects))
	for i, d := range dialects {
		names[i] = d.name
	}
	return strings.Join(names, ", ")
}

// dialectOfHost also returns the domain that matched.
func dialectOfHost(host string) (*dialect, string) {
	for _, d := range dialects {
		for _, domain := range d.domains {
			// Anybody's server may stand behind a load balancer or machine at AWS.
			if strings.HasSuffix("."+host, "."+domain) && (d != amazon || amazonS3Host.MatchString(host)) {
				return d, domain
			}
		}
	}
	return nil, ""
}

var (
	amazonS3Host = regexp.MustCompile(`(^|\.)s3([.-][a-z0-9.-]*)?\.amazonaws\.com`)
	garageKeyID  = regexp.MustCompile(`Credential=GK[0-9a-f]{24}/`)
)

func dialectOfReply(resp *http.Response) *dialect {
	server := strings.ToLower(resp.Header.Get("Server"))
	for _, d := range dialects {
		if d.server != "" && strings.HasPrefix(server, d.server) {
			return d
		}
	}
	// Garage does not name itself, but the access keys that it issues give it away.
	if garageKeyID.MatchString(resp.Request.Header.Get("Authorization")) {
		return garage
	}
	return generic
}
