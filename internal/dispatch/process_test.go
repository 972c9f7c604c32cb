package dispatch_test

import (
	"context"
	"fmt"
	"sync"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"go.uber.org/zap"

	"github.com/onceward/onceward/internal/catalog"
	"github.com/onceward/onceward/internal/config"
	"github.com/onceward/onceward/internal/dispatch"
	"github.com/onceward/onceward/internal/event"
	"github.com/onceward/onceward/internal/handler"
	"github.com/onceward/onceward/internal/health"
	"github.com/onceward/onceward/internal/inbox"
	"github.com/onceward/onceward/internal/store"
	"github.com/onceward/onceward/internal/testbed"
)

// process runs dispatchers inside the test, on a database of its own.
type process struct {
	t   *testing.T
	url string
	db  *store.DB
	// app is the application's own pool.
	app      *pgxpool.Pool
	bindings handler.Bindings
	shared   dispatch.Shared
	problems health.Problems
}

func newProcess(t *testing.T, schema string) *process {
	t.Helper()
	url := testbed.Database(t)
	p := &process{t: t, app: testbed.Pool(t, url), url: url}
	testbed.Exec(t, p.app, effects+schema)
	p.db = testbed.Store(t, url)
	return p
}

// replica is another process on the same database.
func (p *process) replica() *process {
	return &process{t: p.t, url: p.url, db: testbed.Store(p.t, p.url), app: p.app, bindings: p.bindings}
}

// generation is one configuration of a process.
type generation struct {
	*process

	dispatcher *dispatch.Dispatcher
	inbox      *inbox.Inbox
	source     *catalog.Source
	// cancel begins the drain, and stop waits for it.
	cancel, stop func()
}

// load prepares the handlers of the source shop, and does not run them yet.
func (p *process) load(handlers string) *generation {
	p.t.Helper()
	ctx := p.t.Context()
	given := config.Given{Database: "postgres://unused"}
	cfg, err := given.Parse("onceward.yaml", []byte(shop+handlers), config.Everything)
	testbed.Must(p.t, err)
	compiled, err := catalog.Compile(cfg)
	testbed.Must(p.t, err)
	d, err := dispatch.New(dispatch.Options{
		DB: p.db, Config: cfg, Catalog: compiled, Bindings: p.bindings, Log: zap.NewNop(),
		Shared: &p.shared, Problems: &p.problems,
	})
	testbed.Must(p.t, err)
	testbed.Must(p.t, d.Check(ctx))
	testbed.Must(p.t, compiled.Register(ctx, p.db, catalog.Forget{}))
	return &generation{
		process: p, dispatcher: d, source: compiled.Sources["shop"],
		inbox: inbox.New(inbox.Options{DB: p.db, Queued: d.Queued}),
	}
}

func (g *generation) run() *generation {
	ctx, cancel := context.WithCancel(g.t.Context())
	var running sync.WaitGroup
	running.Go(func() { g.dispatcher.Run(ctx) })
	g.cancel, g.stop = cancel, func() {
		cancel()
		running.Wait()
	}
	g.t.Cleanup(g.stop)
	return g
}

// admit stores events in one commit. Their IDs count from first, and members gives the rest of each body.
func (g *generation) admit(first, count int, members func(id int) string) *generation {
	g.t.Helper()
	messages := make([]event.Message, count)
	for i := range messages {
		messages[i].Body = fmt.Appendf(nil, `{"id":"%d"%s}`, first+i, members(first+i))
	}
	_, err := g.inbox.Admit(g.t.Context(), g.source, event.JetStream, messages...)
	testbed.Must(g.t, err)
	return g
}

func (p *process) exec(sql string) {
	p.t.Helper()
	testbed.Exec(p.t, p.app, sql)
}

func (p *process) await(want int, query string) {
	p.t.Helper()
	testbed.AwaitCount(p.t, p.app, want, query)
}

func (p *process) awaitIdle() {
	p.t.Helper()
	p.await(0, "select count(*) from onceward.deliveries where not dead")
}

func (p *process) expect(want int, query string) {
	p.t.Helper()
	if got := testbed.Count(p.t, p.app, query); got != want {
		p.t.Errorf("%s gives %d, want %d", query, got, want)
	}
}

// hold runs a statement in a transaction of the application's, which stays open.
func hold(t *testing.T, pool *pgxpool.Pool, sql string) pgx.Tx {
	t.Helper()
	tx, err := pool.Begin(t.Context())
	testbed.Must(t, err)
	t.Cleanup(func() { _ = tx.Rollback(context.WithoutCancel(t.Context())) })
	_, err = tx.Exec(t.Context(), sql)
	testbed.Must(t, err)
	return tx
}

func (p *process) text(query string) (text string) {
	p.t.Helper()
	testbed.Must(p.t, p.app.QueryRow(p.t.Context(), "select coalesce(("+query+"), '')").Scan(&text))
	return text
}

// databaseDefault is SQL that gives new connections a setting, as ALTER ROLE does for a role's.
func databaseDefault(setting string) string {
	return fmt.Sprintf("do $$ begin execute format($q$alter database %%I set %s$q$, current_database()); end $$;", setting)
}

// newRole is SQL that makes a role, of which all of the cluster's databases share one.
func newRole(name string) string {
	return fmt.Sprintf(`do $$ begin create role %s; exception when duplicate_object or unique_violation then end $$;
		grant all on all tables in schema public to %[1]s; grant all on all sequences in schema public to %[1]s;`, name)
}
