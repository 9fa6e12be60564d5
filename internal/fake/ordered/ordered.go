// Package ordered owns the sorted map in which the fakes keep their keys.
package ordered

import (
	"iter"
	"slices"
	"sort"
)

const maxRun = 256

// A Map keeps values in byte order of their keys, as a list of short sorted
// runs. The zero value is empty. Callers do the locking.
type Map[V any] struct{ runs [][]entry[V] }

type entry[V any] struct {
	key   string
	value V
}

// seek locates the first entry at or after key.
func (m *Map[V]) seek(key string) (run, i int, found bool) {
	run = sort.Search(len(m.runs), func(r int) bool { return m.runs[r][len(m.runs[r])-1].key >= key })
	if run == len(m.runs) {
		return run, 0, false
	}
	entries := m.runs[run]
	i = sort.Search(len(entries), func(i int) bool { return entries[i].key >= key })
	return run, i, entries[i].key == key
}

// Empty reports whether the map has no keys.
func (m *Map[V]) Empty() bool { return len(m.runs) == 0 }

// Get returns the key's value, or the zero value if it is absent.
func (m *Map[V]) Get(key string) (value V) {
	if run, i, found := m.seek(key); found {
		return m.runs[run][i].value
	}
	return value
}

// Set adds or replaces the key.
func (m *Map[V]) Set(key string, value V) {
	run, i, found := m.seek(key)
	switch {
	case found:
		m.runs[run][i].value = value
		return
	case m.Empty():
		m.runs = [][]entry[V]{{{key, value}}}
		return
	case run == len(m.runs):
		run, i = run-1, len(m.runs[run-1])
	}
	entries := slices.Insert(m.runs[run], i, entry[V]{key, value})
	m.runs[run] = entries
	if half := len(entries) / 2; len(entries) > maxRun {
		m.runs = slices.Insert(m.runs, run+1, slices.Clone(entries[half:]))
		m.runs[run] = slices.Clone(entries[:half])
	}
}

// Delete removes the key, and reports whether it was there.
func (m *Map[V]) Delete(key string) bool {
	run, i, found := m.seek(key)
	if !found {
		return false
	}
	if m.runs[run] = slices.Delete(m.runs[run], i, i+1); len(m.runs[run]) == 0 {
		m.runs = slices.Delete(m.runs, run, run+1)
	}
	return true
}

// From iterates over the entries at or after key.
func (m *Map[V]) From(key string) iter.Seq2[string, V] {
	return func(yield func(string, V) bool) {
		run, i, _ := m.seek(key)
		for ; run < len(m.runs); run, i = run+1, 0 {
			for _, e := range m.runs[run][i:] {
				if !yield(e.key, e.value) {
					return
				}
			}
		}
	}
}
