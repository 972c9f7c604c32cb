// Package store is the way to Postgres: the pool, migrations, transactions and sqlc's output.
package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
)

const (
	// CoreConns is how many connections stay free of handlers, for the doors and for upkeep.
	CoreConns = 8
	// defaultConns is the most that a replica holds, unless the URL sets pool_max_conns.
	defaultConns = 64
	// longestStatement bounds those of our own statements that set no limit themselves.
	longestStatement = 10 * time.Minute
	// MinConns is the smallest pool that a server can work with.
	MinConns = 4
)

// DB is a pool with the product's queries.
type DB struct {
	*Queries

	// Pool is outside the connection budget, and so only for setting up.
	Pool *pgxpool.Pool
	// Borrowed is true when the pool belongs to the program that mounted Onceward.
	Borrowed bool

	own     ownConns
	budget  *budget
	replica atomic.Int32
}

// Open makes a pool, without connecting yet. Its size does not depend on the handlers.
func Open(ctx context.Context, url string, _ int) (*DB, error) {
	cfg, err := pgxpool.ParseConfig(url)
	if err != nil {
		// pgx cannot always find the password in a URL that it failed to parse.
		return nil, errors.New("database: not a Postgres URL: write postgres://user:password@host:5432/name, " +
			"with special characters in the password percent-encoded")
	}
	if !strings.Contains(url, "pool_max_conns") {
		cfg.MaxConns = defaultConns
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
	return newDB(pool, int(cfg.MaxConns), false), nil
}

// Borrow uses a pool that its owner closes.
func Borrow(pool *pgxpool.Pool) *DB {
	return newDB(pool, int(pool.Config().MaxConns), true)
}

func newDB(pool *pgxpool.Pool, conns int, borrowed bool) *DB {
	db := &DB{Pool: pool, Borrowed: borrowed, budget: newBudget(conns, !borrowed)}
	db.own = ownConns{db}
	db.Queries = On(db.own)
	return db
}

func isReadOnly(conn *pgconn.PgConn) bool {
	return conn.ParameterStatus("in_hot_standby") == "on" || conn.ParameterStatus("default_transaction_read_only") == "on"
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

// Limits bounds the waits of one transaction.
type Limits struct {
	Lock      time.Duration
	Statement time.Duration
}

// Work gives the arguments of BeginWork, which each of our transactions that takes a lock runs first.
// A zero limit becomes a long one, so that the role's own timeouts do not apply.
func (db *DB) Work(limits Limits) BeginWorkParams {
	statement := cmp.Or(limits.Statement, longestStatement)
	return BeginWorkParams{Replica: db.Replica(), LockMs: Millis(cmp.Or(limits.Lock, statement)), StatementMs: Millis(statement)}
}

// Tx runs fn in a durable READ COMMITTED transaction, and commits if it returns nil.
func (db *DB) Tx(ctx context.Context, limits Limits, fn func(*Queries) error) error {
	return db.transact(ctx, pgx.TxOptions{IsoLevel: pgx.ReadCommitted}, func(q *Queries) error {
		if err := q.BeginWork(ctx, db.Work(limits)); err != nil {
			return err
		}
		return fn(q)
	})
}

// Snapshot runs fn in a read-only transaction whose statements all see the same moment.
func (db *DB) Snapshot(ctx context.Context, fn func(*Queries) error) error {
	return db.transact(ctx, pgx.TxOptions{IsoLevel: pgx.RepeatableRead, AccessMode: pgx.ReadOnly}, func(q *Queries) error {
		if err := q.UseOwnTimeouts(ctx, Millis(longestStatement)); err != nil {
			return err
		}
		return fn(q)
	})
}

func (db *DB) transact(ctx context.Context, options pgx.TxOptions, fn func(*Queries) error) error {
	conn, err := db.acquireOwn(ctx)
	if err != nil {
		return err
	}
	defer conn.Release()
	return pgx.BeginTxFunc(ctx, conn, options, func(tx pgx.Tx) error { return fn(On(tx)) })
}

// Millis gives a duration as Postgres's settings take it, rounded up and at most 24 days.
func Millis(d time.Duration) int32 {
	return int32(min((d + time.Millisecond - 1).Milliseconds(), (24 * 24 * time.Hour).Milliseconds())) //nolint:gosec // Capped.
}
