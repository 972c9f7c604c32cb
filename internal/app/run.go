package app

import (
	"context"
	"os"
	"sync"
	"time"

	"go.uber.org/zap"

	sqlfiles "github.com/onceward/onceward/db"
	"github.com/onceward/onceward/internal/dispatch"
	"github.com/onceward/onceward/internal/loop"
	"github.com/onceward/onceward/internal/retention"
	"github.com/onceward/onceward/internal/store"
)

const (
	heartbeatInterval = time.Second
	beatsPerRescue    = 3
	// drainDeadline leaves two seconds of the promised 25 for closing.
	drainDeadline = dispatch.DrainTimeout + 3*time.Second
)

// Run does the background work until ctx ends, and then drains it.
func (a *App) Run(ctx context.Context) error {
	a.run(ctx, func() {})
	return nil
}

// run also waits for closeDoors, which it calls when ctx ends. The heartbeat goes on to the
// last, or other replicas would end the transactions that are draining.
func (a *App) run(ctx context.Context, closeDoors func()) {
	defer a.close()
	beating, stopBeating := context.WithCancel(context.WithoutCancel(ctx))
	var heartbeat, parts sync.WaitGroup
	heartbeat.Go(func() { a.beat(beating) })
	parts.Go(func() { a.dispatcher.Run(ctx) })
	parts.Go(func() { a.webhooks.Run(ctx) })
	parts.Go(func() { _ = a.keys.Run(ctx) })
	parts.Go(func() { retention.Run(ctx, retention.Options{DB: a.db, Catalog: a.catalog, Log: a.Log}) })
	for _, door := range a.consumers {
		parts.Go(func() { door.Run(ctx) })
	}

	<-ctx.Done()
	a.stopping.Store(true)
	a.Log.Info("stopping: the doors are closed, and running work may finish", zap.Duration("within", dispatch.DrainTimeout))
	parts.Go(func() {
		draining, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Duration(a.Config.Drain))
		defer cancel()
		closeDoors()
		a.keys.Drain(draining)
	})
	drained := make(chan struct{})
	go func() {
		parts.Wait()
		close(drained)
	}()
	select {
	case <-drained:
	case <-time.After(drainDeadline):
		a.Log.Warn("some work did not stop in time; its lease will settle it")
	}
	stopBeating()
	heartbeat.Wait()
	a.leave(context.WithoutCancel(ctx))
	a.Log.Info("stopped")
}

func (a *App) join(ctx context.Context) error {
	host, _ := os.Hostname() // Only a label.
	id, err := a.db.JoinReplicas(ctx, store.JoinReplicasParams{Host: host, Version: a.Version, HandlerIds: a.dispatcher.HandlerIDs()})
	a.db.SetReplica(id)
	return err
}

func (a *App) leave(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, time.Second/2)
	defer cancel()
	// Neither matters enough to delay the exit: a replica that stays listed ages out.
	_ = a.inbox.SaveRejections(ctx)
	_ = a.db.LeaveReplicas(ctx, a.db.Replica())
}

// beat says that this replica is alive, and frees the work of those that are not.
func (a *App) beat(ctx context.Context) {
	host, _ := os.Hostname()
	for beats, failing := 0, false; loop.Sleep(ctx, heartbeatInterval); beats++ {
		err := a.beatOnce(ctx, host, beats%beatsPerRescue == 0)
		if err != nil && !failing && ctx.Err() == nil {
			a.Log.Error("the database is failing", zap.Error(err))
		} else if err == nil && failing {
			a.Log.Info("the database is back")
		}
		failing = err != nil
	}
}

func (a *App) beatOnce(ctx context.Context, host string, rescue bool) error {
	ctx, cancel := context.WithTimeout(ctx, 4*time.Second)
	defer cancel()
	err := a.db.Heartbeat(ctx, store.HeartbeatParams{
		ID: a.db.Replica(), Host: host, Version: a.Version,
		Functions: sqlfiles.Digest, Deployment: a.Config.Name, Problems: a.problems.List(),
		HandlerIds: a.dispatcher.HandlerIDs(), OpenBreakers: a.dispatcher.OpenBreakers(),
	})
	if err != nil {
		return err
	}
	if rescue {
		if ended, err := a.db.EndStalledWork(ctx); err != nil {
			a.Log.Warn("cannot end stalled transactions", zap.Error(err))
		} else if ended > 0 {
			a.Log.Warn("ended the transactions of a frozen replica or a lost connection", zap.Int64("count", ended))
		}
	}
	return a.inbox.SaveRejections(ctx)
}
