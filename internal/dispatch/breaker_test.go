package dispatch

import (
	"testing"
	"time"

	"github.com/onceward/onceward/internal/event"
	"github.com/onceward/onceward/internal/handler"
	"github.com/onceward/onceward/internal/store"
)

func failureOf(seq int, health handler.Health, earlierAttempts int32) *result {
	return &result{
		delivery: &delivery{ClaimRow: store.ClaimRow{Seq: int64(seq), Attempts: earlierAttempts}, event: &event.Event{}},
		Verdict:  handler.Verdict{Outcome: handler.Retry, Health: health},
	}
}

func TestWhatOpensTheBreaker(t *testing.T) {
	const never = 0
	for name, c := range map[string]struct {
		nth     func(n int) *result
		opensAt int
	}{
		"refusals":             {func(n int) *result { return failureOf(n, handler.Unavailable, 3) }, 5},
		"timeouts":             {func(n int) *result { return failureOf(n, handler.Faulty, 0) }, 5},
		"statement errors":     {func(n int) *result { return failureOf(n, handler.Failing, 0) }, 50},
		"four events in turn":  {func(n int) *result { return failureOf(n%4, handler.Unavailable, 0) }, never},
		"poison that retries":  {func(n int) *result { return failureOf(n, handler.Faulty, 1) }, never},
		"retried statements":   {func(n int) *result { return failureOf(n, handler.Failing, 1) }, never},
		"attempts never tried": {func(n int) *result { return failureOf(n, handler.Untested, 0) }, never},
		"an answer in between": {func(n int) *result {
			return failureOf(n, map[bool]handler.Health{true: handler.Answering, false: handler.Faulty}[n%5 == 0], 0)
		}, never},
	} {
		var b breaker
		opensAt := never
		for n := 1; n <= 200 && !b.isOpen(); n++ {
			if spared, _ := b.observe(c.nth(n), time.Now()); spared {
				opensAt = n
			}
		}
		if opensAt != c.opensAt {
			t.Errorf("%s: it opens at failure %d, want %d", name, opensAt, c.opensAt)
		}
	}
}

func TestOpeningRevivesOnlyEventsThatRanOutOfAttempts(t *testing.T) {
	var b breaker
	var revived []*result
	for seq := range breakerStreak {
		res := failureOf(seq, handler.Unavailable, 0)
		if res.exhausted = seq == 1; res.exhausted {
			res.Outcome = handler.Failed
		} else if seq == 2 {
			res.Outcome = handler.InDoubt
		}
		_, revived = b.observe(res, time.Now())
	}
	if len(revived) != 1 || revived[0].Seq != 1 || revived[0].Outcome != handler.Postponed {
		t.Errorf("revived %+v", revived)
	}
}

func TestProbesGoOneAtATimeAndEverFurtherApart(t *testing.T) {
	for longest, verdict := range map[time.Duration]handler.Verdict{
		10 * time.Second: {Outcome: handler.Retry, Health: handler.Unavailable},
		5 * time.Minute:  {Outcome: handler.InDoubt, Health: handler.Faulty},
		time.Second:      {Outcome: handler.Retry, Health: handler.Failing},
	} {
		var b breaker
		now, failed := time.Now(), failureOf(0, handler.Unavailable, 0)
		for seq := range breakerStreak {
			b.observe(failureOf(seq, handler.Unavailable, 0), now)
		}
		failed.Verdict, failed.DueAt, b.repeats = verdict, now, 2 // Every event has been tried.
		for want := firstProbeWait; want < time.Hour; want *= 2 {
			b.observe(failed, now) // An attempt that was already running delays nothing.
			limit, wait := b.limit(16, now)
			now = now.Add(wait)
			if probes, _ := b.limit(16, now); limit != 0 || wait != min(want, longest) || probes != 1 {
				t.Fatalf("%d may run, then %d after %s; want 0, then 1 after %s", limit, probes, wait, min(want, longest))
			}
			b.observe(failed, now)
		}
		b.observe(failureOf(0, handler.Answering, 0), now)
		if limit, _ := b.limit(16, now); limit != 16 {
			t.Errorf("%d may run after an answer", limit)
		}
	}
}

func TestAFalseAlarmDoublesTheStreakForAMinute(t *testing.T) {
	var b breaker
	now := time.Now()
	for _, c := range []struct {
		after time.Duration
		want  int
	}{{0, 50}, {time.Second, 100}, {time.Second, 200}, {2 * time.Minute, 50}} {
		now = now.Add(c.after)
		failures := 0
		for ; !b.isOpen(); failures++ {
			b.observe(failureOf(failures, handler.Failing, 0), now)
		}
		if failures != c.want {
			t.Errorf("it opens at failure %d, want %d", failures, c.want)
		}
		b.observe(failureOf(0, handler.Answering, 0), now)
	}
}
