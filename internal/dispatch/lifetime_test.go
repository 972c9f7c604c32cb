package dispatch_test

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/onceward/onceward/internal/handler"
	"github.com/onceward/onceward/internal/testbed"
)

// gate is a Call handler whose calls each wait to be let through.
type gate struct {
	pass          chan struct{}
	inside, calls atomic.Int32
	crowded       atomic.Bool
}

func (g *gate) call(ctx context.Context, _ handler.Attempt) error {
	if g.inside.Add(1) > 2 {
		g.crowded.Store(true)
	}
	defer g.inside.Add(-1)
	g.calls.Add(1)
	select {
	case <-g.pass:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func TestAReloadFinishesRunningCallsWithinOneConcurrencyLimit(t *testing.T) {
	t.Parallel()
	p, g := newProcess(t, ""), &gate{pass: make(chan struct{})}
	p.bindings = handler.Bindings{"ship": {Call: g.call}}
	const ship = "  ship: {source: shop, go: {}, concurrency: 2}\n"
	old := p.load(ship).run().admit(0, 4, none)
	testbed.Eventually(t, "two calls", func() bool { return g.calls.Load() == 2 })

	next := p.load(ship + "  record: {source: shop, sql: insert into effects (id) values (@id)}\n").run()
	old.cancel()
	next.admit(4, 2, none)
	p.await(2, "select count(*) from effects")
	close(g.pass)
	old.stop()
	p.awaitIdle()
	p.expect(0, "select count(*) from onceward.dead_letters")
	if g.calls.Load() != 6 || g.crowded.Load() {
		t.Errorf("%d calls for 6 events; more than two at once: %v", g.calls.Load(), g.crowded.Load())
	}
}

func TestTheConfiguredDrainEndsACall(t *testing.T) {
	t.Parallel()
	p, g := newProcess(t, ""), &gate{}
	p.bindings = handler.Bindings{"ship": {Call: g.call}}
	running := p.load("  ship: {source: shop, go: {}, timeout: 10m}\ndrain: 50ms\n").run().admit(0, 1, none)
	testbed.Eventually(t, "the call", func() bool { return g.calls.Load() == 1 })
	running.stop()
	p.expect(1, "select count(*) from onceward.dead_letters where reason = 'unknown'")
}

func TestAnOpenBreakerOutlastsAReloadUnlessTurnedOff(t *testing.T) {
	t.Parallel()
	p := newProcess(t, "")
	p.bindings = handler.Bindings{"ship": {Call: func(context.Context, handler.Attempt) error {
		return handler.RetryAfter(errors.New("busy"), 0)
	}}}
	old := p.load("  ship: {source: shop, go: {}, retry: {attempts: 1000}}\n").run().admit(0, 8, none)
	testbed.Eventually(t, "an open breaker", func() bool { return len(old.dispatcher.OpenBreakers()) == 1 })
	old.stop()
	if len(p.load("  ship: {source: shop, go: {}}\n").dispatcher.OpenBreakers()) != 1 {
		t.Error("the reload closed the breaker")
	}
	without := p.load("  ship: {source: shop, go: {}, breaker: false, retry: {attempts: 1}}\n").run()
	p.awaitIdle()
	if len(without.dispatcher.OpenBreakers()) != 0 {
		t.Error("a breaker that is turned off is open")
	}
}

func TestALockedTableDelaysOnlyItsHandler(t *testing.T) {
	t.Parallel()
	s := testbed.Setup{SQL: effects + "create table busy (id text)"}.New(t, shop+`
  waits: {source: shop, sql: "insert into busy values (concat(@id))"}
  record: {source: shop, sql: "insert into effects (id) values (@id)"}
`)
	change := hold(t, s.Pool, "alter table busy add note text")
	if got := s.Run("check"); got.Code != 0 || !strings.Contains(got.Stderr, "locked") {
		t.Errorf("check gave %s", got)
	}
	s.Start()
	post(t, s, "a", "")
	s.AwaitCount(1, "select count(*) from effects")
	const reported = "select count(*) from onceward.replicas where problems::text like '%waits%locked%'"
	s.AwaitCount(1, reported)
	testbed.Must(t, change.Commit(t.Context()))
	s.AwaitCount(1, "select count(*) from busy")
	s.AwaitCount(0, reported)
}
