package store_test

import (
	"context"
	"errors"
	"net/url"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/onceward/onceward/internal/store"
	"github.com/onceward/onceward/internal/testbed"
)

func open(t *testing.T, url string) *store.DB {
	t.Helper()
	db, err := store.Open(t.Context(), url)
	testbed.Must(t, err)
	t.Cleanup(db.Close)
	return db
}

func TestEveryTableCanBePublished(t *testing.T) {
	db := testbed.Store(t, testbed.Database(t))
	var tables int
	var lacking []string
	testbed.Must(t, db.Pool.QueryRow(t.Context(), `
		select count(*), array_agg(relname::text) filter (where not (relreplident = 'f' or exists (
			select from pg_index i where i.indrelid = c.oid and i.indimmediate
				and (relreplident = 'd' and i.indisprimary or relreplident = 'i' and i.indisreplident))))
		from pg_class c where relnamespace = 'onceward'::regnamespace and relkind = 'r'`).Scan(&tables, &lacking))
	if tables < 20 || len(lacking) > 0 {
		t.Errorf("of %d tables, these need a primary key or a replica identity: %v", tables, lacking)
	}
}

func TestBudgetIsAShareOfWhatIsFree(t *testing.T) {
	database := testbed.Postgres(t, map[string]string{"max_connections": "100"}).URL("postgres")
	admin := testbed.Store(t, database)
	wantLimit := func(why, url string, want int) {
		t.Helper()
		db := open(t, url)
		defer db.Close()
		testbed.Must(t, db.Verify(t.Context()))
		conns, err := db.FitConnections(t.Context())
		if err != nil || conns.Limit != want {
			t.Errorf("%s: %+v, %v; want a limit of %d", why, conns, err, want)
		}
	}
	wantLimit("alone", database, 38)
	wantLimit("a small pool_max_conns", database+"&pool_max_conns=10", 10)
	wantLimit("a large pool_max_conns", database+"&pool_max_conns=500", 77)
	for range 17 {
		conn, err := pgx.Connect(t.Context(), database+"&application_name=shop")
		testbed.Must(t, err)
		t.Cleanup(func() { _ = conn.Close(context.Background()) })
	}
	wantLimit("beside 17 others", database, 32)
	testbed.Exec(t, admin.Pool, "alter database postgres connection limit 67")
	wantLimit("a database's limit", database, 20)
	testbed.Exec(t, admin.Pool, "alter role postgres connection limit 57")
	wantLimit("a role's limit", database, 16)
	testbed.Exec(t, admin.Pool, `insert into onceward.replicas (host, version, handler_ids, seen_at)
		values ('a', 'v', '{}', now() + '1h'), ('gone', 'v', '{}', now() - interval '1h')`)
	wantLimit("two replicas", database, 8)
	wantLimit("behind PgBouncer", testbed.PgBouncer(t, database), 8)
}

func TestOtherDriversURLsWork(t *testing.T) {
	database := testbed.Database(t)
	_, rest, _ := strings.Cut(database, "://")
	for address, wantPath := range map[string]string{
		database + "&schema=public&connection_limit=5&pool_timeout=10&pgbouncer=true": `"$user", public`,
		database + "&schema=Shop": `"Shop"`,
		"jdbc:postgresql://" + rest + "&currentSchema=a,b&ApplicationName=x":            "a,b",
		"postgresql+psycopg2://" + rest + "&keepalives=1":                               `"$user", public`,
		database + "&pool=5&encoding=unicode&prepared_statements=false\r\n":             `"$user", public`,
		database + "&serverVersion=16&charset=utf8&search_path=" + url.QueryEscape("x"): "x",
	} {
		db := open(t, address)
		testbed.Must(t, db.Verify(t.Context()))
		var path string
		testbed.Must(t, db.Pool.QueryRow(t.Context(), "show search_path").Scan(&path))
		if path != wantPath {
			t.Errorf("%s has the search_path %s, want %s", address, path, wantPath)
		}
	}
}

func TestUnknownURLParameterIsNamed(t *testing.T) {
	database := testbed.Database(t)
	for _, address := range []string{database, testbed.PgBouncer(t, database)} {
		for _, name := range []string{"flavour", "sslaccept"} {
			db, err := store.Open(t.Context(), address+"&"+name+"=strict")
			if err == nil {
				err = db.Verify(t.Context())
				db.Close()
			}
			if err == nil || !strings.Contains(err.Error(), "the URL's parameter "+name) {
				t.Errorf("%s: %v", name, err)
			}
		}
	}
}

func TestRecallCancelsTheStatement(t *testing.T) {
	database := testbed.Database(t)
	db, watcher := open(t, database+"&pool_max_conns=4"), testbed.Pool(t, database)
	const sleepers = "select count(*) from pg_stat_activity " +
		"where datname = current_database() and wait_event = 'PgSleep'"
	recalled := make(chan bool, 2)
	for range db.Lendable() {
		conn, err := db.Lend(t.Context(), "hanging")
		testbed.Must(t, err)
		go func() {
			defer conn.Release()
			_, _ = conn.Exec(t.Context(), "select pg_sleep(600)")
			recalled <- conn.Recalled()
		}()
	}
	testbed.AwaitCount(t, watcher, 2, sleepers)
	conn, err := db.Lend(t.Context(), "healthy")
	testbed.Must(t, err)
	conn.Release()
	if !<-recalled {
		t.Error("the statement ended, but not by a recall")
	}
	testbed.AwaitCount(t, watcher, 1, sleepers)
}

func TestNoCancelRequestGoesThroughAPooler(t *testing.T) {
	t.Parallel()
	direct := testbed.Database(t)
	for url, refused := range map[string]bool{direct: false, testbed.PgBouncer(t, direct): true} {
		db := open(t, url)
		testbed.Must(t, db.Verify(t.Context()))
		conn, err := db.Pool.Acquire(t.Context())
		testbed.Must(t, err)
		if err := conn.Conn().PgConn().CancelRequest(t.Context()); errors.Is(err, errors.ErrUnsupported) != refused {
			t.Errorf("through a pooler is %t, and cancelling gives %v", refused, err)
		}
		conn.Release()
	}
}

func TestBorrowedPoolLosesItsReadOnlyConnections(t *testing.T) {
	database := testbed.Database(t)
	admin := testbed.Store(t, database)
	setReadOnly := func(to string) {
		testbed.Exec(t, admin.Pool, `do $$ begin execute format(
			'alter database %I set default_transaction_read_only = `+to+`', current_database()); end $$`)
	}
	db := store.Borrow(testbed.Pool(t, database))
	setReadOnly("on")
	if err := db.LeaveReplicas(t.Context(), 1); !store.IsOutage(err) {
		t.Fatalf("a write to a read-only database gave %v", err)
	}
	setReadOnly("off")
	testbed.Must(t, db.LeaveReplicas(t.Context(), 1))
}

func TestMigrationIgnoresTheRolesTimeouts(t *testing.T) {
	database := testbed.Database(t)
	testbed.Exec(t, testbed.Pool(t, database), `
		create function refuse_timeout() returns event_trigger language plpgsql as $$
			begin assert current_setting('statement_timeout') <> '5003ms', current_query(); end $$;
		create event trigger refuse_timeout on ddl_command_start execute function refuse_timeout();
		do $$ begin execute format('alter database %I set statement_timeout = 5003', current_database()); end $$`)
	testbed.Store(t, database)
}
