// Package store is the way to Postgres: the pool, migrations, transactions and sqlc's output.
package store

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
)

const (
	// CoreConns is how many connections stay free of handlers, for the doors and for upkeep.
	CoreConns = 8
	// MinConns is the smallest pool that a server can work with.
	MinConns = 4
)

// DB is a pool with the product's queries.
type DB struct {
	*Queries

	Pool *pgxpool.Pool
	// Borrowed is true when the pool belongs to the program that mounted Onceward.
	Borrowed bool

	replica atomic.Int32
}

// Open makes a pool, without connecting yet. It holds CoreConns and handlerConns more,
// unless the URL sets pool_max_conns.
func Open(ctx context.Context, url string, handlerConns int) (*DB, error) {
	cfg, err := pgxpool.ParseConfig(url)
	if err != nil {
		// pgx cannot always find the password in a URL that it failed to parse.
		return nil, errors.New("database: not a Postgres URL: write postgres://user:password@host:5432/name, " +
			"with special characters in the password percent-encoded")
	}
	if !strings.Contains(url, "pool_max_conns") {
		cfg.MaxConns = int32(CoreConns + handlerConns) //nolint:gosec // Bounded by the configuration's limits.
	}
	cfg.MaxConnIdleTime = time.Minute
	cfg.PingTimeout = time.Second
	if cfg.ConnConfig.ConnectTimeout == 0 {
		cfg.ConnConfig.ConnectTimeout = 5 * time.Second
	}
	if cfg.ConnConfig.RuntimeParams["application_name"] == "" {
		cfg.ConnConfig.RuntimeParams["application_name"] = "onceward"
	}
	pool, err := pgxpool.NewWithConfig(ctx, cfg)
	if err != nil {
		return nil, fmt.Errorf("database: %w", err)
	}
	return &DB{Queries: On(pool), Pool: pool}, nil
}

// Borrow uses a pool that its owner closes.
func Borrow(pool *pgxpool.Pool) *DB {
	return &DB{Queries: On(pool), Pool: pool, Borrowed: true}
}

// Close closes the pool, unless it is borrowed. It does not wait long for a server that is gone.
func (db *DB) Close() {
	if db.Borrowed {
		return
	}
	closed := make(chan struct{})
	go func() {
		db.Pool.Close()
		close(closed)
	}()
	select {
	case <-closed:
	case <-time.After(time.Second):
	}
}

// Replica is this process's row in the replicas table, or 0 in an operator's command.
func (db *DB) Replica() int32 { return db.replica.Load() }

// SetReplica marks later transactions as that replica's.
func (db *DB) SetReplica(id int32) { db.replica.Store(id) }

// Limits bounds the waits of one transaction. A zero leaves the server's setting.
type Limits struct {
	Lock      time.Duration
	Statement time.Duration
}

// Work gives the arguments of BeginWork, which every transaction that takes a lock runs first.
func (db *DB) Work(limits Limits) BeginWorkParams {
	return BeginWorkParams{Replica: db.Replica(), LockMs: Millis(limits.Lock), StatementMs: Millis(limits.Statement)}
}

// Tx runs fn in a durable READ COMMITTED transaction, and commits if it returns nil.
func (db *DB) Tx(ctx context.Context, limits Limits, fn func(*Queries) error) error {
	return pgx.BeginTxFunc(ctx, db.Pool, pgx.TxOptions{IsoLevel: pgx.ReadCommitted}, func(tx pgx.Tx) error {
		q := On(tx)
		if err := q.BeginWork(ctx, db.Work(limits)); err != nil {
			return err
		}
		return fn(q)
	})
}

// Millis gives a duration as Postgres's settings take it, rounded up and at most 24 days.
func Millis(d time.Duration) int32 {
	return int32(min((d + time.Millisecond - 1).Milliseconds(), (24 * 24 * time.Hour).Milliseconds())) //nolint:gosec // Capped.
}
