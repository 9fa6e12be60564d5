package queue

import (
	"time"

	"objpipe/internal/store"
)

const (
	// horizon is how much work a worker holds, at the pace of its child.
	horizon = time.Second
	// minLines lets one batch start while another finishes.
	minLines = store.PageSize + 1
	// firstPatience stands in for a batch's duration until one has finished.
	firstPatience = 30 * time.Second
)

// An appetite decides how many lines a worker holds: enough to keep its child
// busy, and no more, as the rest of the fleet may be idle.
type appetite struct {
	meals    map[int64]*meal
	finished int // lines, ever

	pace     int // lines in a horizon
	paceAt   time.Time
	movedAt  time.Time // when a batch last came or went
	patience time.Duration
}

// A meal is a batch that the child is working on.
type meal struct {
	lines          int
	at             time.Time
	finishedBefore int
	// straggler means that later batches have long overtaken it: a few slow
	// objects hold it open, and it no longer keeps the child busy.
	straggler bool
}

func newAppetite() *appetite { return &appetite{meals: map[int64]*meal{}, patience: firstPatience} }

func (a *appetite) begin(number int64, lines int, now time.Time) {
	if a.room() <= 0 && now.Sub(a.movedAt) > a.patience {
		a.patience *= 2 // perhaps every batch is slow
	}
	a.meals[number] = &meal{lines: lines, at: now, finishedBefore: a.finished}
	a.movedAt = now
}

func (a *appetite) finish(number int64, now time.Time) {
	m := a.meals[number]
	delete(a.meals, number)
	if m.lines == 0 {
		return
	}
	took := max(now.Sub(m.at), time.Millisecond)
	a.finished += m.lines
	a.movedAt, a.patience = now, horizon+2*took
	if pace := int(float64(a.finished-m.finishedBefore) * float64(horizon) / float64(took)); pace > a.pace || now.Sub(a.paceAt) > horizon {
		a.pace, a.paceAt = pace, now
	}
	if a.finished-m.finishedBefore < store.PageSize {
		return // too little went by to show that the child has time to spare
	}
	for _, other := range a.meals {
		other.straggler = other.straggler || m.at.Sub(other.at) > a.patience
	}
}

func (a *appetite) room() int {
	room := max(a.pace, minLines)
	for _, m := range a.meals {
		if !m.straggler {
			room -= m.lines
		}
	}
	return room
}

// want returns how many more batches of about this many lines to take. When
// nothing has moved for long, one more shows whether the child is really busy.
func (a *appetite) want(lines int, now time.Time) int {
	if room := a.room(); room > 0 {
		return (room + lines - 1) / lines
	}
	if now.Sub(a.movedAt) > a.patience {
		return 1
	}
	return 0
}
