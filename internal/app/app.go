// Package app wires Onceward's parts together, and starts and stops them in order.
package app

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/nats-io/nats.go/jetstream"
	"go.uber.org/zap"

	"github.com/onceward/onceward/internal/broker"
	"github.com/onceward/onceward/internal/catalog"
	"github.com/onceward/onceward/internal/config"
	"github.com/onceward/onceward/internal/consumer"
	"github.com/onceward/onceward/internal/dispatch"
	"github.com/onceward/onceward/internal/handler"
	"github.com/onceward/onceward/internal/health"
	"github.com/onceward/onceward/internal/idempotency"
	"github.com/onceward/onceward/internal/inbox"
	"github.com/onceward/onceward/internal/migrate"
	"github.com/onceward/onceward/internal/store"
	"github.com/onceward/onceward/internal/telemetry"
	"github.com/onceward/onceward/internal/webhook"
)

// Options are what an App is made from. Only Config is required.
type Options struct {
	Config *config.Config
	Log    *zap.Logger
	// Pool, if set, is used in place of the configured database, and never closed.
	Pool     *pgxpool.Pool
	Bindings handler.Bindings
	Version  string
	// Dev lets the console send a demo event.
	Dev bool
}

// App is one replica.
type App struct {
	Options

	db         *store.DB
	js         jetstream.JetStream
	streams    *broker.Client
	telemetry  *telemetry.Telemetry
	catalog    *catalog.Catalog
	inbox      *inbox.Inbox
	dispatcher *dispatch.Dispatcher
	webhooks   *webhook.Door
	keys       *idempotency.Service
	gateway    *idempotency.Gateway
	consumers  map[string]*consumer.Door
	admin      http.Handler

	problems health.Problems
	database databaseProbe
	stopping atomic.Bool
}

// New checks the configuration and its handlers, migrates the database and registers the
// sources. The caller must then call Run or Serve, which also release what it holds.
func New(ctx context.Context, options Options) (*App, error) {
	a := &App{Options: options}
	err := a.build(ctx)
	if err == nil {
		err = a.prepare(ctx)
	}
	if err != nil {
		a.close()
		return nil, err
	}
	return a, nil
}

// build makes every part that needs nothing from the database.
func (a *App) build(ctx context.Context) (err error) {
	if a.Log == nil {
		a.Log = zap.NewNop()
	}
	cfg := a.Config
	if a.catalog, err = catalog.Compile(cfg); err != nil {
		return err
	}
	if a.Pool != nil {
		a.db = store.Borrow(a.Pool)
	} else if a.db, err = store.Open(ctx, string(cfg.Database), 0); err != nil {
		return err
	}
	if a.db.Pool.Config().MaxConns < store.MinConns {
		return fmt.Errorf("the database pool needs at least %d connections: raise pool_max_conns", store.MinConns)
	}
	if cfg.NATS.URL != "" {
		if a.js, err = broker.Connect(cfg.NATS, a.Log); err != nil {
			return cfg.Locate(err, "nats")
		}
		a.streams = consumer.NewClient(a.js, a.db, cfg.NATS)
	}
	if a.telemetry, err = telemetry.New(ctx); err != nil {
		return err
	}
	a.dispatcher, err = dispatch.New(dispatch.Options{
		DB: a.db, Config: cfg, Catalog: a.catalog, Bindings: a.Bindings, JetStream: a.js, Log: a.Log, Telemetry: a.telemetry,
		Problems: &a.problems,
	})
	if err != nil {
		return err
	}
	a.inbox = inbox.New(inbox.Options{DB: a.db, Log: a.Log, Telemetry: a.telemetry, Queued: a.dispatcher.Queued})
	if a.webhooks, err = webhook.New(webhook.Options{Catalog: a.catalog, Inbox: a.inbox, Log: a.Log, JetStream: a.streams, Spool: cfg.Spool}); err != nil {
		return cfg.Locate(err)
	}
	a.keys = idempotency.NewService(idempotency.ServiceOptions{DB: a.db, Log: a.Log, Telemetry: a.telemetry})
	a.gateway, err = idempotency.NewGateway(idempotency.Options{Service: a.keys, APIs: cfg.APIs})
	if err != nil {
		return cfg.Locate(err)
	}
	return nil
}

