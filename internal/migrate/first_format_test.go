package migrate_test

import (
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"

	sqlfiles "github.com/onceward/onceward/db"
	"github.com/onceward/onceward/internal/testbed"
)

// firstFormat gives a database as release 0.1.0 left it, after some more SQL.
func firstFormat(t *testing.T, more string) (url string, pool *pgxpool.Pool) {
	t.Helper()
	url = testbed.Database(t)
	pool = testbed.Pool(t, url)
	testbed.Exec(t, pool, "create schema onceward;"+sqlfiles.FirstFormat+more)
	return url, pool
}

func TestTheFirstReleaseFindsItsVersionInANewDatabase(t *testing.T) {
	t.Parallel()
	db := testbed.Store(t, testbed.Database(t))
	if version := testbed.Count(t, db.Pool, "select max(version_id) from onceward.migrations"); version != 1 {
		t.Errorf("it finds version %d", version)
	}
}

func TestAnUpgradeRebuildsNoIndexOfALongBacklog(t *testing.T) {
	t.Parallel()
	url, pool := firstFormat(t, `
		insert into onceward.deliveries (event_seq, handler_id, size, behind, order_key)
		select i, 1, 8, true, i % 100 from generate_series(1, 60000) i;
		analyze onceward.deliveries`)
	const file = "select pg_relation_filenode('onceward.deliveries_in_lane')::bigint"
	before := testbed.Count(t, pool, file)
	testbed.Store(t, url)
	if testbed.Count(t, pool, file) != before {
		t.Error("the index was rebuilt under the table's lock")
	}
}

func TestAReaderOfAllTablesMayReadTheNewOnes(t *testing.T) {
	t.Parallel()
	url, pool := firstFormat(t, `create role reader; grant select on all tables in schema onceward to reader;
		create role analyst; grant select on onceward.events to analyst`)
	testbed.Store(t, url)
	const tables = `select count(*) from pg_class where relnamespace = 'onceward'::regnamespace and relkind in ('r', 'v')
		and has_table_privilege($1, oid, $2) = $3`
	if denied := testbed.Count(t, pool, tables, "reader", "select", false); denied != 0 {
		t.Errorf("%d tables are closed to the reader", denied)
	}
	if writable := testbed.Count(t, pool, tables, "reader", "insert, update, delete", true); writable != 0 {
		t.Errorf("the reader may write to %d tables", writable)
	}
	if readable := testbed.Count(t, pool, tables, "analyst", "select", true); readable != 1 {
		t.Errorf("a role that was given one table may read %d", readable)
	}
}
