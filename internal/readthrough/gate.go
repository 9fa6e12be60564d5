package readthrough

import (
	"context"
	"sync"
)

// A gate orders the moment at which a fill changes a key against the callers'
// writes and deletes of that key. Callers share a key with each other and wait
// only for a fill that is already storing; a fill waits until it is alone.
type gate struct {
	mu   sync.Mutex
	keys map[string]*holders // by target.slot
}

type holders struct {
	count int
	fill  bool
	gone  chan struct{} // closed when the last one leaves
}

// enter waits for the slot, as a fill or as a caller.
func (g *gate) enter(ctx context.Context, slot string, fill bool) error {
	for {
		g.mu.Lock()
		h := g.keys[slot]
		if h == nil {
			h = &holders{fill: fill, gone: make(chan struct{})}
			g.keys[slot] = h
		} else if fill || h.fill {
			g.mu.Unlock()
			select {
			case <-h.gone:
				continue
			case <-ctx.Done():
				return ctx.Err()
			}
		}
		h.count++
		g.mu.Unlock()
		return nil
	}
}

func (g *gate) leave(slot string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	h := g.keys[slot]
	if h.count--; h.count == 0 {
		delete(g.keys, slot)
		close(h.gone)
	}
}

// write holds the targets for a caller. A fill holds one slot and waits for no
// other, so the order of taking them cannot deadlock.
func (g *gate) write(ctx context.Context, targets []target) (release func(), err error) {
	var held []string
	release = func() {
		for _, slot := range held {
			g.leave(slot)
		}
	}
	for _, t := range targets {
		slot := t.slot()
		if err := g.enter(ctx, slot, false); err != nil {
			release()
			return nil, err
		}
		held = append(held, slot)
	}
	return release, nil
}
