package dispatch

import (
	"slices"
	"sync/atomic"
	"time"

	"github.com/onceward/onceward/internal/handler"
)

const (
	// breakerStreak is how many different events in a row must fail to open the breaker.
	breakerStreak  = 5
	firstProbeWait = 500 * time.Millisecond
	maxProbeWait   = 10 * time.Second
	// maxCostlyProbeWait applies while each probe becomes an unknown dead letter.
	maxCostlyProbeWait = 5 * time.Minute
)

// breaker keeps a target's outage from spending the attempts of its backlog.
// Only isOpen may be used outside the handler's loop.
type breaker struct {
	isOpen    atomic.Bool
	streak    []*result
	probeWait time.Duration
	nextProbe time.Time
}

// observe takes a result before it is decided, and spares its attempt during an outage. As
// it opens, it returns the streak's earlier results whose last attempt the outage took.
func (b *breaker) observe(res *result, now time.Time) (revived []*result) {
	repeat := slices.IndexFunc(b.streak, func(earlier *result) bool { return earlier.Seq == res.Seq })
	switch {
	case res.Health == handler.Untested:
		return nil
	case res.Health == handler.Answering:
		b.streak = nil
		b.isOpen.Store(false)
		return nil
	case b.isOpen.Load():
		b.delayProbe(res, now)
	case repeat >= 0:
		b.streak[repeat] = res
		return nil
	case res.Health == handler.Faulty && res.Attempts > 0:
		return nil // An event that fails again may be poison, and says nothing new of the target.
	case len(b.streak)+1 < breakerStreak:
		b.streak = append(b.streak, res)
		return nil
	default:
		revived = slices.DeleteFunc(b.streak, func(earlier *result) bool { return !earlier.exhausted })
		b.streak, b.probeWait, b.nextProbe = nil, firstProbeWait, now.Add(firstProbeWait)
		b.isOpen.Store(true)
	}
	if res.Outcome == handler.Retry {
		res.Outcome = handler.Postponed
	}
	return revived
}

func (b *breaker) delayProbe(res *result, now time.Time) {
	if now.Before(b.nextProbe) {
		return // This attempt was no probe: it was running when the breaker opened.
	}
	limit := maxProbeWait
	if res.Outcome == handler.InDoubt {
		limit = maxCostlyProbeWait
	}
	b.probeWait = min(2*b.probeWait, limit)
	b.nextProbe = now.Add(b.probeWait)
}

// admits is how many more attempts may start: all that are free, or one probe at a time.
func (b *breaker) admits(free, running int, now time.Time) int {
	switch {
	case !b.isOpen.Load():
		return free
	case running == 0 && !now.Before(b.nextProbe):
		return 1
	}
	return 0
}
