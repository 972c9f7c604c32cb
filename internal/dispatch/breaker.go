package dispatch

import (
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/onceward/onceward/internal/event"
	"github.com/onceward/onceward/internal/handler"
)

const (
	// breakerStreak is how many different events in a row must fail to open the breaker.
	breakerStreak = 5
	// failingStreak is the same for errors that one event can easily cause.
	failingStreak = 50
	// If the breaker closed within falseAlarmTime, some events succeed, and the next streak of
	// those errors must be twice as long, at most maxDoublings times over.
	falseAlarmTime = time.Minute
	maxDoublings   = 5

	// quickProbeWait is the least wait while such errors come from events that are new to the outage.
	quickProbeWait = 10 * time.Millisecond
	firstProbeWait = 500 * time.Millisecond
	maxProbeWait   = 10 * time.Second
	// maxFailingProbeWait applies to those errors, since the next event may be a good one.
	maxFailingProbeWait = time.Second
	// maxCostlyProbeWait applies while each probe becomes an unknown dead letter.
	maxCostlyProbeWait = 5 * time.Minute
)

// breaker keeps an outage of a handler's target, or of the handler itself, from spending the
// attempts of its backlog.
type breaker struct {
	mu        sync.Mutex
	open      bool
	streak    []*result
	probeWait time.Duration
	nextProbe time.Time
	// openedAt is on the database's clock. Work that was due by then has not been tried since.
	openedAt time.Time
	// repeats counts the probes in a row whose event had been tried since the breaker opened.
	repeats   int
	closedAt  time.Time
	doublings int
	// While halts exceeds resumed no attempt runs, and the target is probed without an event.
	halts, resumed int
	nextHalt       chan struct{}
}

// conclude passes a result through the breaker and the retry schedule. If it opens the breaker,
// conclude returns new results for the events whose last attempt the outage has already used up.
func (r *runner) conclude(res *result) (revived []*result) {
	if *r.handler.Config.Breaker {
		unspared, wasOpen := *res, r.breaker.isOpen()
		r.decide(&unspared)
		var spared bool
		if spared, revived = r.breaker.observe(&unspared, time.Now()); spared && res.Outcome == handler.Retry {
			res.Outcome = handler.Postponed
		}
		if spared && !wasOpen {
			r.log.Warn("circuit breaker opened: work waits until a probe succeeds", zap.Error(res.failure()))
		} else if wasOpen && res.Health == handler.Answering {
			r.log.Info("circuit breaker closed")
		}
	}
	r.decide(res)
	return revived
}

// observe takes a decided result, and says whether an outage spares its attempt.
func (b *breaker) observe(res *result, now time.Time) (spared bool, revived []*result) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if !b.open && now.Sub(b.closedAt) > falseAlarmTime {
		b.doublings = 0
	}
	repeat := slices.IndexFunc(b.streak, func(earlier *result) bool { return earlier.Seq == res.Seq })
	switch {
	case res.Health == handler.Untested:
	case res.Health == handler.Answering:
		if b.open {
			b.closedAt, b.doublings = now, min(b.doublings+1, maxDoublings)
		}
		b.streak, b.open = nil, false
	case b.open:
		b.delayProbe(res, now)
		return true, nil
	case repeat >= 0:
		b.streak[repeat] = withoutBody(res)
	case res.Health != handler.Unavailable && res.Attempts > 0:
		// An event that fails again may be poison, and says nothing new of the target.
	case !b.completesStreak(res):
		b.streak = append(b.streak, withoutBody(res))
	default:
		revived = slices.DeleteFunc(b.streak, func(earlier *result) bool { return !earlier.exhausted })
		for _, earlier := range revived {
			earlier.Outcome, earlier.exhausted = handler.Postponed, false
		}
		b.streak, b.open, b.probeWait, b.nextProbe = nil, true, firstProbeWait, now.Add(firstProbeWait)
		b.openedAt, b.repeats = res.ClaimedAt, 0
		return true, revived
	}
	return false, nil
}

func (b *breaker) completesStreak(res *result) bool {
	outages := 0
	for _, failed := range append(slices.Clip(b.streak), res) {
		// Refusals that differ are more likely the events' own.
		if failed.Health != handler.Failing && (failed.Refusal == 0 || failed.Refusal == res.Refusal) {
			outages++
		}
	}
	return outages >= breakerStreak || len(b.streak)+1 >= failingStreak<<b.doublings
}

// withoutBody copies what settling a result needs.
func withoutBody(res *result) *result {
	kept, d := *res, *res.delivery
	kept.delivery, d.event = &d, &event.Event{ID: res.event.ID}
	return &kept
}

func (b *breaker) delayProbe(res *result, now time.Time) {
	if now.Before(b.nextProbe) {
		return // This attempt was no probe: it was running when the breaker opened.
	}
	limit := maxProbeWait
	if res.Outcome == handler.InDoubt {
		limit = maxCostlyProbeWait
	} else if res.Health == handler.Failing {
		limit = maxFailingProbeWait
		if b.repeats++; res.DueAt.Equal(res.QueuedAt) || !res.DueAt.After(b.openedAt) {
			b.repeats = 0
		}
		// Good events may lie among the bad ones, so each gets one try soon. Probes take the two ends
		// of the backlog in turn, so it takes two repeats to show that none is left.
		if b.repeats < 2 {
			b.nextProbe = now.Add(min(max(res.latency, quickProbeWait), limit))
			return
		}
	}
	b.probeWait = min(2*b.probeWait, limit)
	b.nextProbe = now.Add(b.probeWait)
}

// limit is how many attempts may run at once: all slots, or one probe. If it is 0, the next
// probe may start after the wait, or if that is 0 too, when the queue is next notified.
func (b *breaker) limit(slots int, now time.Time) (limit int, wait time.Duration) {
	b.mu.Lock()
	defer b.mu.Unlock()
	switch {
	case b.halts > b.resumed:
		return 0, 0
	case !b.open:
		return slots, 0
	case now.Before(b.nextProbe):
		return 0, b.nextProbe.Sub(now)
	}
	return 1, 0
}

func (b *breaker) isOpen() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.open
}

func (b *breaker) close() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.streak, b.open = nil, false
}
