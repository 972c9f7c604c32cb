package store

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

// Session is a transaction that users' statements share. Its BEGIN travels with the first
// query that is sent, and its COMMIT with whatever is queued last.
type Session struct {
	Pipeline

	db   *DB
	conn *Conn
	role string
}

// Session starts a durable READ COMMITTED transaction for the middleware. The caller must Release it.
func (db *DB) Session(ctx context.Context, limits Limits) (*Session, error) {
	return db.HandlerSession(ctx, Middleware, limits)
}

// HandlerSession waits for a connection until ctx ends, and queues the start of a durable
// transaction for a handler. The caller must Release it.
func (db *DB) HandlerSession(ctx context.Context, handler string, limits Limits) (*Session, error) {
	conn, err := db.Lend(ctx, handler)
	if err != nil {
		return nil, err
	}
	s := &Session{Pipeline: newPipeline(conn), db: db, conn: conn}
	s.QueueSQL("begin isolation level read committed")
	s.QueueSQL(resolved(beginSession)).QueryRow(func(row pgx.Row) error { return row.Scan(&s.role) })
	s.Limit(limits)
	return s, nil
}

// Conn is the session's connection.
func (s *Session) Conn() *pgx.Conn { return s.conn.Conn.Conn() }

// InTransaction reports whether the transaction is still open, failed or not.
func (s *Session) InTransaction() bool { return s.Conn().PgConn().TxStatus() != 'I' }

// Limit queues new limits for the statements that follow.
func (s *Session) Limit(limits Limits) { Queue(s.Pipeline, (*Queries).BeginWork, s.db.Work(limits)) }

// ResumeRole queues a return to the role that the transaction began with, which users'
// statements may have changed.
func (s *Session) ResumeRole(context.Context) { Queue(s.Pipeline, (*Queries).SetRole, s.role) }

// Commit sends what is queued and commits.
func (s *Session) Commit(ctx context.Context) error {
	s.QueueSQL("commit").Exec(func(tag pgconn.CommandTag) error {
		if tag.String() != "COMMIT" {
			return pgx.ErrTxCommitRollback
		}
		return nil
	})
	return s.Flush(ctx)
}

// Release rolls back whatever is not committed and gives the connection back.
func (s *Session) Release() { s.conn.Release() }

// Recalled reports whether the connection was closed so that a waiting handler could have one.
func (s *Session) Recalled() bool { return s.conn.Recalled() }

// Trials gives a function that runs fn in a transaction like a handler's, and rolls back. It needs no schema.
func (db *DB) Trials(ctx context.Context, handler string, lockWait time.Duration) func(func(*pgconn.PgConn) error) error {
	return func(fn func(*pgconn.PgConn) error) error {
		s, err := db.HandlerSession(ctx, handler, Limits{Lock: lockWait, Statement: 10 * time.Second})
		if err != nil {
			return err
		}
		defer s.Release()
		if err := s.Flush(ctx); err != nil {
			return err
		}
		return fn(s.Conn().PgConn())
	}
}

// QueueResetSession adds ResetSession.
func (s *Session) QueueResetSession() { _ = s.queue.ResetSession(context.Background()) }
