package dispatch

import (
	"context"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/onceward/onceward/internal/handler"
	"github.com/onceward/onceward/internal/store"
)

const (
	// leaseGrace is how long a lease outlasts its call's deadline.
	leaseGrace = 5 * time.Second
	// txLease need only last until a Go handler's transaction has locked its row.
	txLease = 5 * time.Second
	// slotGatherTime is the longest that free slots wait for more to become free.
	slotGatherTime = 2 * time.Millisecond
	// lastSettling is how long results may take to be recorded after a drain has run out.
	lastSettling = 2 * time.Second
)

// leaseLoop runs a handler whose attempts are recorded before they start: each takes a lease
// when a slot is free. One commit settles what has ended and leases what comes next.
type leaseLoop struct {
	*runner

	results      chan *result
	running      int
	runningBytes int
	unsettled    []*result
	// lostTokens belong to claims that failed but may have committed. Nothing ran under them.
	lostTokens []int64
}

func newLeaseLoop(r *runner) *leaseLoop {
	return &leaseLoop{runner: r, results: make(chan *result, r.slots)}
}

func (r *runner) leaseTime() time.Duration {
	if r.mode == ownTransaction {
		return txLease
	}
	return r.timeout() + leaseGrace
}

func (l *leaseLoop) run(ctx context.Context) {
	records, giveUp := context.WithCancel(context.WithoutCancel(ctx))
	defer giveUp()
	context.AfterFunc(l.attempts, func() { time.AfterFunc(lastSettling, giveUp) })
	stop := ctx.Done()
	for records.Err() == nil && (ctx.Err() == nil || l.running > 0 || len(l.unsettled) > 0) {
		l.gather()
		var timer <-chan time.Time
		if wait := time.Until(l.idleUntil); wait > 0 {
			timer = time.After(wait)
		} else if l.step(records, ctx.Err() == nil) || (ctx.Err() != nil && l.running == 0) {
			continue
		} else if wait := time.Until(l.breaker.nextProbe); wait > 0 {
			timer = time.After(wait)
		}
		select {
		case res := <-l.results:
			l.collect(res)
		case <-stop:
			stop = nil
		case <-l.queue.signal:
		case <-timer:
		case <-records.Done():
		}
	}
}

// gather collects the attempts that have ended. Under load it gives half the slots a moment to
// become free: they then share a commit, which overlaps the other half's calls.
func (l *leaseLoop) gather() {
	for len(l.results) > 0 {
		l.collect(<-l.results)
	}
	if l.running <= l.slots/2 || l.running == l.slots || !l.queue.pending() {
		return
	}
	moment := time.NewTimer(slotGatherTime)
	defer moment.Stop()
	for l.running > l.slots/2 {
		select {
		case res := <-l.results:
			l.collect(res)
		case <-moment.C:
			return
		}
	}
}

func (l *leaseLoop) collect(res *result) {
	l.running, l.runningBytes = l.running-1, l.runningBytes-int(res.Size)
	if res.recorded {
		l.announce(res)
		return
	}
	if l.mode == outsideCall && *l.handler.Config.Breaker {
		l.guard(res)
	}
	l.decide(res)
	l.unsettled = append(l.unsettled, res)
}

func (l *leaseLoop) guard(res *result) {
	wasOpen := l.breaker.isOpen.Load()
	for _, revived := range l.breaker.observe(res, time.Now()) {
		revived.Outcome, revived.exhausted = handler.Postponed, false
		if !slices.Contains(l.unsettled, revived) {
			l.unsettled = append(l.unsettled, revived)
		}
	}
	if isOpen := l.breaker.isOpen.Load(); isOpen && !wasOpen {
		l.log.Warn("circuit breaker opened: work waits for the target", zap.Error(res.failure()))
	} else if wasOpen && !isOpen {
		l.log.Info("circuit breaker closed")
	}
}

// step makes one commit, if there is anything to settle or to start, and reports whether there was.
func (l *leaseLoop) step(ctx context.Context, mayStart bool) bool {
	want := 0
	if mayStart && l.runningBytes < maxClaimedBytes && l.queue.pending() {
		want = l.breaker.admits(l.slots-l.running, l.running, time.Now())
	}
	if want == 0 && len(l.unsettled) == 0 && (len(l.lostTokens) == 0 || !mayStart) {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	if len(l.lostTokens) > 0 && mayStart {
		if err := l.endLeases(ctx, l.lostTokens[0]); err != nil {
			l.backOff(err)
			return true
		}
		l.lostTokens = l.lostTokens[1:]
	}
	if want > 0 {
		want = l.allowance(want)
	}
	if want > 0 || len(l.unsettled) > 0 {
		if err := l.exchange(ctx, want); err != nil {
			l.backOff(err)
		}
	}
	return true
}

// exchange settles the ended attempts and starts up to want more.
func (l *leaseLoop) exchange(ctx context.Context, want int) error {
	p := l.DB.Pipeline(store.Limits{Lock: time.Second})
	if len(l.unsettled) > 0 {
		p.QueueSettle(l.settlement(l.unsettled...))
	}
	// The deadline starts before the lease, so no call is running when its lease runs out.
	deadline := time.Now().Add(l.timeout() + leaseGrace/2)
	var deliveries []*delivery
	var err error
	if want == 0 {
		err = p.Flush(ctx)
	} else {
		deliveries, err = l.lease(ctx, p, want)
	}
	if err != nil {
		return err
	}
	for _, res := range l.unsettled {
		l.announce(res)
	}
	l.unsettled = nil
	if err := l.load(ctx, l.DB.Queries, deliveries); err != nil {
		l.lostTokens = append(l.lostTokens, deliveries[0].token)
		return err
	}
	for _, d := range deliveries {
		l.running, l.runningBytes = l.running+1, l.runningBytes+int(d.Size)
		go func() { l.results <- l.try(d, deadline) }()
	}
	return nil
}

//nolint:gosec // The counts are small, and a token needs to be new, not secret.
func (l *leaseLoop) lease(ctx context.Context, p store.Pipeline, want int) ([]*delivery, error) {
	token := rand.Int64N(math.MaxInt64) + 1
	deliveries, err := l.claim(ctx, p.Queries, store.ClaimParams{
		Want: int32(want), MaxBytes: int32(maxClaimedBytes - l.runningBytes),
		Token: token, LeaseMs: store.Millis(l.leaseTime()), Repeatable: l.mode == ownTransaction || l.caller.Repeatable(),
	})
	if store.IsOutage(err) {
		l.lostTokens = append(l.lostTokens, token)
	}
	return deliveries, err
}
