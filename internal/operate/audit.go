package operate

import (
	"context"
	"math"
	"time"

	"github.com/onceward/onceward/internal/event"
	"github.com/onceward/onceward/internal/store"
)

const maxActorBytes = 256

// AuditEntry is one action of an operator.
type AuditEntry struct {
	ID     int64     `json:"id"`
	At     time.Time `json:"at"`
	Actor  string    `json:"actor"`
	Action string    `json:"action"`
	// Target is the filter, or the name of what was acted on.
	Target string `json:"target"`
	Count  int64  `json:"count"`
}

// Audit lists who did what, the latest first.
func (o *Operator) Audit(ctx context.Context, paging Paging) (page Page[AuditEntry], err error) {
	w, err := paging.walk()
	if err != nil {
		return page, err
	}
	before := int64(math.MaxInt64)
	if w.past != nil {
		before = w.past.seq
	}
	rows, err := o.DB.ReadAudit(ctx, before, int32(w.most)) //nolint:gosec // At most a page.
	rows, page.Next = cut(rows, w, func(row store.OncewardAudit) string { return position{at: row.At, seq: row.ID}.cursor() })
	page.Items = make([]AuditEntry, len(rows))
	for i, row := range rows {
		page.Items[i] = AuditEntry(row)
	}
	return page, err
}

// record is one action's entry in the audit trail. It grows in the transaction of each batch,
// so it is true wherever the action stops.
type record struct {
	actor, action, target string

	id int64
}

func newRecord(actor, action, target string) *record {
	if actor == "" {
		actor = "unknown"
	}
	return &record{actor: event.Printable(actor, maxActorBytes), action: action, target: target}
}

// commit writes one batch, whose changes fn counts. A batch that changes nothing is not recorded.
func (o *Operator) commit(ctx context.Context, r *record, fn func(context.Context, *store.Queries) (int64, error)) (int64, error) {
	var changed, id int64
	err := o.write(ctx, func(ctx context.Context, q *store.Queries) (err error) {
		id = r.id
		if changed, err = fn(ctx, q); err != nil || changed == 0 {
			return err
		}
		if id != 0 {
			return q.ExtendAction(ctx, changed, id)
		}
		id, err = q.RecordAction(ctx, store.RecordActionParams{Actor: r.actor, Action: r.action, Target: r.target, Count: changed})
		return err
	})
	if err != nil {
		return 0, err
	}
	r.id = id
	return changed, nil
}
