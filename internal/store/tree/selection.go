package tree

import (
	"strings"

	"objpipe/internal/store"
)

// A selection is the keys that one listing asks for.
type selection struct {
	prefix string
	store.Range
}

func (s selection) empty() bool {
	return s.Empty() || s.EndsBefore(s.prefix) || s.above(s.After)
}

// above reports whether key, and so every greater key, lies past the selection.
func (s selection) above(key string) bool {
	return s.EndsBefore(key) || key > s.prefix && !strings.HasPrefix(key, s.prefix)
}

// wants reports whether the entry is a selected file, or a folder that may hold one.
func (s selection) wants(e *Entry) bool {
	if !e.IsDir {
		return s.Contains(e.Key) && strings.HasPrefix(e.Key, s.prefix)
	}
	return !s.EndsBefore(e.Key) &&
		(e.Key > s.After || strings.HasPrefix(s.After, e.Key)) &&
		(strings.HasPrefix(e.Key, s.prefix) || strings.HasPrefix(s.prefix, e.Key))
}

// covers reports whether everything inside dir is selected.
func (s selection) covers(dir string) bool {
	return strings.HasPrefix(dir, s.prefix) && s.After <= dir &&
		(s.Upto == "" || s.Upto > dir && !strings.HasPrefix(s.Upto, dir))
}

// top returns the deepest folder that holds the whole selection.
func (s selection) top() string {
	shared := 0
	for shared < min(len(s.After), len(s.Upto)) && s.After[shared] == s.Upto[shared] {
		shared++
	}
	path := s.prefix
	if shared > len(path) {
		path = s.After[:shared]
	}
	end := 0
	for {
		name, _, found := strings.Cut(path[end:], "/")
		if !found || mayAlias(name) {
			return path[:end]
		}
		end += len(name) + 1
	}
}

// mayAlias reports whether a store might take a folder of this name for another.
// Such a folder is opened only when its parent has listed it.
func mayAlias(name string) bool {
	return name == "" || name == "." || name == ".." || name != printablePrefix(name)
}

// bareName returns an entry's name inside dir, or an error if it has no place there.
func bareName(dir string, e *Entry) (string, error) {
	name, inside := strings.CutPrefix(e.Key, dir)
	slash := false
	if e.IsDir {
		name, slash = strings.CutSuffix(name, "/")
	}
	if !inside || slash != e.IsDir || strings.Contains(name, "/") {
		return "", store.Errorf(store.Disorder, "the listing of folder %q holds %q, which is not its child", dir, e.Key)
	}
	return name, nil
}
