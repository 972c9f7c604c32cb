package migrate

import (
	"context"
	"io/fs"

	"go.uber.org/zap"

	"github.com/onceward/onceward/internal/store"
)

// UpWith is Up with a later release's files.
func UpWith(ctx context.Context, db *store.DB, log *zap.Logger, files fs.FS) (int, error) {
	return migrator{db: db, log: log, files: files}.up(ctx)
}
