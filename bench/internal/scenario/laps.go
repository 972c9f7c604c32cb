package scenario

import (
	"context"
	"math/rand/v2"
	"time"

	"github.com/onceward/onceward/bench/internal/report"
	"github.com/onceward/onceward/bench/internal/rig"
	"github.com/onceward/onceward/bench/internal/wire"
	"github.com/onceward/onceward/bench/internal/workload"
	"github.com/onceward/onceward/internal/testbed/launch"
)

// size is how many events take about that many laps' time at the contestant's pace.
func (s *stage) size(laps float64) int {
	return s.scaled(int(s.contestant.pace * s.Lap.Seconds() * laps))
}

func (s *stage) batch(n int) workload.Batch {
	if s.scenario.door == gatewayDoor {
		return s.events.Distinct(n)
	}
	return s.events.Mixed(n)
}

// warmUp opens the contestant's connections and has it prepare its statements.
func (s *stage) warmUp(ctx context.Context) error {
	_, err := s.deliver(ctx, untimed, s.batch(max(s.size(0.15), s.scaled(400))))
	return err
}

func (s *stage) raceOver(ctx context.Context, events int) (report.Readings, error) {
	if err := s.warmUp(ctx); err != nil {
		return nil, err
	}
	return s.deliver(ctx, "lap", s.batch(events))
}

func (s *stage) race(ctx context.Context) (report.Readings, error) { return s.raceOver(ctx, s.size(1)) }

// longRace is for a large index, whose pages are each logged whole on their first change
// after the checkpoint. A short lap would measure little else.
func (s *stage) longRace(ctx context.Context) (report.Readings, error) {
	return s.raceOver(ctx, s.size(2.5))
}

// orderedRace has 100,000 messages, with the repeats.
func (s *stage) orderedRace(ctx context.Context) (report.Readings, error) {
	return s.raceOver(ctx, s.scaled(80_000))
}

func (s *stage) storm(ctx context.Context) (report.Readings, error) {
	seen := s.events.Mixed(s.scaled(4000))
	if _, err := s.deliver(ctx, untimed, seen); err != nil {
		return nil, err
	}
	return s.deliver(ctx, "lap", s.events.Repeats(seen.Fresh, s.size(1)))
}

const (
	effectMedian report.Figure = "to effect, median, ms"
	effectWorst  report.Figure = "to effect, slowest, ms"
	programRest  report.Figure = "program CPU, % of a core"
	postgresRest report.Figure = "Postgres CPU, % of a core"
)

// announceEffects makes Postgres tell a listener of each effect, which it does once that is durable.
const announceEffects = `
	create function announce() returns trigger language plpgsql as $$ begin notify effect; return null; end $$;
	create trigger announce after insert on ledger for each row execute function announce();
	listen effect`

// trickle sends lone events, each after a silence longer than River's cooldown.
func (s *stage) trickle(ctx context.Context) (report.Readings, error) {
	const silence, untimedEvents = 120 * time.Millisecond, 2
	ctx, cancel := context.WithTimeout(ctx, sendLimit)
	defer cancel()
	listener, err := s.db.Acquire(ctx)
	if err != nil {
		return nil, err
	}
	defer listener.Release()
	if _, err := listener.Exec(ctx, announceEffects); err != nil {
		return nil, err
	}
	client, err := wire.Dial(ctx, s.Rig.Listen, 1)
	if err != nil {
		return nil, err
	}
	defer client.Close()
	batch := s.events.Distinct(untimedEvents + max(3, int(s.scaledTime(s.Lap)/silence)))
	requests := s.requests(batch.Deliveries)
	gaps := rand.New(rand.NewPCG(s.Seed, uint64(s.round)))
	var waits []time.Duration
	run := func(ctx context.Context) (span, error) {
		for i := range requests {
			if err := launch.Sleep(ctx, silence+time.Duration(gaps.Int64N(int64(silence)))); err != nil {
				return span{}, err
			}
			sent := time.Now()
			if _, err := client.Send(ctx, requests[i:i+1]); err != nil {
				return span{}, err
			}
			if _, err := listener.Conn().WaitForNotification(ctx); err != nil {
				return span{}, err
			}
			waits = append(waits, time.Since(sent))
		}
		return span{}, nil
	}
	if _, err := s.measure(ctx, work{part: "lap", count: len(requests), due: batch.Fresh, run: run}); err != nil {
		return nil, err
	}
	waits = waits[untimedEvents:]
	return report.Readings{
		{Figure: effectMedian, Value: percentile(waits, 50)},
		{Figure: effectWorst, Value: percentile(waits, 100)},
		{Figure: report.Events, Value: float64(len(waits))},
	}, nil
}

// rest measures a process that has worked and now has nothing to do.
func (s *stage) rest(ctx context.Context) (report.Readings, error) {
	if err := s.warmUp(ctx); err != nil {
		return nil, err
	}
	if err := launch.Sleep(ctx, s.scaledTime(time.Second)); err != nil {
		return nil, err
	}
	length := s.scaledTime(3 * s.Lap)
	before := s.Rig.CPU(s.process)
	err := launch.Sleep(ctx, length)
	if before == (rig.CPU{}) {
		return nil, err
	}
	spent := s.Rig.CPU(s.process).Since(before)
	return report.Readings{
		{Figure: programRest, Value: 100 * spent.Program.Seconds() / length.Seconds()},
		{Figure: postgresRest, Value: 100 * spent.Postgres.Seconds() / length.Seconds()},
	}, err
}
