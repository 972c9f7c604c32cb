package idempotency

import (
	"cmp"
	"context"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/onceward/onceward/internal/budget"
	"github.com/onceward/onceward/internal/config"
	"github.com/onceward/onceward/internal/loop"
	"github.com/onceward/onceward/internal/outbound"
	"github.com/onceward/onceward/internal/store"
	"github.com/onceward/onceward/internal/telemetry"
)

// MaxRequests is how many requests a process works on at once.
const MaxRequests = 8192

const (
	// The bodies of requests, and of responses on their way to a client, share sharedBodyBytes.
	// smallBodyBytes comes on top, so that large bodies cannot keep small ones out.
	sharedBodyBytes = 144 << 20
	smallBodyBytes  = 32 << 20

	idleConns  = 1024
	pruneEvery = 5 * time.Second
	pruneBatch = 2000
)

// ServiceOptions is what a Service needs. Telemetry may be nil.
type ServiceOptions struct {
	DB        *store.DB
	Log       *zap.Logger
	Telemetry *telemetry.Telemetry
	// Deployment is the configuration's name, and Was its former one. The middleware's keys belong to it.
	Deployment, Was string
}

// Service is what a process's gateways and middleware share: the group commit, the limits and the
// connections to upstreams. A process makes one, and it outlives every reload.
type Service struct {
	db         *store.DB
	log        *zap.Logger
	telemetry  *telemetry.Telemetry
	middleware registration
	ledger     *ledger
	transport  *outbound.Transport
	bodies     *budget.Budget
	responses  responseMemory
	requests   atomic.Int64
	// keyed counts the requests in progress that have a key.
	keyed atomic.Int64
}

// NewService starts nothing, and does not use the database yet.
func NewService(options ServiceOptions) *Service {
	// A borrowed logger's own "caller" field would clash with the request's.
	log := options.Log.WithOptions(zap.WithCaller(false))
	return &Service{
		db: options.DB, log: log, telemetry: options.Telemetry,
		middleware: registration{
			db: options.DB, deployment: cmp.Or(options.Deployment, config.DefaultName), was: options.Was,
		},
		ledger:    newLedger(options.DB, log),
		transport: outbound.NewTransport(idleConns),
		bodies:    budget.New(sharedBodyBytes, smallBodyBytes), responses: newResponseMemory(),
	}
}

// Run prunes expired keys until ctx ends. It returns sooner only to refuse middleware whose key space
// has changed, which must stop the process.
func (s *Service) Run(ctx context.Context) error {
	var pruning sync.WaitGroup
	defer pruning.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	pruning.Go(func() { loop.Repeat(ctx, s.log, "pruning idempotency keys", pruneEvery, s.prune) })
	return s.middleware.watch(ctx)
}

// Drain waits for the requests that have a key until ctx ends, and then briefly for outcomes that are
// not yet written. Call it once no new request can arrive, and before the database closes.
func (s *Service) Drain(ctx context.Context) {
	awaitZero(ctx, &s.keyed)
	s.ledger.close(ctx)
	s.transport.CloseIdleConnections()
}

func awaitZero(ctx context.Context, count *atomic.Int64) {
	for count.Load() > 0 {
		if !loop.Sleep(ctx, 20*time.Millisecond) {
			return
		}
	}
}

func (s *Service) prune(ctx context.Context) error {
	for {
		batchCtx, cancel := context.WithTimeout(ctx, time.Minute)
		pruned, err := s.db.Pipeline(store.Limits{Lock: time.Second}).PruneRequests(batchCtx, pruneBatch)
		cancel()
		if err != nil || pruned < pruneBatch {
			return err
		}
	}
}
