package dispatch

import (
	"context"
	"time"

	"go.uber.org/zap"

	"github.com/onceward/onceward/internal/handler"
	"github.com/onceward/onceward/internal/loop"
)

const (
	// The wait between probes that send no event doubles from the first to the second.
	firstOutageWait = 100 * time.Millisecond
	maxOutageWait   = 5 * time.Second
	// eventProbeWait is how long such probes must fail before an event is tried too, where that is safe.
	eventProbeWait = time.Minute
	// lastAttemptProbe keeps a probe inside the grace of the lease that waits for it.
	lastAttemptProbe = leaseGrace / 4
)

// prober is nil unless the breaker can ask the target without an event.
func (r *runner) prober() handler.Prober {
	prober, _ := r.caller.(handler.Prober)
	if !*r.handler.Config.Breaker {
		return nil
	}
	return prober
}

// haltIfDown stops further calls at once, since each of them could become an unknown dead letter.
func (r *runner) haltIfDown(verdict handler.Verdict) {
	if r.prober() != nil && (verdict.Down || verdict.Unreached && r.breaker.isOpen()) {
		r.breaker.halt()
	}
}

// spareLastAttempt keeps an outage from ending an event. The probe tells one from a fault that the event caused.
func (r *runner) spareLastAttempt(res *result) {
	if res.Down && res.Outcome == handler.Retry && r.isLastAttempt(res) && r.probe(r.attempts, lastAttemptProbe) != nil {
		res.Outcome = handler.Postponed
	}
}

func (r *runner) probe(ctx context.Context, timeout time.Duration) error {
	if r.prober() == nil {
		return nil // Calls were halted by the handler as it was before a reload.
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	return r.prober().Probe(ctx)
}

// watchOutages probes the target whenever calls are halted, and lets them go on when it answers.
func (r *runner) watchOutages(ctx context.Context) {
	for ctx.Err() == nil {
		if halted, next := r.breaker.halted(); halted {
			r.awaitTarget(ctx)
		} else {
			select {
			case <-next:
			case <-ctx.Done():
			}
		}
	}
}

func (r *runner) awaitTarget(ctx context.Context) {
	haltedSince, probeAfter := time.Now(), min(eventProbeWait, time.Duration(r.handler.Config.Retry.Max))
	for wait := time.Duration(0); loop.Sleep(ctx, wait); wait = min(max(2*wait, firstOutageWait), maxOutageWait) {
		if !r.breaker.isHalted() {
			if haltedSince = time.Now(); !r.breaker.isOpen() {
				return // An event got through.
			}
		}
		// A call that fails while the probe is under way halts calls anew.
		halts := r.breaker.haltCount()
		err := r.probe(ctx, min(r.timeout(), maxProbeWait))
		switch {
		case ctx.Err() != nil:
		case err == nil:
			// A probe that never failed does not show that the breaker's own reasons have passed.
			if wait > 0 {
				r.breaker.close()
				r.log.Info("circuit breaker closed")
			}
			r.breaker.resume(halts)
			r.queue.notify()
			return
		case wait == 0:
			r.log.Warn("circuit breaker opened: work waits until a HEAD of the url is answered", zap.Error(err))
		case time.Since(haltedSince) > probeAfter && r.mayRepeat(ctx):
			// Some targets fail every HEAD, and still take events.
			haltedSince = time.Now()
			r.breaker.allowProbe(halts)
			r.queue.notify()
		}
	}
}

// mayRepeat reports whether a doubtful call would be retried, and so risks no dead letter.
func (r *runner) mayRepeat(ctx context.Context) bool {
	if r.handler.Config.Idempotent || !r.usesReceipts() {
		return r.handler.Config.Idempotent
	}
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	missing, err := r.DB.ReadMissingReceipt(ctx, r.handler.ID)
	return err == nil && len(missing) == 0
}

// halt stops all attempts until resume.
func (b *breaker) halt() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.halts++; b.nextHalt != nil {
		close(b.nextHalt)
		b.nextHalt = nil
	}
}

// halted also gives a channel that the next halt closes.
func (b *breaker) halted() (bool, <-chan struct{}) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.nextHalt == nil {
		b.nextHalt = make(chan struct{})
	}
	return b.halts > b.resumed, b.nextHalt
}

func (b *breaker) isHalted() bool {
	halted, _ := b.halted()
	return halted
}

func (b *breaker) haltCount() int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.halts
}

// resume ends the halts up to a count.
func (b *breaker) resume(halts int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.resumed = max(b.resumed, halts)
}

// allowProbe ends the halts up to a count with the breaker open, so that one event is tried and spends no attempt.
func (b *breaker) allowProbe(halts int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.halts > b.resumed {
		b.resumed = max(b.resumed, halts)
		b.streak, b.open, b.probeWait = nil, true, firstProbeWait
	}
}
