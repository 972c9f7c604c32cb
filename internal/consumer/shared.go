package consumer

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5"

	"github.com/onceward/onceward/internal/broker"
	"github.com/onceward/onceward/internal/catalog"
	"github.com/onceward/onceward/internal/store"
)

// shared keeps in Postgres what the readers of one consumer know in common.
type shared struct {
	db              *store.DB
	source          *catalog.Source
	stream, durable string
}

func (s shared) Subjects(ctx context.Context) ([]string, error) {
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	err := s.source.Catalog().Refresh(ctx, s.db.Queries)
	return s.source.Subjects(), err
}

func (s shared) Coverage(ctx context.Context) (*broker.Coverage, error) {
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	row, err := s.db.ReadCoverage(ctx, s.stream, s.durable)
	if errors.Is(err, pgx.ErrNoRows) {
		return nil, nil //nolint:nilnil // None was saved yet.
	}
	return &broker.Coverage{Subjects: row.Subjects, Through: uint64(max(row.Through, 0))}, err
}

func (s shared) SaveCoverage(ctx context.Context, coverage broker.Coverage) error {
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	return s.db.SaveCoverage(ctx, store.SaveCoverageParams{
		Stream: s.stream, Durable: s.durable, Subjects: coverage.Subjects, Through: toBigint(coverage.Through),
	})
}
