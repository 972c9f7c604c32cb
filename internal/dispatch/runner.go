package dispatch

import (
	"context"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
	"go.uber.org/zap"

	"github.com/onceward/onceward/internal/catalog"
	"github.com/onceward/onceward/internal/event"
	"github.com/onceward/onceward/internal/handler"
	"github.com/onceward/onceward/internal/store"
)

// maxClaimedBytes bounds the bodies that one handler holds, apart from one large event.
const maxClaimedBytes = 16 << 20

// mode is how a handler's attempts are made and recorded.
type mode int

const (
	// batched attempts run sql statements in the transaction that claims their deliveries.
	batched mode = iota
	// ownTransaction attempts take a lease, and then run a Go function in a transaction that ends it.
	ownTransaction
	// outsideCall attempts take a lease, and then do something that no rollback undoes.
	outsideCall
)

// runner is one handler on this replica. Its mode says which of sql, inTx and caller is set.
type runner struct {
	*Dispatcher
	// handlerState is set once the handler has its ID.
	*handlerState

	handler   *catalog.Handler
	mode      mode
	log       *zap.Logger
	followers []*runner
	slots     int
	// attempts ends when running attempts must stop.
	attempts context.Context //nolint:containedctx // It spans every goroutine of the runner.
	// idleUntil is when the next claim may be made, after a failure or under a rate.
	idleUntil time.Time

	sql            *handler.SQL
	checked        bool
	changesSession bool
	inTx           func(ctx context.Context, tx pgx.Tx, attempt handler.Attempt) error
	caller         handler.Caller
}

// delivery is a claimed row with its event.
type delivery struct {
	store.ClaimRow

	class class
	token int64
	event *event.Event
}

func (r *runner) run(ctx context.Context) {
	if !*r.handler.Config.Breaker {
		r.breaker.close() // It may have been open before a reload turned it off.
	}
	if r.mode == batched {
		r.awaitCheck(ctx)
		newBatchLoop(r).run(ctx)
		return
	}
	newLeaseLoop(r).run(ctx)
	if caller, ok := r.caller.(interface{ CloseIdleConnections() }); ok {
		caller.CloseIdleConnections()
	}
}

func (r *runner) timeout() time.Duration { return time.Duration(r.handler.Config.Timeout) }

// claim takes the deliveries that ask names, or else due ones from where the queue points.
func (r *runner) claim(ctx context.Context, q *store.Queries, ask store.ClaimParams) ([]*delivery, error) {
	c := classOf(ask.Background)
	scanning := len(ask.OnlySeqs) == 0
	if scanning {
		c, ask.FromAt = r.queue.take()
	}
	ask.HandlerID, ask.Background = r.handler.ID, c == background
	rows, err := q.Claim(ctx, ask)
	if err != nil {
		if scanning {
			r.queue.wake(c, ask.FromAt)
		}
		return nil, err
	}
	deliveries := make([]*delivery, len(rows))
	var last time.Time
	for i, row := range rows {
		deliveries[i] = &delivery{ClaimRow: row, class: c, token: ask.Token}
		if row.DueAt.After(last) {
			last = row.DueAt
		}
	}
	if scanning && len(rows) > 0 && (len(rows) == int(ask.Want) || sizeOf(deliveries) >= int(ask.MaxBytes)) {
		r.queue.wake(c, last)
	}
	return deliveries, nil
}

func sizeOf(deliveries []*delivery) (bytes int) {
	for _, d := range deliveries {
		bytes += int(d.Size)
	}
	return bytes
}

// load gives each delivery its event.
func (r *runner) load(ctx context.Context, q *store.Queries, deliveries []*delivery) error {
	missing := r.Shared.recent.fill(deliveries)
	if len(missing) == 0 {
		return nil
	}
	events, err := q.Events(ctx, missing)
	if err != nil {
		return err
	}
	bySeq := make(map[int64]*event.Event, len(events))
	for _, e := range events {
		bySeq[e.Seq] = e
	}
	for _, d := range deliveries {
		if d.event == nil {
			if d.event = bySeq[d.Seq]; d.event == nil {
				return fmt.Errorf("event %d has waiting work but was deleted", d.Seq)
			}
		}
	}
	return nil
}

// allowance is how many of want attempts the handler's rate lets start now, on all replicas.
func (r *runner) allowance(want int) int {
	rate := float64(r.handler.Config.Rate)
	if rate == 0 {
		return want
	}
	ctx, cancel := context.WithTimeout(r.attempts, queryTimeout)
	defer cancel()
	granted, err := r.DB.Pipeline(store.Limits{Lock: time.Second}).TakeRate(ctx, store.TakeRateParams{
		HandlerID: r.handler.ID, IntervalSeconds: 1 / rate, Want: int32(want), //nolint:gosec // At most a batch.
	})
	if err != nil {
		r.backOff(err)
		return 0
	}
	if int(granted.Tokens) < want {
		r.idleUntil = time.Now().Add(min(max(time.Duration(granted.WaitSeconds*float64(time.Second)), 10*time.Millisecond), pollInterval))
	}
	return int(granted.Tokens)
}

// backOff pauses claims after one of the dispatcher's own statements failed.
func (r *runner) backOff(err error) {
	pause := 20 * time.Millisecond
	if !store.IsContention(err) {
		pause = time.Second
		r.log.Warn("cannot reach the queue; trying again", zap.Error(err))
	}
	r.idleUntil = time.Now().Add(pause)
}

// recheck tries "when" again for a delivery whose condition failed at admission.
// It gives a verdict unless the handler should run.
func (r *runner) recheck(d *delivery) (handler.Verdict, bool) {
	if !d.Recheck {
		return handler.Verdict{}, false
	}
	wanted, err := r.handler.Wants(d.event.View())
	if err != nil {
		return handler.Verdict{Outcome: handler.Failed, Detail: err.Error()}, true
	}
	return handler.Verdict{Outcome: handler.Skipped}, !wanted
}

func (r *runner) attempt(d *delivery) handler.Attempt {
	return handler.Attempt{
		Event: d.event, Number: int(d.Attempts) + 1, Replays: int(d.Replays),
		IdempotencyKey: event.NewKey(string(d.event.Key[:]), r.handler.Scope).String(),
		Doubt:          time.Duration(d.DoubtMs) * time.Millisecond,
	}
}

// unblock queues the release of whatever waits for deliveries that this transaction ends.
func (r *runner) unblock(p store.Pipeline, deliveries ...*delivery) {
	ended := store.UnblockParams{HandlerID: r.handler.ID, Seqs: make([]int64, len(deliveries))}
	for i, d := range deliveries {
		ended.Seqs[i] = d.Seq
		if d.OrderKey != "" {
			ended.OrderKeys = append(ended.OrderKeys, d.OrderKey)
		}
	}
	store.Queue(p, (*store.Queries).Unblock, ended)
}

// wakeSuccessors points the queues at the work that an ended delivery may have released.
func (r *runner) wakeSuccessors(d *delivery) {
	if d.OrderKey != "" {
		r.queue.wake(d.class, d.ClaimedAt)
	}
	for _, follower := range r.followers {
		follower.queue.wake(d.class, d.ClaimedAt)
	}
}
