package dispatch

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
	"go.uber.org/zap"

	"github.com/onceward/onceward/internal/handler"
	"github.com/onceward/onceward/internal/store"
	"github.com/onceward/onceward/internal/telemetry"
)

const batchTimeout = 5 * time.Second

var (
	// A batch gives up early, and its events go on in smaller ones. Its wait for a lock is
	// below deadlock_timeout, so it yields before Postgres would fail the application instead.
	batchLimits = store.Limits{Lock: 100 * time.Millisecond, Statement: time.Second}
	// ownLockLimits are for our own locks, which are held only until a commit.
	ownLockLimits = store.Limits{Lock: batchTimeout / 2, Statement: batchTimeout}
)

// batch is an open transaction in which some deliveries are already recorded as done.
type batch struct {
	*runner

	session    *store.Session
	deliveries []*delivery
	bytes      int
	takesTurn  bool
	// reached counts the deliveries whose statements have all succeeded.
	reached int

	took      time.Duration
	committed bool
	contended bool
	parts     []store.ClaimParams
}

// beginBatch waits for a connection until ctx ends. It returns nil when nothing is due.
func (r *runner) beginBatch(ctx context.Context, ask store.ClaimParams) (*batch, error) {
	session, err := r.DB.HandlerSession(ctx, r.handler.Name, store.Limits{Statement: queryTimeout})
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(r.attempts, queryTimeout)
	defer cancel()
	deliveries, err := r.claim(ctx, session.Queries, ask)
	if len(deliveries) == 0 {
		session.Release()
		return nil, err
	}
	return &batch{runner: r, session: session, deliveries: deliveries, bytes: sizeOf(deliveries)}, nil
}

// run commits the batch, or splits it. An event spends an attempt only when it fails alone.
func (b *batch) run() {
	ctx, cancel := context.WithTimeout(b.attempts, queryTimeout)
	err := b.load(ctx, b.session.Queries, b.deliveries)
	cancel()
	if err != nil {
		b.session.Release()
		b.log.Warn("cannot load events; trying again", zap.Error(err))
		return
	}
	spans := make([]telemetry.Span, len(b.deliveries))
	for i, d := range b.deliveries {
		_, spans[i] = b.Telemetry.StartAttempt(b.attempts, d.event, b.handler.Name, int(d.Attempts)+1)
	}
	started := time.Now()
	verdict := b.commit()
	b.took = time.Since(started)
	b.session.Release()

	if len(b.deliveries) > 1 && !b.committed {
		b.split()
		verdict = postponed("its batch failed and was split", 0)
	}
	for i, d := range b.deliveries {
		res := result{delivery: d, Verdict: verdict, latency: b.took}
		if b.committed {
			b.announce(&res)
		} else if len(b.deliveries) == 1 {
			res = b.settleAlone(res)
		}
		spans[i].End(string(res.Outcome), res.failure())
	}
	if b.committed && b.bytes >= maxBatchBytes {
		// The claim locked more rows than it took, and later claims have passed over them.
		b.queue.wake(b.deliveries[0].class, b.deliveries[0].DueAt)
	}
}

func (b *batch) commit() handler.Verdict {
	for i, d := range b.deliveries {
		if verdict, decided := b.recheck(d); decided {
			b.reached = i
			return verdict
		}
	}
	limits, timeout := store.Limits{Statement: b.timeout()}, b.timeout()+time.Second
	if len(b.deliveries) > 1 {
		limits, timeout = batchLimits, batchTimeout
		limits.Statement = min(limits.Statement, b.timeout())
	}
	ctx, cancel := context.WithTimeout(b.attempts, timeout)
	defer cancel()
	err := b.send(ctx, limits)
	if b.committed = err == nil; b.committed {
		return handler.Verdict{Outcome: handler.Done}
	}
	b.contended = store.IsContention(err)
	if verdict, ok := b.blameless(ctx, b.session, err); ok {
		return verdict
	}
	if errors.Is(err, context.DeadlineExceeded) {
		return handler.Verdict{Outcome: handler.Retry, Detail: "the statements did not finish within the timeout"}
	}
	return handler.Verdict{Outcome: handler.Retry, Detail: handler.DescribeSQLError(err)}
}

// send runs every statement and the commit, in one round trip unless they change the session.
// Errors of queued statements are the commit's.
func (b *batch) send(ctx context.Context, limits store.Limits) error {
	if b.takesTurn && len(b.deliveries) > 1 {
		b.session.Limit(ownLockLimits)
		store.Queue(b.session.Pipeline, (*store.Queries).TakeTurn, b.handler.ID)
	}
	b.session.Limit(limits)
	if !b.changesSession {
		b.queueStatements()
	} else if err := b.runUnprepared(ctx); err != nil {
		return err
	}
	if slices.ContainsFunc(b.deliveries, func(d *delivery) bool { return d.OrderKey != "" }) {
		b.session.Limit(ownLockLimits)
	}
	b.unblock(b.session.Pipeline, b.deliveries...)
	err := b.session.Commit(ctx)
	if b.changesSession && b.DB.Borrowed && err == nil {
		// The reset also undid whatever the pool's owner sets on each new connection.
		_ = b.session.Conn().Close(ctx)
	}
	return err
}

func (b *batch) queueStatements() {
	var last *pgx.QueuedQuery
	queue := func(sql string, args []any) error {
		last = b.session.QueueSQL(sql, args...)
		return nil
	}
	advance := func(results pgx.BatchResults) error {
		_, err := results.Exec()
		if err == nil {
			b.reached++
		}
		return err
	}
	for _, d := range b.deliveries {
		_ = b.sql.Each(d.event, queue)
		last.Fn = advance
	}
}

// runUnprepared runs one event's statements in turn, since each may change what the next means.
func (b *batch) runUnprepared(ctx context.Context) error {
	if err := b.session.Flush(ctx); err != nil {
		return err
	}
	err := b.sql.Each(b.deliveries[0].event, func(sql string, args []any) error {
		_, err := b.session.Conn().Exec(ctx, sql, append([]any{pgx.QueryExecModeExec}, args...)...)
		return err
	})
	b.session.ResumeRole(ctx)
	b.session.QueueResetSession()
	b.session.Limit(store.Limits{})
	return err
}

// split halves a failed batch, and sets apart the event at which it stopped, if one is to blame.
func (b *batch) split() {
	seqs := make([]int64, len(b.deliveries))
	for i, d := range b.deliveries {
		seqs[i] = d.Seq
	}
	var parts [][]int64
	if b.reached < len(seqs) && !b.contended {
		parts = [][]int64{seqs[:b.reached], seqs[b.reached : b.reached+1]}
		seqs = seqs[b.reached+1:]
	}
	for _, part := range append(parts, seqs[:len(seqs)/2], seqs[len(seqs)/2:]) {
		if len(part) > 0 {
			b.parts = append(b.parts, store.ClaimParams{OnlySeqs: part, Background: b.deliveries[0].class == background})
		}
	}
}

// settleAlone records the failure of a lone event. If that fails too, the event is still due.
func (b *batch) settleAlone(res result) result {
	b.decide(&res)
	ctx, cancel := context.WithTimeout(context.WithoutCancel(b.attempts), lastSettling)
	defer cancel()
	// Since the rollback another batch may have tried the event, and only one attempt counts.
	applied, err := b.DB.Pipeline(store.Limits{Lock: time.Second}).Settle(ctx, b.settlement(&res))
	if err != nil {
		b.log.Warn("cannot record an attempt; it will be made again", zap.String("event_id", res.event.ID), zap.Error(err))
	} else if applied > 0 {
		b.announce(&res)
	}
	return res
}
