package testbed

import (
	"testing"

	"github.com/onceward/onceward/internal/store"
)

// Store opens and migrates a database for the length of a test.
func Store(t testing.TB, url string) *store.DB {
	t.Helper()
	db, err := store.Open(t.Context(), url, 0)
	Must(t, err)
	t.Cleanup(db.Close)
	_, err = db.Migrate(t.Context())
	Must(t, err)
	return db
}
