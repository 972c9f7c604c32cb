package dispatch_test

import (
	"fmt"
	"net/http"
	"sync/atomic"
	"testing"

	"github.com/onceward/onceward/internal/testbed"
)

const breakerIsOpen = "select count(*) from onceward.replicas where cardinality(open_breakers) = 1"

func TestOutagesOfABareTargetCostOnlyTheCallsInFlight(t *testing.T) {
	t.Parallel()
	// The numbers are the calls in flight when the outage begins: one, or a backlog's first sixteen.
	for _, c := range []struct{ status, inFlight int }{{404, 0}, {401, 0}, {502, 1}, {502, 16}} {
		t.Run(fmt.Sprint(c), func(t *testing.T) {
			t.Parallel()
			var over atomic.Bool
			var refused, effects atomic.Int32
			app := newTarget(t, func(w http.ResponseWriter, r *http.Request, _ string, _ int) {
				count := &effects
				if !over.Load() {
					count = &refused
					w.WriteHeader(c.status)
				}
				if r.Method == http.MethodPost {
					count.Add(1)
				}
			}).start()
			s := testbed.Start(t, shop+fmt.Sprintf("  forward: {source: shop, http: {url: %q}}\n", app.URL))
			if c.inFlight == 1 {
				post(t, s, "0", "")
				s.AwaitCount(1, "select count(*) from onceward.dead_letters")
				for i := 1; i < 30; i++ {
					post(t, s, fmt.Sprint(i), "")
				}
			} else {
				backlog(t, s, "forward", 30, none)
			}
			s.AwaitCount(1, breakerIsOpen)
			if c.status == http.StatusBadGateway {
				probes := len(app.callsOf(""))
				testbed.Eventually(t, "another probe", func() bool { return len(app.callsOf("")) > probes })
			}
			over.Store(true)
			s.Output("resume", "forward")
			s.AwaitIdle()
			dead := s.Count("select count(*) from onceward.dead_letters")
			if dead > c.inFlight || int(effects.Load()) != 30-dead || c.inFlight > 0 && int(refused.Load()) != dead {
				t.Errorf("%d dead letters, %d refused calls and %d effects", dead, refused.Load(), effects.Load())
			}
			expectColumn(t, s, "select reason from onceward.dead_letters where reason <> 'unknown'")
		})
	}
}

func TestAnOutageSparesALastAttemptAndAPoisonEventDoesNot(t *testing.T) {
	t.Parallel()
	var down atomic.Bool
	app := newTarget(t, func(w http.ResponseWriter, r *http.Request, id string, _ int) {
		if r.Method == http.MethodHead && r.URL.Path != "/orders/" {
			t.Errorf("probed %s", r.URL)
		}
		if down.Load() || id == "poison" {
			w.WriteHeader(http.StatusBadGateway)
		}
	}).start()
	s := testbed.Start(t, shop+fmt.Sprintf(
		"  forward: {source: shop, http: {url: '%s/orders/{id}'}, idempotent: true, retry: {attempts: 1}}\n", app.URL))
	post(t, s, "poison", "")
	s.AwaitIdle()
	down.Store(true)
	post(t, s, "good", "")
	s.AwaitCount(1, "select count(*) from onceward.history where kind = 'postponed' and detail like 'HTTP 502%'")
	down.Store(false)
	s.AwaitIdle()
	expectColumn(t, s, deadLetters, "poison failed 1")
}

func TestATargetThatFailsEveryHeadIsTriedWithAnEventWhereThatIsSafe(t *testing.T) {
	t.Parallel()
	for _, safe := range []string{"}, idempotent: true", ", receipts: true}"} {
		t.Run(safe, func(t *testing.T) {
			t.Parallel()
			// It fails more calls than the event has attempts.
			app := newTarget(t, func(w http.ResponseWriter, _ *http.Request, id string, nth int) {
				if id == "" || id == "first" && nth <= 4 {
					w.WriteHeader(http.StatusBadGateway)
				}
			}).start()
			s := testbed.Start(t, shop+fmt.Sprintf(
				"  forward: {source: shop, http: {url: %q%s, %s}\n", app.URL, safe, quickRetry))
			for _, id := range []string{"first", "second"} {
				post(t, s, id, "")
				s.AwaitIdle()
			}
			s.AwaitCount(0, breakerIsOpen)
			expectColumn(t, s, deadLetters)
		})
	}
}

func TestARetryThatMeetsItsOwnFirstCallIsRetried(t *testing.T) {
	t.Parallel()
	app := newTarget(t, func(w http.ResponseWriter, r *http.Request, id string, nth int) {
		if id != "" && nth == 1 {
			<-r.Context().Done()
		} else if id != "" && nth == 2 {
			w.WriteHeader(http.StatusConflict)
		}
	}).start()
	s := testbed.Start(t, shop+fmt.Sprintf(
		"  forward: {source: shop, http: {url: %q}, idempotent: true, timeout: 2s, %s}\n", app.URL, quickRetry))
	post(t, s, "slow", "")
	s.AwaitIdle()
	expectColumn(t, s, "select kind from onceward.history order by count", "retry", "retry", "done")
}
