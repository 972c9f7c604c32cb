// Package dispatch runs handlers on their deliveries, and settles what comes of each attempt.
package dispatch

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"go.uber.org/zap"

	"github.com/onceward/onceward/internal/catalog"
	"github.com/onceward/onceward/internal/config"
	"github.com/onceward/onceward/internal/handler"
	"github.com/onceward/onceward/internal/inbox"
	"github.com/onceward/onceward/internal/store"
	"github.com/onceward/onceward/internal/telemetry"
)

const (
	// queryTimeout bounds each of the dispatcher's own statements.
	queryTimeout = 10 * time.Second
	// DrainTimeout is how long running attempts may go on after the order to stop.
	DrainTimeout = 20 * time.Second
)

// Options are a dispatcher's parts. JetStream is needed only by publish handlers.
type Options struct {
	DB        *store.DB
	Config    *config.Config
	Catalog   *catalog.Catalog
	Bindings  handler.Bindings
	JetStream jetstream.JetStream
	Log       *zap.Logger
	Telemetry *telemetry.Telemetry
}

// Dispatcher has a runner for each handler. They share nothing that one could use up, so a
// failing handler never slows a healthy one.
type Dispatcher struct {
	Options

	runners map[*catalog.Handler]*runner
	recent  recentEvents
}

// New builds every handler, without touching the database.
func New(options Options) (*Dispatcher, error) {
	d := &Dispatcher{Options: options, runners: map[*catalog.Handler]*runner{}}
	for _, name := range slices.Sorted(maps.Keys(d.Catalog.Handlers)) {
		h := d.Catalog.Handlers[name]
		r, err := d.newRunner(h)
		if err != nil {
			return nil, d.Config.Locate(err, "handlers", name)
		}
		d.runners[h] = r
	}
	for h, r := range d.runners {
		if h.After != nil {
			d.runners[h.After].followers = append(d.runners[h.After].followers, r)
		}
	}
	return d, d.refuseStrayBindings()
}

// Queued is the inbox's hint of new work. Polling finds the same work without it, later.
func (d *Dispatcher) Queued(work []inbox.Work, due time.Time) {
	d.recent.add(work)
	var last *catalog.Handler
	for _, w := range work {
		if w.Handler != last && w.Predecessor == 0 {
			d.runners[w.Handler].queue.wake(live, due)
			last = w.Handler
		}
	}
}

// HandlerIDs lists the handlers that this replica runs.
func (d *Dispatcher) HandlerIDs() []int32 { return d.idsWhere(func(*runner) bool { return true }) }

// OpenBreakers lists the handlers whose circuit breaker is open on this replica.
func (d *Dispatcher) OpenBreakers() []int32 {
	return d.idsWhere(func(r *runner) bool { return r.breaker.isOpen.Load() })
}

func (d *Dispatcher) idsWhere(keep func(*runner) bool) []int32 {
	ids := []int32{}
	for h, r := range d.runners {
		if keep(r) {
			ids = append(ids, h.ID)
		}
	}
	return ids
}

// Run works until ctx ends. It then starts nothing more, and returns when the running
// attempts are settled; those that outlast DrainTimeout are cancelled.
func (d *Dispatcher) Run(ctx context.Context) {
	if len(d.runners) == 0 {
		return
	}
	attempts, cancelAttempts := context.WithCancel(context.WithoutCancel(ctx))
	defer cancelAttempts()
	context.AfterFunc(ctx, func() { time.AfterFunc(DrainTimeout, cancelAttempts) })

	d.shareConnections()
	var running sync.WaitGroup
	for _, r := range d.runners {
		r.attempts = attempts
		if r.mode == batched {
			running.Go(func() { newBatchLoop(r).run(ctx) })
		} else {
			running.Go(func() { newLeaseLoop(r).run(ctx) })
		}
	}
	d.watch(ctx)
	running.Wait()
}
