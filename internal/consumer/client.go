package consumer

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/onceward/onceward/internal/broker"
	"github.com/onceward/onceward/internal/config"
	"github.com/onceward/onceward/internal/loop"
	"github.com/onceward/onceward/internal/store"
)

// NewClient gives the client through which a process reads streams for a database. A process makes one.
func NewClient(js jetstream.JetStream, db *store.DB, settings config.NATS) *broker.Client {
	// It is remembered because the spool needs it while Postgres is down.
	var known atomic.Pointer[broker.Installation]
	served := watchHeartbeats(db)
	return broker.NewClient(js, func(ctx context.Context) (broker.Installation, error) {
		if us := known.Load(); us != nil {
			return *us, nil
		}
		us, err := describe(ctx, db)
		if err != nil {
			return us, fmt.Errorf("cannot read the database's installation ID: %w", err)
		}
		if us.TakeOver, us.Served = settings.TakeOver, served; us.ID != "" {
			known.Store(&us)
		}
		return us, nil
	})
}

// watchHeartbeats waits for a new heartbeat of release 0.1.0, since a fresh dump has recent ones too.
// It remembers having seen one.
func watchHeartbeats(db *store.DB) func(context.Context) (bool, error) {
	const watchFor, pause = 3 * time.Second, 100 * time.Millisecond
	var seen atomic.Bool
	return func(ctx context.Context) (bool, error) {
		first, err := db.LastFirstReleaseHeartbeat(ctx)
		for end := time.Now().Add(watchFor); err == nil && !seen.Load() && time.Now().Before(end); {
			loop.Sleep(ctx, pause)
			var last time.Time
			if last, err = db.LastFirstReleaseHeartbeat(ctx); err == nil && last.After(first) {
				seen.Store(true)
			}
		}
		if isUnmigrated(err) {
			err = nil
		}
		return seen.Load(), err
	}
}

func describe(ctx context.Context, db *store.DB) (broker.Installation, error) {
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	row, err := db.DescribeInstallation(ctx)
	if !isUnmigrated(err) {
		return broker.Installation{ID: row.ID.String(), Place: row.Place, Upgraded: row.Upgraded}, err
	}
	upgraded, err := db.HasSources(ctx)
	if isUnmigrated(err) {
		err = nil
	}
	return broker.Installation{Upgraded: upgraded}, err
}

func isUnmigrated(err error) bool {
	const noSchema, noTable, noColumn = "3F000", "42P01", "42703"
	state := store.SQLState(err)
	return state == noSchema || state == noTable || state == noColumn
}
