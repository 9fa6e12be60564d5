package ledger

import (
	"slices"
	"strings"

	"objpipe/internal/store"
)

// almostAll is the highest share of a job that has keys left to try.
const almostAll = 0.99

// updateShare estimates how much of the job has been tried.
func (t *tx) updateShare(j *job, limit int) {
	if spans := t.spans(j, limit); len(spans) != limit {
		j.share = shareTried(j.scope, gaps(j.scope, spans))
	}
}

// shareTried guesses how much of scope lies outside the untried ranges, if keys
// are spread evenly over the alphabet that the bounds use. It is 1 only if nothing is left.
func shareTried(scope store.Range, untried []store.Range) float64 {
	if len(untried) == 0 {
		return 1
	}
	var bounds []string
	for _, r := range append(slices.Clip(untried), scope) {
		bounds = append(bounds, r.After, r.Upto)
	}
	if bounds = slices.DeleteFunc(bounds, func(key string) bool { return key == "" }); len(bounds) == 0 {
		return 0
	}
	ruler := newRuler(bounds)
	var left float64
	for _, r := range untried {
		left += ruler.width(r)
	}
	if whole := ruler.width(scope); whole > 0 {
		return min(max(1-left/whole, 0), almostAll)
	}
	return 0
}

// A ruler reads what follows a common prefix as a fraction written in an alphabet.
type ruler struct {
	prefix   int
	alphabet []byte
}

const rulerDigits = 8

func newRuler(keys []string) (r ruler) {
	low, high := slices.Min(keys), slices.Max(keys)
	for r.prefix < len(low) && low[r.prefix] == high[r.prefix] {
		r.prefix++
	}
	if low == high { // one key says nothing of what all have in common, beyond their folder
		r.prefix = strings.IndexByte(low, '/') + 1
	}
	for _, key := range keys {
		r.alphabet = append(r.alphabet, r.digits(key)...)
	}
	for _, class := range []string{"0123456789", "abcdef", "ghijklmnopqrstuvwxyz", "ABCDEF", "GHIJKLMNOPQRSTUVWXYZ"} {
		if strings.ContainsAny(string(r.alphabet), class) {
			r.alphabet = append(r.alphabet, class...)
		}
	}
	slices.Sort(r.alphabet)
	r.alphabet = slices.Compact(r.alphabet)
	return r
}

func (r ruler) digits(key string) string {
	return key[min(r.prefix, len(key)):min(r.prefix+rulerDigits, len(key))]
}

func (r ruler) position(key string) (at float64) {
	unit := 1.0
	for _, c := range []byte(r.digits(key)) {
		digit, _ := slices.BinarySearch(r.alphabet, c)
		unit /= float64(len(r.alphabet))
		at += float64(digit) * unit
	}
	return at
}

func (r ruler) width(keys store.Range) float64 {
	if keys.Upto == "" {
		return 1 - r.position(keys.After)
	}
	return r.position(keys.Upto) - r.position(keys.After)
}