// prepare examines the handlers before it registers anything, so that a start that fails
// leaves no rename behind.
func (a *App) prepare(ctx context.Context) (err error) {
	if err := a.reachDatabase(ctx); err != nil {
		return err
	}
	if _, err := migrate.Up(ctx, a.db, a.Log); err != nil {
		return err
	}
	if err := a.dispatcher.Check(ctx); err != nil {
		return err
	}
	if err := a.catalog.Register(ctx, a.db, catalog.Forget{}); err != nil {
		return err
	}
	if fsync, err := a.db.Fsync(ctx); err == nil && !fsync {
		a.Log.Warn("Postgres runs with fsync off, so a crash of its machine can lose acknowledged events")
	}
	if first, err := a.db.OurSchemaComesFirst(ctx); err == nil && first {
		a.Log.Warn("the schema onceward is first on this role's search_path, so the role's other programs would find " +
			"and create tables there: run ALTER ROLE CURRENT_USER SET search_path = public")
	}
	a.openConsumers()
	if err := consumer.Claim(ctx, a.consumers); err != nil {
		return a.Config.Locate(err)
	}
	if err := a.webhooks.ClaimSpool(ctx); err != nil {
		return a.Config.Locate(err)
	}
	if a.admin, err = a.newAdmin(); err != nil {
		return err
	}
	return a.join(ctx)
}

func (a *App) reachDatabase(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 15*time.Second)
	defer cancel()
	if err := a.db.Pool.Ping(ctx); err != nil {
		return a.Config.Locate(fmt.Errorf("cannot reach Postgres: %w. Fix the URL, or run \"onceward dev\" for a private database", err), "database")
	}
	return nil
}

func (a *App) openConsumers() {
	a.consumers = map[string]*consumer.Door{}
	for name, source := range a.catalog.Sources {
		if source.Config.JetStream != nil {
			a.consumers[name] = consumer.New(source, a.streams, a.inbox, a.Log)
		}
	}
}

// Keys makes the Idempotency-Key middleware.
func (a *App) Keys() *idempotency.Service { return a.keys }

// Check finds what would stop a start, and changes nothing. What a server would wait for,
// such as a missing stream, is only logged.
func Check(ctx context.Context, options Options) error {
	a := &App{Options: options}
	defer a.close()
	if err := a.build(ctx); err != nil {
		return err
	}
	if err := a.reachDatabase(ctx); err != nil {
		return err
	}
	pending, err := migrate.Pending(ctx, a.db)
	if err != nil {
		return err
	}
	problems := []error{a.dispatcher.Check(ctx)}
	if pending == 0 {
		problems = append(problems, a.catalog.Check(ctx, a.db, catalog.Forget{}))
	} else {
		problems = append(problems, migrate.CheckRight(ctx, a.db))
	}
	a.openConsumers()
	if a.streams != nil {
		if err := a.streams.Check(ctx); err != nil {
			return errors.Join(append(problems, a.Config.Locate(err, "nats"))...)
		}
	}
	for _, door := range a.consumers {
		problems = append(problems, a.Config.Locate(door.Check(ctx)))
	}
	problems = append(problems, a.Config.Locate(a.webhooks.CheckSpool(ctx)))
	return errors.Join(problems...)
}

func (a *App) close() {
	if a.js != nil {
		a.js.Conn().Close()
	}
	if a.db != nil {
		a.db.Close()
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	_ = a.telemetry.Shutdown(ctx) // Spans that cannot be sent in time are not worth a late exit.
}
