package kodo

// Modes choose among the behaviours that Qiniu leaves open. The zero value is
// the likeliest of each.
type Modes struct {
	Markers Markers
	CDN     CDN
	// NoLastModify leaves lastModify out of the replies to OpList, or to OpStat and OpBatch.
	NoLastModify string
	// HideHeaders leaves the metadata that sets headers out of stat's replies.
	HideHeaders bool
	// NoParts makes stat ignore needparts.
	NoParts bool
	// IndexPages serves "d/index.html" for "d/".
	IndexPages bool
	// SpecRules follows the newer specification: it spells rules as that does,
	// and refuses the events that it no longer lists.
	SpecRules bool
	Delivery  Delivery
}

// Markers says what becomes of a listing marker that the server did not issue.
type Markers string

// By default a built marker resumes strictly after its key.
const (
	MarkersRefused   Markers = "refused"
	MarkersIgnored   Markers = "ignored"
	MarkersInclusive Markers = "inclusive"
	// MarkersRealOnly refuses a marker whose key does not exist.
	MarkersRealOnly Markers = "real-only"
	// MarkersSkip steps over one key, whether or not that is the marker's.
	MarkersSkip Markers = "skip"
)

// CDN says what stands between the download domain and the bucket.
type CDN string

// By default the domain is the origin.
const (
	// StaleCDN goes on serving the version of a key that it served first.
	StaleCDN CDN = "stale"
	// SlimmingCDN serves images a third shorter, under their own ETag.
	SlimmingCDN CDN = "slimming"
	// DamagingCDN changes the bytes, and neither their number nor the ETag.
	DamagingCDN CDN = "damaging"
	// RangelessCDN ignores Range.
	RangelessCDN CDN = "rangeless"
)

// SetModes replaces the modes.
func (s *Server) SetModes(m Modes) { s.modes.Store(&m) }

// Modes returns the modes.
func (s *Server) Modes() Modes { return *s.modes.Load() }
