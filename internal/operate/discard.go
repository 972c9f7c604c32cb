package operate

import (
	"cmp"
	"context"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/onceward/onceward/internal/event"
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

func (j *job) countWaiting(ctx context.Context, events []position) error {
	handlers := slices.Repeat([]int32{j.search.handler}, len(events))
	followers, err := read(ctx, j.Operator, func(s snapshot) ([]store.CountFollowersRow, error) {
		return s.CountFollowers(ctx, seqsOf(events), handlers)
	})
	j.outcome.Done += int64(len(events))
	j.drop(followers...)
	return err
}

func (j *job) discardWaiting(ctx context.Context, events []position) error {
	var running int
	err := j.discardClaimed(ctx, nil, func(ctx context.Context, q *store.Queries) (work []position, _ error) {
		rows, err := q.LockWork(ctx, seqsOf(events), j.search.handler)
		if err != nil {
			return nil, err
		}
		running = 0
		for _, row := range rows {
			if row.Running {
				running++
			} else if !row.Dead {
				work = append(work, position{seq: row.EventSeq, handler: row.HandlerID})
			}
		}
		return work, q.AbandonWork(ctx, seqsOf(work), handlersOf(work))
	})
	if err == nil {
		j.leave(running, whyRunning)
	}
	return err
}

func (j *job) surveyDiscard(ctx context.Context) error {
	p := j.search.deadParams(walk{oldestFirst: true})
	p.Most = cmp.Or(j.Limit, math.MaxInt64)
	followers, err := read(ctx, j.Operator, func(s snapshot) ([]store.CountFollowersOfDeadRow, error) {
		return s.CountFollowersOfDead(ctx, store.CountFollowersOfDeadParams(p))
	})
	if err != nil {
		return err
	}
	for _, row := range followers {
		j.drop(store.CountFollowersRow(row))
	}
	if err = j.surveyDead(ctx); j.meets(event.Unknown) {
		j.warn("For an unknown call that did reach its target, resolve the dead letter instead.")
	}
	return err
}

func (j *job) discardDead(ctx context.Context, letters []position) error {
	ofHandlers, held := splitHeld(letters)
	return j.discardClaimed(ctx, held, func(ctx context.Context, q *store.Queries) ([]position, error) {
		return claimDead(ctx, q, ofHandlers)
	})
}

// discardClaimed discards the held events and the work that claim locks, and counts what goes with that work.
func (j *job) discardClaimed(ctx context.Context, held []int64,
	claim func(context.Context, *store.Queries) ([]position, error),
) error {
	var followers []store.CountFollowersRow
	err := j.step(ctx, func(ctx context.Context, q *store.Queries) (int64, error) {
		work, err := claim(ctx, q)
		if err != nil {
			return 0, err
		}
		if followers, err = q.CountFollowers(ctx, seqsOf(work), handlersOf(work)); err != nil {
			return 0, err
		}
		return j.discard(ctx, q, work, held)
	})
	if err == nil {
		j.drop(followers...)
	}
	return err
}

func (j *job) discard(ctx context.Context, q *store.Queries, ofHandlers []position, held []int64) (int64, error) {
	closed, err := q.CloseHeld(ctx, store.CloseHeldParams{Seqs: held, Kind: "discarded", Actor: j.record.actor})
	if err != nil {
		return 0, err
	}
	dropped, err := q.DiscardDead(ctx, store.DiscardDeadParams{
		Seqs: seqsOf(ofHandlers), HandlerIds: handlersOf(ofHandlers), Actor: j.record.actor,
	})
	return closed + int64(dropped), err
}

// drop counts work that is discarded because it runs after discarded work.
func (j *job) drop(followers ...store.CountFollowersRow) {
	for _, row := range followers {
		if j.outcome.Followers == nil {
			j.outcome.Followers = Followers{}
		}
		j.outcome.Followers[j.names.handlerName(row.HandlerID)] += row.Count
	}
}

// Followers counts, for each handler, the work that goes with a discard because it runs after the discarded work.
type Followers map[string]int64

// String gives text such as "ledger for 2 events, receipt for 1 event".
func (f Followers) String() string {
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(f)) {
		parts = append(parts, name+" for "+Plural(f[name], "event"))
	}
	return strings.Join(parts, ", ")
}
