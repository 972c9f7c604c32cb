package store

import (
	"context"
	"sync"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	sqlfiles "github.com/onceward/onceward/db"
)

// On gives the queries on a pool, connection or transaction. Unlike sqlc's New, it points
// them at this build's functions.
func On(db DBTX) *Queries { return New(resolving{db}) }

type resolving struct{ db DBTX }

func (r resolving) Exec(ctx context.Context, sql string, args ...any) (pgconn.CommandTag, error) {
	return r.db.Exec(ctx, resolved(sql), args...)
}

func (r resolving) Query(ctx context.Context, sql string, args ...any) (pgx.Rows, error) {
	return r.db.Query(ctx, resolved(sql), args...)
}

func (r resolving) QueryRow(ctx context.Context, sql string, args ...any) pgx.Row {
	return r.db.QueryRow(ctx, resolved(sql), args...)
}

// resolvedQueries stays small, since only sqlc's constants are resolved.
var resolvedQueries sync.Map

func resolved(query string) string {
	known, ok := resolvedQueries.Load(query)
	if !ok {
		known, _ = resolvedQueries.LoadOrStore(query, sqlfiles.Resolve(query))
	}
	sql, _ := known.(string)
	return sql
}
