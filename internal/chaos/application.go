package chaos

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/onceward/onceward/internal/testbed/launch"
)

const (
	accounts = 10_000
	// lockedOneIn says which accounts a fault may keep locked. Transfers leave those alone.
	lockedOneIn = 100
)

// runApplication makes the application's own transfers until ctx ends. It connects anew every second, as a short job
// does, so that it notices if no connection is left for it.
func (s *stage) runApplication(ctx context.Context) {
	together(ctx, 4, func() {
		before := s.db.outages.Load()
		err := s.transfer(ctx, 20)
		if err == nil || ctx.Err() != nil {
			return
		}
		if before%2 == 0 && s.db.outages.Load() == before {
			s.findings.add(Neighbour, "a transfer failed while Postgres was well: %v", err)
		}
		sleep(ctx, resendPause)
	})
}

// transfer locks accounts in ascending order, so that it can deadlock only with a handler.
func (s *stage) transfer(ctx context.Context, times int) error {
	conn, err := pgx.Connect(ctx, s.db.urlOf(applicationRole, s.db.front.port))
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close(ctx) }()
	for range times {
		// The accounts of the next events are those that handlers are about to change.
		from := (s.traffic.eventCount()+rand.IntN(lockedOneIn))%accounts/lockedOneIn*lockedOneIn + 1 + rand.IntN(50)
		if err := s.move(ctx, conn, from, from+1+rand.IntN(40)); err != nil {
			return err
		}
		s.tally.transfers.Add(1)
		sleep(ctx, 40*time.Millisecond)
	}
	return nil
}

func (s *stage) move(ctx context.Context, conn *pgx.Conn, from, to int) error {
	// A frozen replica keeps its locks until the takeover, and a locked table may come on top of that.
	ctx, cancel := context.WithTimeout(ctx, 2*s.Takeover)
	defer cancel()
	return pgx.BeginFunc(ctx, conn, func(tx pgx.Tx) error {
		if _, err := tx.Exec(ctx, "update accounts set balance = balance - 1 where id = $1", from); err != nil {
			return err
		}
		sleep(ctx, 10*time.Millisecond)
		_, err := tx.Exec(ctx, "update accounts set balance = balance + 1 where id = $1", to)
		return err
	})
}

// holdSnapshot keeps every finished row of the queue from being cleared away.
func (s *stage) holdSnapshot(ctx context.Context, _ *rand.Rand) error {
	return s.holdTransaction(ctx, s.Time/3, "set transaction isolation level repeatable read; select pg_current_xact_id()")
}

func (s *stage) lockRows(ctx context.Context, random *rand.Rand) error {
	return s.holdTransaction(ctx, between(random, 3*time.Second, 12*time.Second),
		fmt.Sprintf("select from accounts where id %% %d = 0 for update skip locked", lockedOneIn))
}

// lockTable does what the application's own migration does.
func (s *stage) lockTable(ctx context.Context, random *rand.Rand) error {
	return s.holdTransaction(ctx, between(random, 2*time.Second, 6*time.Second), "lock table accounts")
}

func (s *stage) holdTransaction(ctx context.Context, length time.Duration, statement string) error {
	return launch.Retry(ctx, func(opening context.Context) error {
		tx, err := s.db.pool.Begin(opening)
		if err != nil {
			return err
		}
		defer func() { _ = tx.Rollback(ctx) }()
		if _, err := tx.Exec(opening, statement); err != nil {
			return err
		}
		sleep(ctx, length)
		return nil
	})
}
