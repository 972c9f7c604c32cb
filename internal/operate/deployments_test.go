package operate_test

import (
	"errors"
	"testing"

	"github.com/onceward/onceward/internal/event"
	"github.com/onceward/onceward/internal/operate"
	"github.com/onceward/onceward/internal/testbed"
)

func TestAnotherDeploymentsFileActsOnEverything(t *testing.T) {
	f := newFixture(t, shop)
	f.admit("shop", order("a", "1"), order("b", "2"), order("c", "3"), order("a", "4"), `{}`)
	f.kill("ledger", "a", event.Unknown, "timeout")
	f.kill("ledger", "b", event.Failed, "no")

	f.configure("name: other\nsources: {mail: {provider: unsigned, id: body.id}}")
	f.apply(operate.ResolveDead, operate.Bulk{Filter: operate.Filter{Reason: event.Unknown}}, 1)
	f.apply(operate.ReplayDead, operate.Bulk{Filter: operate.Filter{Handler: "ledger"}}, 1)
	f.apply(operate.ReplayDead, operate.Bulk{Filter: operate.Filter{Reason: event.Conflict}}, 1)
	same(t, "the conflict's work", f.states("a"), map[string]operate.State{"ledger": "waiting", "receipt": "blocked"})
	f.apply(operate.DiscardEvents, operate.Bulk{Filter: operate.Filter{Handler: "ledger", IDs: []string{"c"}}}, 1)

	outcome, err := f.Apply(t.Context(), operate.ReplayDead, operate.Bulk{All: true})
	testbed.Must(t, err)
	same(t, "an ID cannot be found from here", [2]int64{outcome.Done, outcome.Left}, [2]int64{0, 1})
	_, err = f.Apply(t.Context(), operate.ReplayEvents, operate.Bulk{Filter: operate.Filter{Handler: "ledger"}})
	same(t, "a backfill is refused", errors.Is(err, operate.ErrInvalid), true)
}
