package ordered

import (
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
)

func TestAgreesWithAPlainMap(t *testing.T) {
	var m Map[int]
	model, dice := map[string]int{}, rand.New(rand.NewPCG(1, 1))
	for i := 1; i <= 30_000; i++ {
		key := strconv.Itoa(dice.IntN(8 * maxRun))
		if m.Get(key) != model[key] {
			t.Fatalf("Get(%q) = %d, want %d", key, m.Get(key), model[key])
		}
		if growing := i < 10_000; growing && dice.IntN(4) > 0 {
			m.Set(key, i)
			model[key] = i
		} else if found := m.Delete(key); found != (model[key] != 0) {
			t.Fatalf("Delete(%q) = %t", key, found)
		} else {
			delete(model, key)
		}
		if i%500 == 0 {
			var got []string
			for k := range m.From(key) {
				got = append(got, k)
			}
			want := slices.DeleteFunc(slices.Sorted(maps.Keys(model)), func(k string) bool { return k < key })
			if !slices.Equal(got, want) || m.Empty() != (len(model) == 0) {
				t.Fatalf("From(%q) gave %d keys, want %d", key, len(got), len(want))
			}
		}
	}
}
