package operate

import (
	"cmp"
	"context"
	"slices"

	"github.com/onceward/onceward/internal/store"
)

// findWaiting walks the handler's deliveries, since it may have left the configuration, and
// keeps the events that the rest of the filter matches.
func (s snapshot) findWaiting(ctx context.Context, x search, w walk) ([]position, error) {
	p := store.FindWaitingParams{Handler: x.handler, Most: batchRows}
	if w.past != nil {
		p.PastSeq = w.past.seq
	}
	for x.handler = 0; ; {
		seqs, err := s.FindWaiting(ctx, p)
		if err != nil || len(seqs) == 0 {
			return nil, err
		}
		among := x
		among.narrow(seqs)
		found, err := s.findEvents(ctx, among, walk{most: batchRows})
		if err != nil || len(found) > 0 {
			slices.SortFunc(found, func(a, b position) int { return cmp.Compare(a.seq, b.seq) })
			return found, err
		}
		p.PastSeq = seqs[len(seqs)-1]
	}
}

func (j *job) countWaiting(_ context.Context, events []position) error {
	j.outcome.Done += int64(len(events))
	return nil
}

func (j *job) discardWaiting(ctx context.Context, events []position) error {
	var running int
	err := j.step(ctx, func(ctx context.Context, q *store.Queries) (int64, error) {
		rows, err := q.LockWork(ctx, seqsOf(events), j.search.handler)
		if err != nil {
			return 0, err
		}
		var work []position
		running = 0
		for _, row := range rows {
			if row.Running {
				running++
			} else if !row.Dead {
				work = append(work, position{seq: row.EventSeq, handler: row.HandlerID})
			}
		}
		if err := q.AbandonWork(ctx, seqsOf(work), handlersOf(work)); err != nil {
			return 0, err
		}
		return j.discard(ctx, q, work, nil)
	})
	if err == nil {
		j.leave(running, whyRunning)
	}
	return err
}
