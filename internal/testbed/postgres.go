package testbed

import (
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/onceward/onceward/internal/devstack"
	"github.com/onceward/onceward/internal/testbed/launch"
)

var databases atomic.Int64

// Database gives the URL of a new, empty database in the cluster that a package's tests share.
func Database(t testing.TB) string {
	t.Helper()
	pg, err := sharedPostgres()
	Must(t, err)
	url, err := pg.CreateDatabase(t.Context(), fmt.Sprintf("test_%d", databases.Add(1)))
	Must(t, err)
	return url
}

// Postgres starts a cluster for one test to stop, crash or tune. Settings may be nil.
func Postgres(t testing.TB, settings map[string]string) *devstack.Postgres {
	t.Helper()
	pg, stop, err := startPostgres(settings)
	Must(t, err)
	t.Cleanup(stop)
	return pg
}

// Pool connects to a database for the length of a test.
func Pool(t testing.TB, url string) *pgxpool.Pool {
	t.Helper()
	pool, err := pgxpool.New(context.Background(), url)
	Must(t, err)
	t.Cleanup(pool.Close)
	return pool
}

// Exec runs SQL, which may be several statements if it has no arguments.
func Exec(t testing.TB, pool *pgxpool.Pool, sql string, args ...any) {
	t.Helper()
	_, err := pool.Exec(t.Context(), sql, args...)
	Must(t, err)
}

// Count runs a query that gives one number.
func Count(t testing.TB, pool *pgxpool.Pool, query string, args ...any) int {
	t.Helper()
	var count int
	Must(t, pool.QueryRow(t.Context(), query, args...).Scan(&count))
	return count
}

// AwaitCount waits until a query gives the number wanted.
func AwaitCount(t testing.TB, pool *pgxpool.Pool, want int, query string, args ...any) {
	t.Helper()
	var got int
	if !await(func() bool { got = Count(t, pool, query, args...); return got == want }) {
		t.Fatalf("%s gives %d after %s, want %d", query, got, WaitLimit, want)
	}
}

var sharedPostgres = sync.OnceValues(func() (*devstack.Postgres, error) {
	pg, stop, err := startPostgres(map[string]string{"max_connections": "600"})
	if err == nil {
		atExit(stop)
	}
	return pg, err
})

func startPostgres(extra map[string]string) (pg *devstack.Postgres, stop func(), err error) {
	template, err := postgresTemplate()
	if err != nil {
		return nil, nil, err
	}
	dir, remove, err := devstack.TempDir("onceward-test-")
	if err != nil {
		return nil, nil, err
	}
	// fsync guards against the loss of the machine, which no test survives. A crash of Postgres loses nothing without it.
	settings := map[string]string{"fsync": "off"}
	maps.Copy(settings, extra)
	if err = os.CopyFS(dir, os.DirFS(template)); err == nil {
		pg, err = devstack.StartPostgres(context.Background(), devstack.PostgresOptions{Dir: dir, Settings: settings})
	}
	if err != nil {
		remove()
		return nil, nil, err
	}
	return pg, func() { pg.Crash(); remove() }, nil
}

// postgresTemplate keeps one fresh cluster for each installed Postgres, since copying is far quicker than initdb.
var postgresTemplate = sync.OnceValues(func() (string, error) {
	bin, err := devstack.FindPostgres("")
	if err != nil {
		return "", err
	}
	server, err := os.Stat(filepath.Join(bin, "postgres"))
	if err != nil {
		return "", err
	}
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	build := sha256.Sum256(fmt.Append(nil, bin, server.ModTime().Unix()))
	dir := filepath.Join(cache, "onceward", fmt.Sprintf("cluster-%x", build[:6]))
	return dir, launch.Locked(dir, func() error {
		return devstack.InitPostgres(context.Background(), devstack.PostgresOptions{Dir: dir, Bin: bin})
	})
})

// PgBouncer gives a URL that reaches the same database as the same user, through PgBouncer in transaction mode.
func PgBouncer(t testing.TB, database string) string {
	t.Helper()
	pooler, err := launch.StartPooler(t.Context(), database, filepath.Join(t.TempDir(), "pgbouncer.log"))
	Must(t, err)
	t.Cleanup(pooler.Stop)
	return pooler.URL
}
