package dispatch

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"go.uber.org/zap"

	"github.com/onceward/onceward/internal/catalog"
	"github.com/onceward/onceward/internal/config"
	"github.com/onceward/onceward/internal/handler"
	"github.com/onceward/onceward/internal/store"
)

// sharedConns is how many connections the handlers that use the database share by default.
const sharedConns = 24

func (d *Dispatcher) newRunner(h *catalog.Handler) (r *runner, err error) {
	settings := h.Config
	r = &runner{
		Dispatcher: d, handler: h, mode: outsideCall, slots: settings.Concurrency, queue: newQueue(),
		log: d.Log.With(zap.String("source", h.Source.Name), zap.String("handler", h.Name)),
	}
	binding := d.Bindings[h.Name]
	switch {
	case len(settings.SQL) > 0:
		r.mode = batched
		r.sql, err = handler.NewSQL(settings)
	case settings.HTTP != nil:
		r.caller, err = handler.NewHTTP(settings, d.Telemetry)
	case settings.Publish != nil:
		r.caller, err = handler.NewPublish(settings, h.Source.Config.JetStream, d.JetStream, d.Telemetry)
	case binding.Tx != nil:
		r.mode, r.inTx = ownTransaction, binding.Tx
	case binding.Call != nil:
		r.caller = handler.GoCall{Func: binding.Call, Idempotent: settings.Idempotent}
	default:
		err = &config.FieldError{Field: "go", Err: fmt.Errorf(
			"no Go function is bound to it: run your own program, with worker.Main(worker.Tx(%q, ...)) or worker.Call", h.Name)}
	}
	return r, err
}

// refuseStrayBindings catches a function that would never run. One without a handler is
// only logged, since a program may be deployed before its configuration.
func (d *Dispatcher) refuseStrayBindings() error {
	for _, name := range slices.Sorted(maps.Keys(d.Bindings)) {
		if h := d.Catalog.Handlers[name]; h == nil {
			d.Log.Warn("a Go function is bound to no handler: add the handler, with go: {}", zap.String("handler", name))
		} else if h.Config.Go == nil {
			return d.Config.Locate(errors.New("a Go function is bound to this name, but the handler is of another kind: "+
				"give it go: {}, or bind the function to another name"), "handlers", name)
		}
	}
	return nil
}

// Check has Postgres examine every sql handler. It must come before Run.
func (d *Dispatcher) Check(ctx context.Context) (err error) {
	try := d.DB.Trials(ctx)
	var problems []error
	for _, name := range slices.Sorted(maps.Keys(d.Catalog.Handlers)) {
		r := d.runners[d.Catalog.Handlers[name]]
		if r.mode != batched {
			continue
		}
		if err := r.sql.Check(ctx, try); err != nil {
			problems = append(problems, d.Config.Locate(err, "handlers", name))
			continue
		}
		if r.changesSession = r.sql.ChangesSession(); !r.changesSession {
			if r.changesSession, err = d.DB.ReachesSessionState(ctx, r.sql.Words()); err != nil {
				return err
			}
		}
	}
	return errors.Join(problems...)
}

// Connections is how many a pool needs for a configuration's handlers.
func Connections(cfg *config.Config, bindings handler.Bindings) int {
	users, most, total := 0, 0, 0
	for name, h := range cfg.Handlers {
		if len(h.SQL) > 0 || bindings[name].Tx != nil {
			users, most, total = users+1, max(most, h.Concurrency), total+h.Concurrency
		}
	}
	return min(total, max(sharedConns, most+users-1))
}

// shareConnections gives each handler that holds connections a fixed part of the pool,
// so that one that hangs cannot take another's.
func (d *Dispatcher) shareConnections() {
	size := int(d.DB.Pool.Config().MaxConns)
	spare, wanted := max(size-store.CoreConns, size/2), 0
	for _, r := range d.runners {
		if r.mode != outsideCall {
			spare, wanted = spare-1, wanted+r.slots-1
		}
	}
	for _, r := range d.runners {
		if r.mode != outsideCall && wanted > max(spare, 0) {
			r.slots = 1 + (r.slots-1)*max(spare, 0)/wanted
		}
	}
}
