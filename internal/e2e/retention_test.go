package e2e_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/onceward/onceward/internal/testbed"
)

func TestRetentionOfSecondsKeepsUpWithSteadyLoad(t *testing.T) {
	t.Parallel()
	server := operatedSetup().Start(t, "retention: {keys: 2s, payloads: 1s}"+operatedShop)
	server.Replica()
	postOrder(t, server, "poison", 0)

	// The load never lets up, so only pruning that keeps pace leaves a fraction of what was sent.
	sent := 0
	testbed.Eventually(t, "every table to hold a third of what was sent, at most", func() bool {
		for range 20 {
			sent++
			postOrder(t, server, fmt.Sprint("evt_", sent), 1)
		}
		return sent/3 > server.Count(`select greatest(
			(select count(*) from onceward.events), (select count(*) from onceward.keys),
			(select count(*) / 2 from onceward.history), (select count(*) / 3 from onceward.tallies))`)
	})

	server.AwaitCount(1, "select count(*) from onceward.keys")
	server.AwaitCount(0, "select count(*) from onceward.tallies")
	server.AwaitCount(2, "select count(*) from onceward.history")
	server.AwaitCount(sent, effectsOf, "ledger")
	wantWords(t, postOrder(t, server, "poison", 0), "duplicate")
	wantWords(t, server.Output("status", "--json"), fmt.Sprintf(`"accepted":%d,`, sent+1))
	wantWords(t, server.Output("dead", "show", "poison"), `"amount": 0`)
}

func TestRepeatIsADuplicateAfterItsBodyIsPruned(t *testing.T) {
	t.Parallel()
	server := operatedSetup().Start(t, "retention: {payloads: 1s}"+operatedShop)
	postOrder(t, server, "evt_1", 1)
	server.AwaitCount(0, "select count(*) from onceward.events")
	wantWords(t, postOrder(t, server, "evt_1", 1), "duplicate")
	expectRefusal(t, server.Run("events", "show", "evt_1"), "its body has been pruned")
	server.AwaitCount(1, effectsOf, "ledger")
}

func TestConsumerRecreatedOverPrunedKeysRepeatsNoEffect(t *testing.T) {
	t.Parallel()
	setup := operatedSetup()
	setup.Streams = map[string][]string{"EVENTS": {"shop"}}
	server := setup.Start(t, "retention: {keys: 1s, payloads: 1s}"+
		strings.Replace(operatedShop, "provider: unsigned", "jetstream: {stream: EVENTS, subject: shop, durable: reader}", 1))
	publish := func(id int) {
		_, err := server.JetStream.Publish(t.Context(), "shop", fmt.Appendf(nil, `{"id":%d,"amount":1}`, id))
		testbed.Must(t, err)
	}
	for id := range 30 {
		publish(id)
	}
	server.AwaitCount(30, effectsOf, "ledger")
	server.AwaitCount(0, "select count(*) from onceward.keys")

	server.Stop()
	testbed.Must(t, server.JetStream.DeleteConsumer(t.Context(), "EVENTS", "reader"))
	publish(30)
	server.Start()
	server.AwaitCount(30, "select count(*) from onceward.dead_letters where reason = 'too_old'")
	server.AwaitCount(31, effectsOf, "ledger")
	wantWords(t, server.Output("dead", "replay", "--all", "--yes"), "Replayed 0 dead letters", "Left 30")
	server.AwaitIdle()
	server.AwaitCount(31, effectsOf, "ledger")
}
