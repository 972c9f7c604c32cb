package testbed

import (
	"testing"

	"go.uber.org/zap"

	"github.com/onceward/onceward/internal/migrate"
	"github.com/onceward/onceward/internal/store"
)

// Store opens and migrates a database for the length of a test.
func Store(t testing.TB, url string) *store.DB {
	t.Helper()
	db, err := store.Open(t.Context(), url)
	Must(t, err)
	t.Cleanup(db.Close)
	_, err = migrate.Up(t.Context(), db, zap.NewNop())
	Must(t, err)
	return db
}
