package listing

import (
	"math"
	"strings"
	"unicode/utf8"
)

// A forecast is a guess at what lies between a trail's key and an upper bound.
// Speed depends on good guesses; the listing's completeness never does.
type forecast struct {
	// pages is the amount that the known forks suggest.
	pages float64
	// cut divides the range in two. It is "" if no place is worth a request.
	cut string
	// scouts means that cut lies past all those pages, to look for unknown forks.
	scouts bool
	// blind counts the bytes of the key in which unknown forks may hide.
	blind int
}

// A level is the letters of one fork that are still ahead.
type level struct {
	offset     int
	letters    letters
	next, stop int
	pagesEach  float64
	spacing    float64
}

func (l level) pages() float64 { return float64(max(0, l.stop-l.next)) * l.pagesEach }

// forecast looks at the keys in (t.key, upto] that share t.key's first fixed bytes.
func (t trail) forecast(a *alphabet, fixed int, upto string) forecast {
	levels := t.levels(a, upto)
	var f forecast
	for _, l := range levels {
		f.pages += l.pages()
	}
	known := fixed // no unknown fork lies before this offset
	if upto != "" {
		if shared := sharedLength(upto, t.key); shared >= fixed {
			_, known = runeAt(t.key, shared)
		}
	}
	for _, l := range levels {
		own, end := runeAt(t.key, l.offset)
		hidden := mayHideFork(t.key, known, l.offset, upto == "")
		if hidden {
			f.blind += l.offset - known
		}
		known = max(known, end)
		if f.cut != "" {
			continue
		}
		var letter rune
		switch ahead := l.stop - l.next; {
		case hidden:
			if letter = own + 1; ahead > 0 {
				letter = l.letters.at(l.stop-1) + 1
			}
		case ahead > 0 && l.spacing > 2 && float64(ahead) < fewBranches*l.spacing && l.pagesEach*l.spacing > 2:
			// Halving the letters would often miss every branch; taking them all cannot.
			letter = l.letters.at(l.next)
		case float64(ahead) >= l.spacing/2:
			given := min(max(math.Round(f.pages/2/l.pagesEach), 1), float64(ahead))
			letter = l.letters.at(l.stop - int(given))
		default:
			continue
		}
		cut := t.key[:l.offset] + string(letter)
		if cut > t.key && (upto == "" || cut < upto) && !strings.ContainsFunc(cut, func(r rune) bool { return !sendable(r) }) {
			f.cut, f.scouts = cut, hidden
		}
	}
	return f
}

// fewBranches is too few to be found by halving the letters.
const fewBranches = 3

// mayHideFork reports whether key may fork between two offsets. Unless anywhere
// is set, that is likely only at a digit, where a word starts, or in the word
// that forks at the second offset.
func mayHideFork(key string, from, fork int, anywhere bool) bool {
	if from >= fork || anywhere {
		return from < fork
	}
	previous, _ := utf8.DecodeLastRuneInString(key[:from])
	inWord := from > 0 && classOf(previous).inWords()
	for _, r := range key[from:fork] {
		class := classOf(r)
		if class == digits || class.inWords() && !inWord {
			return true
		}
		inWord = class.inWords()
	}
	next, _ := runeAt(key, fork)
	return inWord == classOf(next).inWords()
}

// levels describes the forks that lie inside the bound, shallowest first.
func (t trail) levels(a *alphabet, upto string) []level {
	bound := -1
	if upto != "" {
		bound = sharedLength(upto, t.key)
	}
	levels := make([]level, len(t.forks))
	first, branchPages := len(levels), t.leafPages
	for i := len(levels) - 1; i >= 0 && t.forks[i].offset >= bound; i-- {
		f := t.forks[i]
		own, _ := runeAt(t.key, f.offset)
		l := level{offset: f.offset, letters: a.letters(f.classes | classOf(own)), pagesEach: branchPages / f.spacing, spacing: f.spacing}
		if highest, known := a.lastFolder(t.key, f.offset); known {
			l.letters = letters{ascii: l.letters.ascii[:l.letters.below(highest+1)]}
		}
		l.next, l.stop = l.letters.below(own+1), l.letters.len()
		if f.offset == bound {
			limit, end := runeAt(upto, bound)
			if end < len(upto) {
				limit++ // part of that branch is inside too
			}
			l.stop = l.letters.below(limit)
		}
		levels[i], first = l, i
		branchPages = min(max(branchPages, l.pagesEach*float64(l.letters.len())), maxPages)
	}
	return levels[first:]
}

// maxPages is more than any bucket has.
const maxPages = 1e12
