package operate_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"

	sqlfiles "github.com/onceward/onceward/db"
	"github.com/onceward/onceward/internal/event"
	"github.com/onceward/onceward/internal/operate"
	"github.com/onceward/onceward/internal/testbed"
)

const privateStatistics = `
	select coalesce(string_agg(tablename || '.' || attname, ' ' order by tablename, attname), '') from pg_stats
	where schemaname = 'onceward'
		and concat(most_common_vals, histogram_bounds) ~ ('private|' || encode('private', 'hex'))`

func leaks(t *testing.T, pool *pgxpool.Pool) (columns string) {
	t.Helper()
	testbed.Must(t, pool.QueryRow(t.Context(), privateStatistics).Scan(&columns))
	return columns
}

func TestContentNeverReachesTheStatistics(t *testing.T) {
	f := newFixture(t, shop)
	f.admit("shop", order("a", "private1"), order("b", "private2"), order("c", "private3"))
	f.kill("ledger", "%", event.Failed, "no account for private $id")
	f.exec("analyze")
	same(t, "columns with content", leaks(t, f.DB.Pool), "")
}

func TestAnUpgradeRemovesTheStatisticsThatWereGathered(t *testing.T) {
	t.Parallel()
	url := testbed.Database(t)
	pool, err := pgxpool.New(t.Context(), url)
	testbed.Must(t, err)
	defer pool.Close()
	testbed.Exec(t, pool, "create schema onceward;"+sqlfiles.FirstFormat)
	testbed.Exec(t, pool, strings.ReplaceAll(`
		insert into onceward.events (seq, key, source_id, size, door, event_id, type, subject, headers, body)
		select i, gen_random_uuid(), 1, 8, 'webhook', i, 't', $p, ($p)::bytea, ($p)::bytea from generate_series(1, 3) i;
		insert into onceward.deliveries (event_seq, handler_id, size, dead, order_key)
		select i, 1, 8, true, $p from generate_series(1, 3) i;
		insert into onceward.lanes select 1, $p from generate_series(1, 3) i;
		insert into onceward.history (event_seq, kind, detail) select i, 'failed', $p from generate_series(1, 3) i;
		insert into onceward.dead_letters (event_seq, handler_id, source_id, attempts, reason, error)
		select i, 1, 1, 1, 'failed', $p from generate_series(1, 3) i;
		insert into onceward.requests
			(hash, fingerprint, caller, ttl, status, api, key, method, path, user_id, request_id, error, headers, body)
		select gen_random_uuid(), gen_random_uuid(), gen_random_uuid(), '1h', 200, 'a', $p, 'POST', $p, $p, $p, $p,
			($p)::bytea, ($p)::bytea
		from generate_series(1, 3) i;
		create view public.subjects as select subject from onceward.events;
		analyze`, "$p", "'private' || i"))
	same(t, "columns with content before", len(strings.Fields(leaks(t, pool))), 14)
	shape := func() (text string) {
		testbed.Must(t, pool.QueryRow(t.Context(), `select concat_ws(' ',
			(select string_agg(pg_relation_filenode(name)::text, ' ') from unnest(
				'{onceward.events,onceward.deliveries,onceward.requests,onceward.lanes_pkey}'::regclass[]) name),
			(select attstorage from pg_attribute where attrelid = 'onceward.events'::regclass and attname = 'body'),
			(select pg_get_triggerdef(oid) from pg_trigger where tgname = 'describe'),
			pg_get_indexdef('onceward.deliveries_in_lane'::regclass),
			(select max(key || path) from onceward.live_requests))`).Scan(&text))
		return text
	}
	before := shape()

	// A slow handler holds its lock on the queue, and the upgrade must not wait for it.
	busy, err := pool.Begin(t.Context())
	testbed.Must(t, err)
	defer func() { _ = busy.Rollback(t.Context()) }()
	_, err = busy.Exec(t.Context(), "lock table onceward.lanes in row exclusive mode")
	testbed.Must(t, err)
	f := &fixture{t: t, Operator: operate.New(operate.Options{DB: testbed.Store(t, url)})}
	same(t, "after the upgrade", leaks(t, pool), "events.subject lanes.order_key")
	testbed.Must(t, busy.Rollback(t.Context()))

	f.configure(shop)
	nothing := operate.Bulk{Filter: operate.Filter{Type: "none"}}
	_, err = f.Apply(t.Context(), operate.EraseEvents, nothing)
	same(t, "an erasure reports what stays", errors.Is(err, operate.ErrBlocked), true)
	same(t, "beside the application's view", leaks(t, pool), "events.subject")
	testbed.Exec(t, pool, "drop view subjects")
	f.apply(operate.EraseEvents, nothing, 0)
	testbed.Exec(t, pool, "analyze")
	same(t, "columns with content", leaks(t, pool), "")
	same(t, "files, storage, trigger, index and view", shape(), before)
}
