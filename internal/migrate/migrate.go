// Package migrate brings the schema "onceward" up to this build, while other replicas keep serving.
package migrate

import (
	"context"
	"database/sql"
	"fmt"
	"io/fs"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/pressly/goose/v3"
	"go.uber.org/zap"

	sqlfiles "github.com/onceward/onceward/db"
	"github.com/onceward/onceward/internal/loop"
	"github.com/onceward/onceward/internal/store"
)

const (
	// retryPause lets the traffic that queued behind an attempt drain before the next one.
	retryPause = 500 * time.Millisecond
	// maxLockWait is how long one migration goes on trying for its locks.
	maxLockWait = 10 * time.Minute
	turnPause   = 50 * time.Millisecond
)

// Up applies what the database lacks, and counts the steps. Any number of replicas may call it at once.
func Up(ctx context.Context, db *store.DB, log *zap.Logger) (int, error) {
	return migrator{db: db, log: log, files: sqlfiles.Migrations}.up(ctx)
}

type migrator struct {
	db    *store.DB
	log   *zap.Logger
	files fs.FS
	// pool is open while this replica tries to migrate.
	pool *pgxpool.Pool
}

func (m migrator) up(ctx context.Context) (applied int, err error) {
	for waits := 0; ; waits++ {
		if s, err := inspect(ctx, m.db, m.files); err != nil || s.steps() == 0 {
			return applied, err
		}
		if err := CheckRight(ctx, m.db); err != nil {
			return 0, err
		}
		if applied, err = m.applyInTurn(ctx); err != nil {
			return 0, fmt.Errorf("migrating the schema \"onceward\": %w", err)
		} else if applied > 0 {
			return applied, nil
		}
		if waits == int(time.Second/turnPause) {
			m.log.Info("waiting for another replica to finish the migration")
		}
		loop.Sleep(ctx, turnPause)
	}
}

// applyInTurn does nothing while another replica migrates. Its lock belongs to a transaction that
// stays open beside the work: unlike a session's, that works under PgBouncer and dies with its holder.
func (m migrator) applyInTurn(ctx context.Context) (_ int, err error) {
	if m.pool, err = m.db.MigrationPool(ctx); err != nil {
		return 0, err
	}
	defer m.pool.Close()
	tx, err := m.pool.BeginTx(ctx, pgx.TxOptions{IsoLevel: pgx.ReadCommitted})
	if err != nil {
		return 0, err
	}
	defer func() { _ = tx.Rollback(ctx) }()
	if locked, err := store.On(tx).TryLockMigrations(ctx); err != nil || !locked {
		return 0, err
	}
	// This also drops the last statement's snapshot, which a concurrent index build would wait for.
	if err := store.On(tx).KeepIdleTransaction(ctx); err != nil {
		return 0, err
	}
	s, err := inspect(ctx, m.db, m.files)
	if err != nil {
		return 0, err
	}
	if err := m.applyFiles(ctx, s.pending); err != nil || !s.lacksFunctions {
		return len(s.pending), err
	}
	return s.steps(), m.installFunctions(ctx, !s.ahead)
}

func (m migrator) applyFiles(ctx context.Context, versions []int64) error {
	// It looks first, since "if not exists" still needs the right to create schemas.
	exists, err := m.db.SchemaExists(ctx)
	if err == nil && !exists {
		err = m.db.CreateSchema(ctx)
	}
	if err != nil {
		return err
	}
	released, err := m.db.TableExists(ctx, "onceward.keys")
	if err != nil {
		return err
	}
	first := goose.NewGoMigration(firstFormat, &goose.GoFunc{RunTx: func(ctx context.Context, tx *sql.Tx) (err error) {
		if !released {
			_, err = tx.ExecContext(ctx, sqlfiles.FirstFormat)
		}
		return err
	}}, nil)
	conn := stdlib.OpenDBFromPool(m.pool)
	defer func() { _ = conn.Close() }()
	provider, err := goose.NewProvider(goose.DialectPostgres, conn, m.files,
		goose.WithDisableGlobalRegistry(true), goose.WithGoMigrations(first), goose.WithTableName(stepsTable))
	for _, version := range versions {
		if err == nil {
			err = m.applyFile(ctx, provider, version)
		}
	}
	return err
}

// applyFile tries again whenever the file gives up on a lock, as each does quickly.
func (m migrator) applyFile(ctx context.Context, provider *goose.Provider, version int64) error {
	for began, tries := time.Now(), 0; ; tries++ {
		_, err := provider.ApplyVersion(ctx, version, true)
		if !store.IsContention(err) {
			return err
		}
		if tries == 0 {
			m.log.Info("the migration is waiting for a table that is in use", zap.Int64("version", version))
		}
		if time.Since(began) > maxLockWait || !loop.Sleep(ctx, retryPause) {
			return fmt.Errorf("%w: end the long transaction that uses Onceward's tables, and start again", err)
		}
	}
}

// installFunctions adds this build's set. It leaves the shared ones to a later release that has been here.
func (m migrator) installFunctions(ctx context.Context, shared bool) error {
	// Unchecked bodies may call each other in any order.
	text := "set local check_function_bodies = off;" + sqlfiles.Resolve(sqlfiles.Functions)
	if shared {
		text = sqlfiles.SharedFunctions + text
	}
	return pgx.BeginFunc(ctx, m.pool, func(tx pgx.Tx) error {
		if _, err := tx.Exec(ctx, text); err != nil {
			return err
		}
		if err := store.On(tx).RecordFunctions(ctx, sqlfiles.Digest); err != nil {
			return err
		}
		return store.On(tx).DropUnusedFunctions(ctx)
	})
}
