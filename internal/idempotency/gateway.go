package idempotency

import (
	"context"
	"net/http"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/onceward/onceward/internal/config"
	"github.com/onceward/onceward/internal/loop"
	"github.com/onceward/onceward/internal/outbound"
	"github.com/onceward/onceward/internal/store"
	"github.com/onceward/onceward/internal/telemetry"
)

const (
	idleConns  = 1024
	pruneEvery = 5 * time.Second
	pruneBatch = 2000
	drainLimit = 20 * time.Second
)

// Options is what a Gateway needs. APIs may be empty, and Telemetry nil.
type Options struct {
	DB        *store.DB
	APIs      map[string]*config.API
	Log       *zap.Logger
	Telemetry *telemetry.Telemetry
}

// Gateway stands in front of the configured APIs, makes middleware, and prunes the keys of both.
type Gateway struct {
	db        *store.DB
	log       *zap.Logger
	telemetry *telemetry.Telemetry
	routes    []*route
	ledger    *ledger
	transport *outbound.Transport
	budget    budget
	// keyed counts the requests in progress that have a key.
	keyed atomic.Int64
	// sessions has a slot for each transaction that middleware may keep open.
	sessions chan struct{}
}

// NewGateway checks the APIs' settings. It does not use the database yet.
func NewGateway(options Options) (*Gateway, error) {
	routes, err := newRoutes(options.APIs)
	if err != nil {
		return nil, err
	}
	// A borrowed logger's own "caller" field would clash with the request's.
	options.Log = options.Log.WithOptions(zap.WithCaller(false))
	conns := options.DB.Pool.Config().MaxConns
	return &Gateway{
		db: options.DB, log: options.Log, telemetry: options.Telemetry, routes: routes,
		ledger:    newLedger(options.DB, options.Log),
		transport: outbound.NewTransport(idleConns),
		// Some connections stay free to tell copies at once that their key is in use.
		sessions: make(chan struct{}, max(1, conns-max(1, conns/4))),
	}, nil
}

// Wrap serves the APIs' paths, and leaves every other to next.
func (g *Gateway) Wrap(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		rt, isClear := match(g.routes, rawPath(r))
		if rt == nil {
			next.ServeHTTP(w, r)
			return
		}
		rt.dropUntrusted(r.Header)
		g.serve(&rt.policy, w, r, func(x *exchange) *refusal {
			if !isClear {
				return &pathUnclear
			}
			return g.proxy(rt, x)
		})
	})
}

// Run prunes expired keys until ctx ends. It then waits for the requests that have a key, and for
// outcomes that are not yet written, since the database may close once it returns.
func (g *Gateway) Run(ctx context.Context) {
	loop.Repeat(ctx, g.log, "pruning idempotency keys", pruneEvery, g.prune)
	awaitZero(&g.keyed, drainLimit)
	g.ledger.close()
	g.transport.CloseIdleConnections()
}

func awaitZero(count *atomic.Int64, limit time.Duration) {
	for began := time.Now(); count.Load() > 0 && time.Since(began) < limit; {
		time.Sleep(20 * time.Millisecond)
	}
}

func (g *Gateway) prune(ctx context.Context) error {
	for {
		batchCtx, cancel := context.WithTimeout(ctx, time.Minute)
		pruned, err := g.db.Pipeline(store.Limits{Lock: time.Second}).PruneRequests(batchCtx, pruneBatch)
		cancel()
		if err != nil || pruned < pruneBatch {
			return err
		}
	}
}
