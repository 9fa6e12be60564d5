package ledger

import "context"

// Enrol records that a listener spools the events of these sources.
func (s *Spool) Enrol(ctx context.Context, sources ...string) error {
	return s.l.update(ctx, func(t *tx) {
		for _, src := range sources {
			t.source(src)
		}
	})
}

// SpooledSources returns the sources that a listener or a follower has named.
func (l *Ledger) SpooledSources(ctx context.Context) (sources []string, err error) {
	err = l.view(ctx, func(t *tx) {
		var src string
		for range t.query(`SELECT src FROM sources ORDER BY src`).each(&src) {
			sources = append(sources, src)
		}
	})
	return sources, err
}

// Unapplied counts the source's keys that are still to be acknowledged, and
// those that are parked. It may be called while another goroutine is in Take.
func (f *Follower) Unapplied(ctx context.Context) (pending, parked int64, err error) {
	err = f.l.view(ctx, func(t *tx) {
		t.query(`SELECT pending, (SELECT count(*) FROM events WHERE source = ?1 AND state = 3) FROM sources WHERE id = ?1`, f.source).into(&pending, &parked)
	})
	return pending, parked, err
}
