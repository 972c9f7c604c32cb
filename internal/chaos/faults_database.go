package chaos

import (
	"context"
	"math/rand/v2"
	"net/http"
	"sync"
	"time"

	"github.com/onceward/onceward/internal/testbed/launch"
)

// outage stops the clock of takeovers until the returned function is called.
func (s *stage) outage() (over func()) {
	s.db.down.Store(true)
	return func() { s.db.down.Store(false) }
}

func (s *stage) replicaLinks() (links []*link) {
	for _, r := range s.replicas {
		links = append(links, r.link)
	}
	return links
}

func (s *stage) crashPostgres(ctx context.Context, random *rand.Rand) error {
	return s.crashFor(ctx, between(random, 0, time.Second))
}

func (s *stage) removePostgres(ctx context.Context, _ *rand.Rand) error {
	return s.crashFor(ctx, s.PostgresGone)
}

func (s *stage) crashFor(ctx context.Context, length time.Duration) error {
	defer s.outage()()
	s.db.primary.Crash()
	sleep(ctx, length)
	if err := s.db.primary.Start(ctx); err != nil {
		return err
	}
	return s.db.awaitStandby(ctx)
}

func (s *stage) failOver(ctx context.Context, random *rand.Rand) error {
	defer s.outage()()
	return s.db.failOver(ctx, between(random, time.Second/2, 2*time.Second))
}

// silencePostgres sometimes outlasts the replicas' own timeouts, so that statements which they
// have given up on still arrive.
func (s *stage) silencePostgres(ctx context.Context, random *rand.Rand) error {
	defer s.outage()()
	defer silence(s.replicaLinks()...)()
	end := time.Now().Add(pick(random, 3*time.Second, 12*time.Second))
	ready := http.StatusServiceUnavailable
	if s.Spool {
		ready = http.StatusOK
	}
	s.expectShown(ctx, "a silent database", s.inReadiness(ready, `"database":"down"`), s.inMetrics("onceward_database_up 0"))
	sleep(ctx, time.Until(end))
	return nil
}

// cutCommits cuts connections after a commit and before its answer, and others as their statements leave.
func (s *stage) cutCommits(ctx context.Context, random *rand.Rand) error {
	length := between(random, 2*time.Second, 4*time.Second)
	var drawing sync.Mutex
	oneIn := func(n int) bool {
		drawing.Lock()
		defer drawing.Unlock()
		return random.IntN(n) == 0
	}
	defer tapAll(func(c *chunk) {
		if c.confirmsCommit() && oneIn(8) {
			c.cut()
			s.tally.cutCommits.Add(1)
		} else if c.continuesTransaction() && oneIn(16) {
			_, _ = c.server.Write(c.bytes)
			c.cut()
		}
	}, s.replicaLinks()...)()
	sleep(ctx, length)
	return nil
}

// holdTransaction keeps a snapshot open, so that no finished row of the queue can be cleared away.
func (s *stage) holdTransaction(ctx context.Context, _ *rand.Rand) error {
	return launch.Retry(ctx, func(opening context.Context) error {
		tx, err := s.db.pool.Begin(opening)
		if err != nil {
			return err
		}
		defer func() { _ = tx.Rollback(ctx) }()
		if _, err := tx.Exec(opening, "set transaction isolation level repeatable read; select pg_current_xact_id()"); err != nil {
			return err
		}
		sleep(ctx, s.Time/3)
		return nil
	})
}
