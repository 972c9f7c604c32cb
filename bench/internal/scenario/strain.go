package scenario

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/onceward/onceward/bench/internal/report"
	"github.com/onceward/onceward/internal/testbed/launch"
)

const (
	rateBefore   report.Figure = "events/s before"
	rateFilling  report.Figure = "events/s admitted while paused"
	rateDraining report.Figure = "events/s drained"
	rateAfter    report.Figure = "events/s after"
	shareWorst   report.Figure = "slowest part ÷ before"
	shareAfter   report.Figure = "after ÷ before"
	recovery     report.Figure = "seconds of load before recovery"

	// recovered is the share of its first rate at which a contestant counts as well again.
	recovered = 0.8
)

func rateOf(readings report.Readings, err error) (float64, error) {
	rate, _ := readings.Get(report.Rate)
	return rate, err
}

// probe measures the rate now, and sizes the next probe by it.
func (s *stage) probe(ctx context.Context, part string) (rate float64, err error) {
	s.contestant.pace, err = rateOf(s.deliver(ctx, part, s.batch(s.size(2))))
	return s.contestant.pace, err
}

// swing has Postgres plan for an empty queue, then fills that queue behind a paused handler and lets it drain.
func (s *stage) swing(ctx context.Context) (r report.Readings, err error) {
	if err := s.warmUp(ctx); err != nil {
		return nil, err
	}
	before, err := s.probe(ctx, "before")
	if err != nil {
		return nil, err
	}
	if _, err := s.db.Exec(ctx, "vacuum analyze"); err != nil {
		return nil, err
	}
	if err := s.operate(ctx, "pause", "ledger"); err != nil {
		return nil, err
	}
	// Replicas learn of a pause within their polling interval.
	if err := launch.Sleep(ctx, 2*time.Second); err != nil {
		return nil, err
	}
	backlog := s.batch(s.scaled(200_000))
	filling, err := rateOf(s.measureDeliveries(ctx, work{part: "filling", count: len(backlog.Fresh)}, backlog.Deliveries))
	if err != nil {
		return nil, err
	}
	draining, err := rateOf(s.measure(ctx, work{
		part: "draining", count: len(backlog.Fresh), due: backlog.Fresh, run: s.timedCommand("resume", "ledger"),
	}))
	if err != nil {
		return nil, err
	}
	after, err := s.probe(ctx, "after")
	r.Add(rateBefore, before)
	r.Add(rateFilling, filling)
	r.Add(rateDraining, draining)
	r.Add(rateAfter, after)
	r.Add(shareWorst, min(filling, draining)/before)
	r.Add(shareAfter, after/before)
	r.Add(report.Events, float64(len(backlog.Fresh)))
	return r, err
}

func (s *stage) timedCommand(args ...string) func(context.Context) (span, error) {
	return func(ctx context.Context) (span, error) {
		began := time.Now()
		return span{began: began}, s.operate(ctx, args...)
	}
}

// snapshot keeps up full load while another session's snapshot stops vacuum from removing anything.
func (s *stage) snapshot(ctx context.Context) (r report.Readings, err error) {
	if err := s.warmUp(ctx); err != nil {
		return nil, err
	}
	before, err := s.probe(ctx, "before")
	if err != nil {
		return nil, err
	}
	held, err := s.loadUnderSnapshot(ctx)
	if err != nil {
		return nil, err
	}
	// Autovacuum looks at a database once a minute.
	const recoveryLimit = 90 * time.Second
	var after float64
	var waited time.Duration
	for released := time.Now(); ; {
		waited = time.Since(released)
		if after, err = s.probe(ctx, "after"); err != nil {
			return nil, err
		}
		if after >= recovered*before || waited > s.scaledTime(recoveryLimit) {
			break
		}
	}
	r.Add(rateBefore, before)
	for i, rate := range held {
		r.Add(report.Figure(fmt.Sprintf("events/s held, part %d of %d", i+1, len(held))), rate)
	}
	r.Add(rateAfter, after)
	r.Add(shareWorst, slices.Min(held)/before)
	r.Add(shareAfter, after/before)
	if after >= recovered*before {
		r.Add(recovery, waited.Round(time.Second).Seconds())
	}
	return r, nil
}

// loadUnderSnapshot gives the median rate in each fifth of the time.
func (s *stage) loadUnderSnapshot(ctx context.Context) ([]float64, error) {
	const parts = 5
	tx, err := s.db.BeginTx(ctx, pgx.TxOptions{IsoLevel: pgx.RepeatableRead})
	if err != nil {
		return nil, err
	}
	defer func() { _ = tx.Rollback(context.WithoutCancel(ctx)) }()
	if _, err := tx.Exec(ctx, "select from onceward.sources"); err != nil {
		return nil, err
	}
	var medians []float64
	for ends := time.Now(); len(medians) < parts; {
		ends = ends.Add(s.scaledTime(s.Snapshot) / parts)
		var rates []float64
		for len(rates) == 0 || time.Now().Before(ends) {
			rate, err := s.probe(ctx, fmt.Sprint("held", len(medians)+1))
			if err != nil {
				return nil, err
			}
			rates = append(rates, rate)
		}
		medians = append(medians, report.Median(rates))
		_, _ = fmt.Fprintf(s.Progress, "  snapshot held, part %d of %d: events/s %.0f\n", len(medians), parts, rates)
	}
	// The commit fails if the snapshot was lost on the way.
	return medians, tx.Commit(ctx)
}
