// Package retention keeps the database from growing: it folds counts into rollups, and prunes
// what has outlived its setting. Any number of replicas may run it at once.
package retention

import (
	"context"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/onceward/onceward/internal/catalog"
	"github.com/onceward/onceward/internal/loop"
	"github.com/onceward/onceward/internal/store"
)

const (
	foldEvery = 2 * time.Second
	foldBatch = 20_000

	// A pass runs ten times in the shortest retention, within these bounds.
	shortestPace = 200 * time.Millisecond
	longestPace  = 30 * time.Second

	batchDeadline = time.Minute
)

var limits = store.Limits{Lock: 2 * time.Second, Statement: batchDeadline}

// Options are what retention needs. The catalog must be registered.
type Options struct {
	DB      *store.DB
	Catalog *catalog.Catalog
	Log     *zap.Logger
}

// Run works until ctx ends. It logs a failure and tries again.
func Run(ctx context.Context, options Options) {
	pruner := NewPruner(options)
	var loops sync.WaitGroup
	loops.Go(func() {
		loop.Repeat(ctx, pruner.Log, "folding counts", foldEvery, func(ctx context.Context) error { return Fold(ctx, options.DB) })
	})
	loop.Repeat(ctx, pruner.Log, "pruning", pruner.pace(), pruner.Prune)
	loops.Wait()
}

// Fold moves the counts appended so far into their rollups. With none, it writes nothing.
func Fold(ctx context.Context, db *store.DB) error {
	look, cancel := context.WithTimeout(ctx, batchDeadline)
	defer cancel()
	more, err := db.HasUnfolded(look)
	for more && err == nil {
		err = batch(ctx, db, func(ctx context.Context, q *store.Queries) error {
			folded, err := q.Fold(ctx, foldBatch)
			more = folded == foldBatch
			return err
		})
	}
	return err
}

// batch is one short transaction. Its deadline also ends a wait on a connection that went silent.
func batch(ctx context.Context, db *store.DB, fn func(context.Context, *store.Queries) error) error {
	ctx, cancel := context.WithTimeout(ctx, batchDeadline+5*time.Second)
	defer cancel()
	return db.Tx(ctx, limits, func(q *store.Queries) error { return fn(ctx, q) })
}
