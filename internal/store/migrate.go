package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"strconv"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/pressly/goose/v3"

	sqlfiles "github.com/onceward/onceward/db"
)

// Migrate brings the schema "onceward" up to this build's version, and counts the
// migrations that it applied. Any number of replicas may call it at once.
func (db *DB) Migrate(ctx context.Context) (int, error) {
	if pending, err := db.PendingMigrations(ctx); err != nil || pending == 0 {
		return 0, err
	}
	if err := db.CheckRightToMigrate(ctx); err != nil {
		return 0, err
	}
	migrations, err := loadMigrations()
	if err != nil {
		return 0, err
	}
	conn := stdlib.OpenDBFromPool(db.Pool)
	defer func() { _ = conn.Close() }()
	provider, err := goose.NewProvider(goose.DialectPostgres, conn, nil, goose.WithDisableGlobalRegistry(true),
		goose.WithGoMigrations(migrations...), goose.WithTableName("onceward.migrations"))
	if err != nil {
		return 0, err
	}
	// A transaction's lock, unlike a session's or a table's, works under PgBouncer and dies with its holder.
	var results []*goose.MigrationResult
	err = pgx.BeginFunc(ctx, db.Pool, func(tx pgx.Tx) error {
		if err := New(tx).LockSetup(ctx); err != nil {
			return err
		}
		if err := db.createSchema(ctx); err != nil {
			return err
		}
		results, err = provider.Up(ctx)
		return err
	})
	if err != nil {
		return 0, fmt.Errorf("migrating the schema \"onceward\": %w", err)
	}
	return len(results), nil
}

// PendingMigrations counts the migrations that the database lacks, and changes nothing.
// A database that a later release has migrated is an error.
func (db *DB) PendingMigrations(ctx context.Context) (int, error) {
	migrations, err := loadMigrations()
	if err != nil {
		return 0, err
	}
	const noTable, noSchema = "42P01", "3F000"
	version, err := db.SchemaVersion(ctx)
	if state := SQLState(err); err != nil && state != noTable && state != noSchema {
		return 0, fmt.Errorf("database: %w", err)
	}
	if known := int64(len(migrations)); version > known {
		return 0, fmt.Errorf("the database has schema version %d, and this onceward knows only %d: install the later release", version, known)
	}
	return len(migrations) - int(version), nil
}

// createSchema looks first, since "if not exists" still needs the right to create schemas.
func (db *DB) createSchema(ctx context.Context) error {
	if exists, err := db.SchemaExists(ctx); err != nil || exists {
		return err
	}
	return db.CreateSchema(ctx)
}

// CheckRightToMigrate fails if the role may not create what a migration needs.
func (db *DB) CheckRightToMigrate(ctx context.Context) error {
	if may, err := db.MayMigrate(ctx); err != nil || may {
		return err
	}
	return errors.New("the database needs a migration, and this role may not create tables in the schema onceward: " +
		"have an administrator run CREATE SCHEMA onceward AUTHORIZATION <this role>, or run onceward migrate as the schema's owner")
}

func loadMigrations() ([]*goose.Migration, error) {
	folders, err := fs.ReadDir(sqlfiles.Migrations, "migrations")
	if err != nil {
		return nil, err
	}
	migrations := make([]*goose.Migration, len(folders))
	for i, folder := range folders {
		version, err := strconv.ParseInt(folder.Name(), 10, 64)
		if err != nil {
			return nil, err
		}
		up := func(ctx context.Context, tx *sql.Tx) error { return runFolder(ctx, tx, folder.Name()) }
		migrations[i] = goose.NewGoMigration(version, &goose.GoFunc{RunTx: up}, nil)
	}
	return migrations, nil
}

func runFolder(ctx context.Context, tx *sql.Tx, folder string) error {
	files, err := fs.Glob(sqlfiles.Migrations, path.Join("migrations", folder, "*.sql"))
	if err != nil {
		return err
	}
	for _, file := range files {
		text, err := fs.ReadFile(sqlfiles.Migrations, file)
		if err != nil {
			return err
		}
		if _, err := tx.ExecContext(ctx, string(text)); err != nil {
			return fmt.Errorf("%s: %w", file, err)
		}
	}
	return nil
}
