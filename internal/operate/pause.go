package operate

import (
	"context"
	"slices"
	"time"

	"github.com/onceward/onceward/internal/store"
)

const wakeBatch = 1000

// Switched is the result of a pause or a resume.
type Switched struct {
	Handler string `json:"handler"`
	Paused  bool   `json:"paused"`
	// Changed is false if the handler was in that state already.
	Changed bool `json:"changed"`
	// Woken counts the deliveries whose backoff a resume ended.
	Woken int64 `json:"woken"`
}

// Pause stops every replica from starting the handler's work. Its events are still admitted, and wait.
func (o *Operator) Pause(ctx context.Context, handler, actor string) (Switched, error) {
	s, id, err := o.lookUpHandler(ctx, handler)
	if err != nil {
		return Switched{}, err
	}
	return o.setPaused(ctx, id, true, newRecord(actor, "pause", s.handlerName(id)))
}

// Resume undoes Pause, and makes the handler's work in backoff due now, whether it was paused or not.
func (o *Operator) Resume(ctx context.Context, handler, actor string) (Switched, error) {
	s, id, err := o.lookUpHandler(ctx, handler)
	if err != nil {
		return Switched{}, err
	}
	result, err := o.setPaused(ctx, id, false, newRecord(actor, "resume", s.handlerName(id)))
	if err != nil {
		return result, err
	}
	waking := newRecord(actor, "wake", result.Handler)
	for _, background := range []bool{false, true} {
		p := store.WakeBackoffParams{Handler: id, Background: background, DueFrom: s.now, Began: s.now, Most: wakeBatch}
		for {
			var wereDue []time.Time
			woken, err := o.commit(ctx, waking, func(ctx context.Context, q *store.Queries) (_ int64, err error) {
				wereDue, err = q.WakeBackoff(ctx, p)
				return int64(len(wereDue)), err
			})
			if result.Woken += woken; err != nil {
				return result, err
			}
			if woken < wakeBatch {
				break
			}
			p.DueFrom = slices.MaxFunc(wereDue, time.Time.Compare)
		}
	}
	return result, nil
}

func (o *Operator) lookUpHandler(ctx context.Context, name string) (snapshot, int32, error) {
	if name == "" {
		return snapshot{}, 0, invalidf("name a handler: onceward status lists them")
	}
	s, err := o.look(ctx)
	if err != nil {
		return s, 0, err
	}
	id, err := s.handlerID(name)
	return s, id, err
}

func (o *Operator) setPaused(ctx context.Context, id int32, paused bool, r *record) (Switched, error) {
	changed, err := o.commit(ctx, r, func(ctx context.Context, q *store.Queries) (int64, error) {
		return q.SetHandlerPaused(ctx, paused, id)
	})
	return Switched{Handler: r.target, Paused: paused, Changed: changed > 0}, err
}
