package migrate

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/pressly/goose/v3"

	sqlfiles "github.com/onceward/onceward/db"
	"github.com/onceward/onceward/internal/store"
)

const (
	// stepsTable is not the table in which release 0.1.0 looks for a later version, so that release can still start.
	stepsTable = "onceward.migration_steps"
	// firstFormat is the version of the migration that release 0.1.0 applied.
	firstFormat = 1
)

// state is what a database lacks of this build's schema.
type state struct {
	pending        []int64
	lacksFunctions bool
	// ahead is set where a later release has migrated the database.
	ahead bool
}

func (s state) steps() int {
	if s.lacksFunctions {
		return len(s.pending) + 1
	}
	return len(s.pending)
}

// Pending counts the steps that the database lacks, and changes nothing. A database that this
// build is too old for is an error.
func Pending(ctx context.Context, db *store.DB) (int, error) {
	s, err := inspect(ctx, db, sqlfiles.Migrations)
	return s.steps(), err
}

func inspect(ctx context.Context, db *store.DB, files fs.FS) (s state, err error) {
	if err := refuseLaterFormat(ctx, db); err != nil {
		return s, err
	}
	known, err := versionsOf(files)
	if err != nil {
		return s, err
	}
	applied, err := db.AppliedMigrations(ctx)
	if err != nil && !isMissing(err) {
		return s, fmt.Errorf("database: %w", err)
	}
	s.ahead = len(applied) > 0 && slices.Max(applied) > slices.Max(known)
	s.pending = slices.DeleteFunc(known, func(version int64) bool { return slices.Contains(applied, version) })
	installed, err := db.FunctionsInstalled(ctx)
	s.lacksFunctions = !installed
	return s, err
}

func refuseLaterFormat(ctx context.Context, db *store.DB) error {
	switch installation, err := db.Installation(ctx); {
	case isMissing(err):
	case err != nil:
		return fmt.Errorf("database: %w", err)
	case installation.OldestFormat > sqlfiles.Format:
		return fmt.Errorf("a later release has migrated this database, and it now needs onceward %s or newer: install that",
			installation.OldestRelease)
	}
	return nil
}

func isMissing(err error) bool {
	const noTable, noSchema = "42P01", "3F000"
	return store.SQLState(err) == noTable || store.SQLState(err) == noSchema
}

func versionsOf(files fs.FS) ([]int64, error) {
	names, err := fs.Glob(files, "*.sql")
	versions := []int64{firstFormat}
	for _, name := range names {
		version, misnamed := goose.NumericComponent(name)
		versions, err = append(versions, version), errors.Join(err, misnamed)
	}
	return versions, err
}

// CheckRight fails if the role may not create what a migration needs.
func CheckRight(ctx context.Context, db *store.DB) error {
	if may, err := db.MayMigrate(ctx); err != nil || may {
		return err
	}
	return errors.New("the database needs a migration, and this role may not create tables in the schema onceward: " +
		"have an administrator run CREATE SCHEMA onceward AUTHORIZATION <this role>, " +
		"or run onceward migrate as the schema's owner")
}
