package e2e_test

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/onceward/onceward/internal/testbed"
)

func awaitReadiness(t *testing.T, server *testbed.Server, want int) {
	t.Helper()
	testbed.Eventually(t, fmt.Sprint("/readyz to answer ", want), func() bool {
		response, err := http.Get(server.URL + "/readyz")
		return err == nil && response.Body.Close() == nil && response.StatusCode == want
	})
}

func awaitStatusText(t *testing.T, server *testbed.Server, text string) string {
	t.Helper()
	var status string
	testbed.Eventually(t, "status to say "+text, func() bool {
		status = server.Output("status")
		return strings.Contains(status, text)
	})
	return status
}

func wantUnavailable(t *testing.T, server *testbed.Server) {
	t.Helper()
	if status, reply := server.Post("shop", []byte(`{"id":"refused"}`), nil); status != http.StatusServiceUnavailable {
		t.Fatalf("%d %s, want 503", status, reply)
	}
}

func TestReadOnlySpellEndsWithTheSpell(t *testing.T) {
	t.Parallel()
	server := operatedSetup().Start(t, operatedShop)
	admin, err := server.Pool.Acquire(t.Context())
	testbed.Must(t, err)
	defer admin.Release()
	// As after a failover, a connection made during the spell stays read-only for good.
	setReadOnly := func(to string) {
		_, err := admin.Exec(t.Context(), "alter database "+admin.Conn().Config().Database+
			" set default_transaction_read_only = "+to)
		testbed.Must(t, err)
	}
	setReadOnly("on")
	_, err = admin.Exec(t.Context(), strings.Replace(ourConnections, "count(*)", "pg_terminate_backend(pid, 60000)", 1))
	testbed.Must(t, err)
	for range 10 {
		wantUnavailable(t, server)
	}
	awaitReadiness(t, server, http.StatusServiceUnavailable)
	awaitMetric(t, server, "onceward_database_writable 0")

	setReadOnly("off")
	awaitReadiness(t, server, http.StatusOK)
	for n := range 20 {
		// A connection that only read during the spell is dropped at its first write.
		testbed.Eventually(t, "a webhook to be stored", func() bool {
			status, _ := server.Post("shop", fmt.Appendf(nil, `{"id":%d,"amount":1}`, n), nil)
			return status == http.StatusOK
		})
	}
	server.AwaitCount(20, effectsOf, "ledger")
	if status := awaitStatusText(t, server, "shop last answered 503"); strings.Contains(status, "sender") {
		t.Errorf("status blames the sender:\n%s", status)
	}
	awaitMetric(t, server, `onceward_needs_attention{kind="unavailable"} 1`)
}

func TestReplicaIsNotReadyWhileTablesCannotGrow(t *testing.T) {
	t.Parallel()
	server := operatedSetup().Start(t, operatedShop)
	// As on a full disk, updates still work.
	server.Exec(`create function no_space() returns trigger language plpgsql as $$ begin raise disk_full; end $$;
		create trigger no_space before insert on onceward.events execute function no_space();
		create trigger no_space before insert on onceward.disk_probes execute function no_space()`)
	wantUnavailable(t, server)
	awaitReadiness(t, server, http.StatusServiceUnavailable)
	awaitStatusText(t, server, "Postgres takes no writes")
	server.Exec("create or replace function no_space() returns trigger language plpgsql " +
		"as $$ begin return null; end $$")
	awaitReadiness(t, server, http.StatusOK)
	postOrder(t, server, "stored", 1)
}

func TestUpkeepWorksUnderAPublicationOfAllTables(t *testing.T) {
	t.Parallel()
	setup := operatedSetup()
	setup.SQL += "; create publication everything for all tables"
	server := setup.Start(t, "retention: {keys: 1s, payloads: 1s}"+operatedShop)
	postOrder(t, server, "pruned", 1)
	postOrder(t, server, "erased", 0)
	server.AwaitCount(1, "select count(*) from onceward.dead_letters")
	server.Output("events", "erase", "erased", "--discard", "--yes")
	for _, table := range []string{"keys", "history", "tallies", "dead_changes"} {
		server.AwaitCount(0, "select count(*) from onceward."+table)
	}
}

func TestFailingUpkeepNeedsAttention(t *testing.T) {
	t.Parallel()
	server := operatedSetup().Start(t, "name: billing\nretention: {payloads: 1s}"+operatedShop)
	server.Replica()
	server.Exec(`create function refuse() returns trigger language plpgsql as $$ begin raise 'not today'; end $$;
		create trigger refuse before delete on onceward.history execute function refuse()`)
	awaitMetric(t, server, `onceward_replica_problems{deployment="billing"} 2`)
	status := awaitStatusText(t, server, "Upkeep keeps failing at pruning")
	if wantWords(t, status, "deployment billing"); strings.Count(status, "not today") != 1 {
		t.Errorf("want the problem of two replicas once:\n%s", status)
	}
	server.Exec("create or replace function refuse() returns trigger language plpgsql as $$ begin return null; end $$")
	awaitStatusText(t, server, "Nothing needs attention")
}

func TestRolesOddDefaultsBreakNothingOfOurs(t *testing.T) {
	t.Parallel()
	server := operatedSetup().New(t, "retention: {payloads: 1s}"+operatedShop)
	server.Output("migrate")
	// Our writes fail if they run under the defaults of the role.
	server.Exec(`create function refuse_defaults() returns trigger language plpgsql as $$
			begin
				assert current_setting('transaction_isolation') = 'read committed'
					and current_setting('lock_timeout') <> '1ms' and current_setting('statement_timeout') <> '5003ms'
					and current_setting('idle_in_transaction_session_timeout') <> '5003ms', current_query();
				return null;
			end $$`)
	for _, table := range []string{"keys", "replicas", "totals", "clock", "sources", "audit"} {
		server.Exec("create trigger refuse_defaults before insert or update or delete on onceward." + table +
			" execute function refuse_defaults()")
	}
	address, err := url.Parse(server.Database)
	testbed.Must(t, err)
	for _, setting := range []string{
		"default_transaction_isolation = serializable", "default_transaction_deferrable = on", "lock_timeout = 1",
		"statement_timeout = 5003", "idle_in_transaction_session_timeout = 5003", "idle_session_timeout = 900",
		"client_encoding = latin1", "datestyle = german", "intervalstyle = sql_standard", "timezone = 'Asia/Kathmandu'",
		"bytea_output = escape", "standard_conforming_strings = off", "extra_float_digits = -10", "array_nulls = off",
		"row_security = off", "synchronous_commit = off", "transform_null_equals = on", "quote_all_identifiers = on",
	} {
		server.Exec("alter role current_user in database " + address.Path[1:] + " set " + setting)
	}
	server.Start()
	postOrder(t, server, "größe", 1)
	server.AwaitCount(2, "select count(*) from effects where event_id = 'größe'")
	server.AwaitCount(0, "select (select count(*) from onceward.events) + (select count(*) from onceward.tallies)")
	wantWords(t, postOrder(t, server, "größe", 1), "duplicate")
	server.Output("pause", "ledger")
	server.Output("resume", "ledger")
	server.AwaitCount(1, "select count(*) from onceward.replicas where seen_at > started_at")
	wantWords(t, server.Output("status"), "Nothing needs attention")
}
