package s3

import (
	"cmp"
	"context"
	"crypto/rand"
	"net/http"
	"strings"
	"unicode/utf8"

	"objpipe/internal/store"
)

// A flaw is a set of shapes of key that some store mistakes.
type flaw uint32

const (
	leadingSlash flaw = 1 << iota
	doubleSlash
	dotSegment
	lineFeed
	nulByte
	backslash
	// Objects with these can be reached, but listings hide them.
	unlistableFolder
	reservedFolder
	// No store is sent these.
	tooLong
	notUTF8
	noName
)

var flawTexts = map[flaw]string{
	leadingSlash:     `starts with "/"`,
	doubleSlash:      `has "//" in it`,
	dotSegment:       `has a "." or ".." segment`,
	lineFeed:         "has a line feed in it",
	nulByte:          "has a NUL byte in it",
	unlistableFolder: "has a control character in a folder's name",
	backslash:        "has a backslash in it",
	reservedFolder:   `lies in a folder named ".uploads" or "*.versions"`,
	tooLong:          "is so long",
	notUTF8:          "is not valid UTF-8",
	noName:           "is empty",
}

func (s *Store) maxKey() int { return cmp.Or(s.dialect.maxKey, 1024) }

func (s *Store) flawsOf(key string) flaw {
	var found flaw
	mark := func(f flaw, has bool) {
		if has {
			found |= f
		}
	}
	mark(noName, key == "")
	mark(tooLong, len(key) > s.maxKey())
	mark(notUTF8, !utf8.ValidString(key))
	mark(leadingSlash, strings.HasPrefix(key, "/"))
	mark(doubleSlash, strings.Contains(key, "//"))
	mark(lineFeed, strings.Contains(key, "\n"))
	mark(nulByte, strings.Contains(key, "\x00"))
	mark(backslash, strings.Contains(key, `\`))
	folder := key[:strings.LastIndexByte(key, '/')+1]
	mark(unlistableFolder, strings.ContainsFunc(folder, forbiddenInXML))
	mark(reservedFolder, strings.HasPrefix(folder, ".uploads/") || strings.Contains(folder, "/.uploads/") || strings.Contains(folder, ".versions/"))
	for segment := range strings.SplitSeq(key, "/") {
		mark(dotSegment, segment == "." || segment == "..")
	}
	return found
}

func forbiddenInXML(r rune) bool {
	return r < ' ' && r != '\t' && r != '\n' && r != '\r' || r == 0xFFFE || r == 0xFFFF
}

// fatal returns those of the flaws that the store is known to mistake.
func (s *Store) fatal(f flaw) flaw {
	return f & (flaw(s.mistakenFlaws.Load()) | tooLong | notUTF8 | noName)
}

func (s *Store) refuseFlaws(f flaw) error {
	if f = s.fatal(f); f == 0 {
		return nil
	}
	if f&tooLong != 0 {
		return store.Errorf(store.Unsupported, "the store takes no key of over %d bytes; %s", s.maxKey(), wayOutOfKey)
	}
	return store.Errorf(store.Unsupported, "the store would refuse or mistake a key that %s; %s", flawTexts[f&-f], wayOutOfKey)
}

// admit returns an Unsupported error for a key that must not be sent, because
// the request would reach something else.
func (s *Store) admit(ctx context.Context, key string) error {
	flaws := s.flawsOf(key)
	if err := s.refuseFlaws(flaws); err != nil || !s.dialect.untried || flaws&pathFlaws == 0 {
		return err
	}
	if err := s.probe(ctx, flaws); err != nil {
		return err
	}
	if err := s.refuseFlaws(flaws); err != nil {
		return err
	}
	return s.checkAlias(ctx, key)
}

// probe tries each shape of path once, without writing: it asks for a key that
// does not exist, but names the bucket itself if the store cleans paths.
func (s *Store) probe(ctx context.Context, flaws flaw) error {
	for shapes, key := range map[flaw]string{leadingSlash | doubleSlash: "////////", dotSegment: rand.Text() + "/.."} {
		if flaws&shapes&^flaw(s.probedFlaws.Load()) == 0 {
			continue
		}
		_, err := s.ask(ctx, http.MethodHead, key, "")
		switch status := faultOf(err).status; {
		case err == nil || status/100 == 3:
			s.mistakenFlaws.Or(uint32(shapes))
		case status/100 != 4 || store.ClassOf(err) == store.Throttled:
			return err
		}
		s.probedFlaws.Or(uint32(shapes))
	}
	return nil
}

// checkAlias refuses a key that the store answers for but does not list.
func (s *Store) checkAlias(ctx context.Context, key string) error {
	if !s.dialect.untried || s.flawsOf(key)&pathFlaws == 0 {
		return nil
	}
	if _, err := s.ask(ctx, http.MethodHead, key, ""); faultOf(err).status == http.StatusNotFound {
		return nil
	} else if err != nil {
		return err
	}
	if found, err := s.listed(ctx, key); found || err != nil {
		return err
	}
	return store.Errorf(store.Unsupported, "the store takes this key for another spelling of its path; %s", wayOutOfKey)
}

// listed reports whether a listing shows exactly this key.
func (s *Store) listed(ctx context.Context, key string) (bool, error) {
	prefix := s.sendablePrefix(key)
	for objects, err := range s.List(ctx, prefix, store.Range{After: key[:len(key)-1], Upto: key}) {
		if store.ClassOf(err) == store.Disorder && s.flawsOf(prefix)&pathFlaws != 0 {
			return false, nil // it cleaned the prefix too
		}
		if err != nil {
			return false, err
		}
		if len(objects) > 0 && objects[len(objects)-1].Key == key {
			return true, nil
		}
	}
	return false, nil
}

// locate is admit for reading: a key that cannot be sent is NotFound. But one
// that got into the store by another way is not gone, and keeps its refusal.
func (s *Store) locate(ctx context.Context, key string) error {
	refusal := s.admit(ctx, key)
	if store.ClassOf(refusal) != store.Unsupported {
		return refusal
	}
	f := s.fatal(s.flawsOf(key))
	if f != 0 && f&^(unlistableFolder|reservedFolder) == 0 {
		return nil
	}
	if s.dialect.holdsMore && f != 0 && f&(pathFlaws|noName) == 0 {
		if found, err := s.listed(ctx, key); err != nil {
			return err
		} else if found {
			return refusal
		}
	}
	return store.Errorf(store.NotFound, "no such key: %w", refusal)
}
