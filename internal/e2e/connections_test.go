package e2e_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/onceward/onceward/internal/testbed"
)

const (
	plainShop      = "sources:\n  shop: {provider: unsigned, id: body.id, type: body.type}\nhandlers:\n"
	ourConnections = "select count(*) from pg_stat_activity " +
		"where application_name = 'onceward' and datname = current_database()"
)

func defaultPostgres(t *testing.T) testbed.Setup {
	t.Helper()
	database := testbed.Postgres(t, map[string]string{"max_connections": "100"}).URL("postgres")
	return testbed.Setup{Database: database, SQL: "create table effects (handler text, event_id text)"}
}

// inserters gives handlers that each record the events of the types given, where %d is the handler's number.
func inserters(count int, types string) string {
	var yaml strings.Builder
	for i := range count {
		fmt.Fprintf(&yaml, "  h%d: {source: shop, types: [%q, all], "+
			"sql: \"insert into effects values ('h%d', @id)\"}\n",
			i, strings.ReplaceAll(types, "%d", fmt.Sprint(i)), i)
	}
	return yaml.String()
}

// peakConnections sends events at 200 a second, each of its own type, until they have had their effects.
func peakConnections(t *testing.T, servers []*testbed.Server, events, effects int) (peak int) {
	t.Helper()
	var senders sync.WaitGroup
	defer senders.Wait()
	senders.Go(func() {
		pace := time.Tick(5 * time.Millisecond)
		for n := range events {
			<-pace
			senders.Go(func() {
				body := fmt.Appendf(nil, `{"id":%d,"type":"t%d"}`, n, n)
				for status := 0; status != http.StatusOK; {
					status, _ = servers[n%len(servers)].Post("shop", body, nil)
				}
			})
		}
	})
	testbed.Eventually(t, "every effect", func() bool {
		peak = max(peak, servers[0].Count(ourConnections))
		return servers[0].Count("select count(*) from effects") == effects
	})
	t.Log("connections at the peak:", peak)
	return peak
}

func TestFiveReplicasShareFortyConnections(t *testing.T) {
	t.Parallel()
	servers := []*testbed.Server{defaultPostgres(t).Start(t, plainShop+inserters(10, "*"))}
	for range 4 {
		servers = append(servers, servers[0].Replica())
	}
	for _, server := range servers {
		awaitMetric(t, server, "onceward_database_connection_limit 7")
	}
	if peak := peakConnections(t, servers, 500, 5000); peak > 40 {
		t.Errorf("five replicas held %d connections", peak)
	}
}

func TestFiveHundredHandlersShareTheSameConnections(t *testing.T) {
	t.Parallel()
	server := defaultPostgres(t).Start(t, plainShop+inserters(500, "t%d"))
	if peak := peakConnections(t, []*testbed.Server{server}, 500, 500); peak > 40 {
		t.Errorf("500 handlers held %d connections", peak)
	}
	server.Post("shop", []byte(`{"id":"for every handler","type":"all"}`), nil)
	if peak := peakConnections(t, []*testbed.Server{server}, 0, 1000); peak > 40 {
		t.Errorf("500 handlers with work at once held %d connections", peak)
	}
	testbed.Eventually(t, "idle connections to close", func() bool { return server.Count(ourConnections) <= 6 })
}

func TestHangingHandlersHoldUpNeitherWebhooksNorOtherHandlers(t *testing.T) {
	t.Parallel()
	yaml := plainShop + inserters(1, "*")
	for i := range 30 {
		yaml += fmt.Sprintf("  hanging%d: {source: shop, timeout: 10m, retry: {attempts: 1}, "+
			"sql: select pg_sleep(600)}\n", i)
	}
	setup := defaultPostgres(t)
	server := setup.Start(t, yaml+"drain: 1s\ndatabase: ${DATABASE_URL}&pool_max_conns=20")
	postOrder(t, server, "first", 1)
	testbed.Eventually(t, "handlers to hang", func() bool {
		return server.Count(ourConnections+" and wait_event = 'PgSleep'") >= 11
	})
	for n := range 50 {
		postOrder(t, server, fmt.Sprint(n), 1)
	}
	server.AwaitCount(51, "select count(*) from effects")
	if dead := server.Count("select count(*) from onceward.dead_letters"); dead > 0 {
		t.Errorf("waiting for a connection, or losing one, made %d dead letters", dead)
	}
	server.Kill()
}

func TestIdleHandlersTakeNothingFromABusyOne(t *testing.T) {
	t.Parallel()
	server := defaultPostgres(t).Start(t, plainShop+inserters(24, "never")+
		"  busy: {source: shop, concurrency: 8, sql: select pg_sleep(0.5)}")
	sent := 0
	testbed.Eventually(t, "eight statements at once", func() bool {
		for range 4 {
			sent++
			postOrder(t, server, fmt.Sprint(sent), 1)
		}
		return server.Count(ourConnections+" and wait_event = 'PgSleep'") == 8
	})
	server.Kill()
}

func awaitMetric(t *testing.T, server *testbed.Server, line string) {
	t.Helper()
	testbed.Eventually(t, line, func() bool { return strings.Contains(scrapeText(t, server), "\n"+line+"\n") })
}
