package listing

import (
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"objpipe/internal/store"
)

// classes is a set of kinds of character that occur at some place in keys.
type classes uint8

const (
	digits classes = 1 << iota
	lowerHex
	lowerRest
	upperHex
	upperRest
	marks // printable ASCII that is no letter or digit
	wide  // anything beyond ASCII
)

func classOf(r rune) classes {
	switch {
	case r >= '0' && r <= '9':
		return digits
	case r >= 'a' && r <= 'f':
		return lowerHex
	case r >= 'g' && r <= 'z':
		return lowerHex | lowerRest
	case r >= 'A' && r <= 'F':
		return upperHex
	case r >= 'G' && r <= 'Z':
		return upperHex | upperRest
	case r >= utf8.RuneSelf:
		return wide
	case r >= ' ' && r <= '~':
		return marks
	}
	return 0
}

func (c classes) inWords() bool { return c&^marks != 0 }

// wordClasses guesses what else could stand at the start of text from the word
// that begins there.
func wordClasses(text string) (c classes) {
	for _, r := range text {
		class := classOf(r)
		if !class.inWords() || c != 0 && class&wide != c&wide {
			break
		}
		c |= class
	}
	return c
}

var asciiLetters = func() (table [wide][]rune) {
	for c := range wide {
		for r := range rune(utf8.RuneSelf) {
			if class := classOf(r); class != 0 && class&c == class {
				table[c] = append(table[c], r)
			}
		}
	}
	return table
}()

// An alphabet knows which characters beyond ASCII a bucket uses. There are too
// many to assume that it uses them all.
type alphabet struct {
	wide []rune
	// folders tells, for each folder name less its last byte, how high that byte goes.
	folders map[string]folderRun
}

// A folderRun is folders such as d0, d1 and d2. Its end is known once it has
// been seen to start again under another parent.
type folderRun struct {
	highest byte
	ended   bool
}

const (
	maxWideLetters = 1 << 15
	maxFolderRuns  = 1 << 12
	keysLearntFrom = 64
)

func (a *alphabet) learn(page []store.Object) {
	shared := sharedLength(page[0].Key, page[len(page)-1].Key)
	step := len(page)/keysLearntFrom + 1
	for i := 0; i < len(page); i += step {
		a.learnFolders(page[max(0, i-step)].Key, page[i].Key)
		for _, r := range page[i].Key[shared:] {
			if r < utf8.RuneSelf || !sendable(r) || len(a.wide) == maxWideLetters {
				continue
			}
			if at, known := slices.BinarySearch(a.wide, r); !known {
				a.wide = slices.Insert(a.wide, at, r)
			}
		}
	}
}

// learnFolders compares key's folders with those of an earlier key, depth by depth.
func (a *alphabet) learnFolders(earlier, key string) {
	if a.folders == nil {
		a.folders = map[string]folderRun{}
	}
	for {
		var name, before string
		var isFolder, wasFolder bool
		if name, key, isFolder = strings.Cut(key, "/"); !isFolder || name == "" {
			return
		}
		before, earlier, wasFolder = strings.Cut(earlier, "/")
		stem, last := name[:len(name)-1], name[len(name)-1]
		run, known := a.folders[stem]
		again := wasFolder && len(before) == len(name) && strings.HasPrefix(before, stem) && before > name
		if next := (folderRun{max(run.highest, last), run.ended || again}); next != run && (known || len(a.folders) < maxFolderRuns) {
			a.folders[strings.Clone(stem)] = next
		}
	}
}

// lastFolder returns the highest character at offset, if that is the last of a
// folder's name and the run of such folders is known.
func (a *alphabet) lastFolder(key string, offset int) (highest rune, known bool) {
	if offset+1 >= len(key) || key[offset+1] != '/' {
		return 0, false
	}
	run := a.folders[key[strings.LastIndexByte(key[:offset], '/')+1:offset]]
	return rune(max(run.highest, key[offset])), run.ended && run.highest < utf8.RuneSelf
}

// letters is the ascending characters of some classes.
type letters struct{ ascii, wide []rune }

func (a *alphabet) letters(c classes) letters {
	l := letters{ascii: asciiLetters[c&^wide]}
	if c&wide != 0 {
		l.wide = a.wide
	}
	return l
}

func (l letters) len() int { return len(l.ascii) + len(l.wide) }

func (l letters) at(i int) rune {
	if i < len(l.ascii) {
		return l.ascii[i]
	}
	return l.wide[i-len(l.ascii)]
}

// below counts the letters that sort below r.
func (l letters) below(r rune) int {
	i, _ := slices.BinarySearch(l.ascii, r)
	j, _ := slices.BinarySearch(l.wide, r)
	return i + j
}

// sendable reports whether every store takes r in a query and can repeat it in XML.
func sendable(r rune) bool {
	return utf8.ValidRune(r) && !unicode.IsControl(r) && (r < utf8.RuneError || r > 0xFFFF)
}

// sharedLength is the length of the whole characters that a and b begin with.
func sharedLength(a, b string) int {
	n := 0
	for n < len(a) && n < len(b) && a[n] == b[n] {
		n++
	}
	for n > 0 && n < len(b) && !utf8.RuneStart(b[n]) {
		n--
	}
	return n
}

// runeAt returns the character at a byte offset, and 0 past the end.
func runeAt(s string, offset int) (r rune, end int) {
	if offset >= len(s) {
		return 0, offset
	}
	r, size := utf8.DecodeRuneInString(s[offset:])
	return r, offset + size
}
