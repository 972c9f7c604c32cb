package chaos

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
)

// fault breaks something, and returns once it has put it back.
type fault struct {
	name   string
	inject func(s *stage, ctx context.Context, random *rand.Rand) error
	// once marks one that is too long to happen twice in a run.
	once bool
}

// The faults of one part take turns, and the parts overlap.
var parts = [][]fault{
	{
		{name: "kill", inject: (*stage).killReplica},
		{name: "kill-in-transaction", inject: (*stage).killInTransaction},
		{name: "terminate", inject: (*stage).terminateReplica},
		{name: "freeze", inject: (*stage).freezeReplica},
		{name: "freeze-in-transaction", inject: (*stage).freezeInTransaction},
		{name: "connection-lost", inject: (*stage).loseConnection},
		{name: "rolling-restart", inject: (*stage).rollOut},
		{name: "reload", inject: (*stage).reload},
		{name: "fatal-handler", inject: (*stage).sendFatalEvent},
	},
	{
		{name: "postgres-crash", inject: (*stage).crashPostgres},
		{name: "postgres-failover", inject: (*stage).failOver},
		{name: "lagging-failover", inject: (*stage).failOverLagging},
		{name: "read-only", inject: (*stage).leadToStandby},
		{name: DiskFull, inject: (*stage).fillDisk},
		{name: "postgres-silent", inject: (*stage).silencePostgres},
		{name: "postgres-gone", inject: (*stage).removePostgres, once: true},
		{name: "commit-cut", inject: (*stage).cutCommits},
	},
	{
		{name: "nats-leader", inject: (*stage).killLeader},
		{name: "nats-gone", inject: (*stage).removeNATS, once: true},
		{name: "consumer-deleted", inject: (*stage).deleteConsumer},
		{name: "stream-deleted", inject: (*stage).deleteStream},
	},
	{
		{name: "target-hangs", inject: misbehave(hangs)},
		{name: "target-resets", inject: misbehave(resets)},
		{name: "target-garbage", inject: misbehave(babbles)},
		{name: "target-redirects", inject: misbehave(redirects)},
		{name: "target-down", inject: (*stage).takeTargetDown},
	},
	{
		{name: "long-transaction", inject: (*stage).holdSnapshot},
	},
	{
		{name: "rows-locked", inject: (*stage).lockRows},
		{name: "table-locked", inject: (*stage).lockTable},
	},
}

// Faults names every fault.
func Faults() (names []string) {
	for _, f := range slices.Concat(parts...) {
		names = append(names, f.name)
	}
	return names
}

// injectFaults goes on until the run's time is over and every chosen fault has happened.
func (s *stage) injectFaults(ctx context.Context) error {
	end := time.Now().Add(s.Time)
	running, ctx := errgroup.WithContext(ctx)
	running.Go(func() error {
		if s.Previous != "" {
			return s.upgrade(ctx)
		}
		sleep(ctx, s.Time)
		return nil
	})
	for i, part := range parts {
		deck := slices.DeleteFunc(slices.Clone(part), func(f fault) bool { return !slices.Contains(s.Faults, f.name) })
		running.Go(func() error { return s.deal(ctx, deck, s.Seed+uint64(i)<<32, end) })
	}
	return running.Wait()
}

// deal plays a shuffled deck whole, and then again while there is time.
func (s *stage) deal(ctx context.Context, deck []fault, seed uint64, end time.Time) error {
	random := rand.New(rand.NewPCG(seed, 0))
	for round := 0; len(deck) > 0; round++ {
		random.Shuffle(len(deck), func(i, j int) { deck[i], deck[j] = deck[j], deck[i] })
		for _, f := range deck {
			if round > 0 && time.Now().After(end) {
				return nil
			}
			if !sleep(ctx, between(random, s.Calm/2, 3*s.Calm/2)) {
				return ctx.Err()
			}
			s.say("%s", f.name)
			// Its own generator keeps the schedule the same however often the fault draws.
			if err := f.inject(s, ctx, rand.New(rand.NewPCG(random.Uint64(), 0))); err != nil {
				return fmt.Errorf("%s: %w", f.name, err)
			}
			s.tally.countFault(f.name)
			s.awaitAcceptance(ctx, f.name)
		}
		deck = slices.DeleteFunc(deck, func(f fault) bool { return f.once })
	}
	return nil
}

func between(random *rand.Rand, least, most time.Duration) time.Duration {
	return least + time.Duration(random.Int64N(int64(most-least)+1))
}

func pick[T any](random *rand.Rand, from ...T) T { return from[random.IntN(len(from))] }

func misbehave(mode misbehaviour) func(*stage, context.Context, *rand.Rand) error {
	return func(s *stage, ctx context.Context, random *rand.Rand) error {
		s.target.mode.Store(int32(mode))
		defer s.target.mode.Store(int32(behaves))
		sleep(ctx, between(random, time.Second, 4*time.Second))
		return nil
	}
}

func (s *stage) takeTargetDown(ctx context.Context, _ *rand.Rand) error {
	s.target.mode.Store(int32(unavailable))
	defer s.target.mode.Store(int32(behaves))
	s.expectShown(ctx, "a target that is down",
		s.inHealth(`"open_breakers"`), s.inMetrics(`onceward_breaker_open{handler="charge"} 1`), s.inStatus("breaker"))
	return nil
}
