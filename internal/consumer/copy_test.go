package consumer_test

import (
	"context"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	sqlfiles "github.com/onceward/onceward/db"
	"github.com/onceward/onceward/internal/loop"
	"github.com/onceward/onceward/internal/testbed"
)

func TestACopyDoesNotAdoptAConsumerThatTheFirstReleaseIsReading(t *testing.T) {
	t.Parallel()
	// Both databases are as a running 0.1.0 leaves one, but only production's heartbeat goes on.
	setup := withStream()
	setup.SQL += "create schema onceward;" + sqlfiles.FirstFormat + `
		insert into onceward.sources (name, scope, identity) values ('orders', 'orders', '');
		insert into onceward.replicas (host, version, handler_ids) values ('', '0.1.0', '{}')`
	production := setup.New(t, orders(""))
	staging := testbed.Setup{SQL: setup.SQL, NATS: production.NATS}.New(t, orders(""))
	unmarked, err := production.JetStream.CreateConsumer(t.Context(), "EVENTS",
		jetstream.ConsumerConfig{Durable: "onceward_orders", FilterSubject: "orders.>", Description: "Made by Onceward"})
	testbed.Must(t, err)
	pulling, err := unmarked.Consume(func(jetstream.Msg) {})
	testbed.Must(t, err)
	defer pulling.Stop()
	beating, stop := context.WithCancel(t.Context())
	defer stop()
	go func() {
		for loop.Sleep(beating, 200*time.Millisecond) {
			_, _ = production.Pool.Exec(beating, "update onceward.replicas set seen_at = now() where version = '0.1.0'")
		}
	}()

	expectRefusal(t, staging, `take_over: "0.1.0"`)
	staging.Start()
	awaitStatus(t, staging, "belongs to another installation")
	production.Start()
	pulling.Stop()
	publishOn(t, production, "orders.1")
	production.AwaitCount(1, countEffects)
}
