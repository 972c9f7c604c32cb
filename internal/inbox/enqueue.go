package inbox

import (
	"context"

	"github.com/onceward/onceward/internal/catalog"
	"github.com/onceward/onceward/internal/event"
	"github.com/onceward/onceward/internal/store"
)

// Enqueue routes stored events to every handler of their source, or only to one, and counts
// the deliveries. They yield to live events. The caller's transaction must hold the events'
// locks, and know that none of these deliveries exists.
func Enqueue(ctx context.Context, q *store.Queries, source *catalog.Source, events []*event.Event, only *catalog.Handler) (int, error) {
	var rows store.EnqueueParams
	for _, e := range events {
		for _, route := range routesOf(source, e, only) {
			rows.Seqs = append(rows.Seqs, e.Seq)
			rows.HandlerIds = append(rows.HandlerIds, route.Handler.ID)
			rows.Sizes = append(rows.Sizes, int32(len(e.Body))) //nolint:gosec // Bodies are bounded far below 2 GiB.
			rows.OrderKeys = append(rows.OrderKeys, route.OrderKey)
			rows.Predecessors = append(rows.Predecessors, route.Predecessor)
			rows.Rechecks = append(rows.Rechecks, route.Undecided)
		}
	}
	if len(rows.Seqs) == 0 {
		return 0, nil
	}
	if only == nil || only.After == nil {
		return len(rows.Seqs), q.Enqueue(ctx, rows)
	}
	// The predecessor may be waiting, running or long done: wait for it, then let go where it is gone.
	if err := q.HoldPredecessors(ctx, rows.Seqs, only.After.ID); err != nil {
		return 0, err
	}
	if err := q.Enqueue(ctx, rows); err != nil {
		return 0, err
	}
	return len(rows.Seqs), q.Unblock(ctx, store.UnblockParams{HandlerID: only.After.ID, Seqs: rows.Seqs})
}

func routesOf(source *catalog.Source, e *event.Event, only *catalog.Handler) []catalog.Route {
	view := e.View()
	if only == nil {
		return source.Routes(e.Type, view)
	}
	if route, matched := only.Route(e.Type, view); matched {
		return []catalog.Route{route}
	}
	return nil
}
