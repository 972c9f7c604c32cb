package store

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
)

// Session is a transaction that users' statements share. Its BEGIN travels with the first
// query that returns rows, and its COMMIT with the last that do not.
type Session struct {
	Pipeline

	db   *DB
	conn *pgxpool.Conn
	role string
}

// Session takes a connection and queues the start of a durable READ COMMITTED transaction.
// The caller must Release it.
func (db *DB) Session(ctx context.Context, limits Limits) (*Session, error) {
	conn, err := db.Pool.Acquire(ctx)
	if err != nil {
		return nil, err
	}
	s := &Session{Pipeline: newPipeline(conn), db: db, conn: conn}
	s.begin(db.usersWork(limits)).Query(func(rows pgx.Rows) error {
		if rows.Next() {
			s.role = string(rows.RawValues()[0])
		}
		return nil
	})
	return s, nil
}

func (db *DB) usersWork(limits Limits) BeginWorkParams {
	work := db.Work(limits)
	work.ForUsers = true
	return work
}

// Conn is the session's connection.
func (s *Session) Conn() *pgx.Conn { return s.conn.Conn() }

// InTransaction reports whether the transaction is still open, failed or not.
func (s *Session) InTransaction() bool { return s.Conn().PgConn().TxStatus() != 'I' }

// Limit queues new limits for the statements that follow.
func (s *Session) Limit(limits Limits) { s.beginWork(s.db.usersWork(limits)) }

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
func (s *Session) Release() { release(s.conn) }

func release(conn *pgxpool.Conn) {
	defer conn.Release() // The pool drops a connection that is still busy or in a transaction.
	if wire := conn.Conn().PgConn(); wire.TxStatus() != 'I' && !wire.IsBusy() && !wire.IsClosed() {
		ctx, cancel := context.WithTimeout(context.Background(), time.Second)
		defer cancel()
		_, _ = conn.Exec(ctx, "rollback")
	}
}

// Trials gives a function that runs fn with the search path that a Session has, and rolls
// back. It needs no schema.
func (db *DB) Trials(ctx context.Context) func(fn func(*pgconn.PgConn) error) error {
	migrated, _ := db.FunctionsInstalled(ctx) // The trial itself meets the same error.
	return func(fn func(*pgconn.PgConn) error) error {
		tx, err := db.Pool.Begin(ctx)
		if err != nil {
			return err
		}
		defer func() { _ = tx.Rollback(ctx) }()
		if migrated {
			if err := On(tx).BeginWork(ctx, db.usersWork(Limits{Lock: time.Minute})); err != nil {
				return err
			}
		}
		return fn(tx.Conn().PgConn())
	}
}

// QueueResetSession adds ResetSession.
func (s *Session) QueueResetSession() { _ = s.queue.ResetSession(context.Background()) }
