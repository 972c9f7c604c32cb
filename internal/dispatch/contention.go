package dispatch

import (
	"context"
	"errors"
	"maps"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/onceward/onceward/internal/handler"
	"github.com/onceward/onceward/internal/store"
)

// A transaction waits for a lock well under Postgres's deadlock_timeout, so in a deadlock it gives
// way before the application's is failed. Its event then waits without a connection.
const (
	lockWait = 100 * time.Millisecond
	// longLockWait is for one blocked event at a time, so that it gets through a busy lock's queue.
	longLockWait = 500 * time.Millisecond
	// shortLockWait is for the other blocked events, and for all while the application keeps a lock.
	shortLockWait = 10 * time.Millisecond
	// keptLockTime is how long a lock counts as kept after it outlasted longLockWait.
	keptLockTime = 10 * time.Second

	firstContentionPause = 10 * time.Millisecond
	maxBlockedPause      = 5 * time.Second
	maxConflictPause     = time.Second
	// freeConflicts is how many deadlocks and serialization failures in a row spend no attempt.
	freeConflicts = 20
	// contentionMemory is how long an event's lost races are remembered after its last one.
	contentionMemory = 5 * time.Minute
)

// contention paces a handler's transactions when they lose races for rows.
type contention struct {
	mu     sync.Mutex
	losses map[deliveryID]losses
	// window, unless 0, is how many transactions may run at once. A lost race halves it, and commits widen it.
	window        float64
	waitingLong   bool
	keptLockUntil time.Time
}

// losses counts one event's lock timeouts, and its deadlocks and serialization failures.
type losses struct {
	blocks, conflicts int
	last              time.Time
}

// blameless gives the verdict on a transaction that failed through no fault of its event.
func (r *runner) blameless(ctx context.Context, s *store.Session, d *delivery, err error) (handler.Verdict, bool) {
	switch {
	case err == nil:
		return handler.Verdict{}, false
	case s.Recalled():
		return postponed("another handler needed its connection", 0), true
	case store.IsLockTimeout(err):
		count := r.contention.blocked(d, r.busy())
		verdict := postponed("another transaction holds a lock that it needs", pause(count, maxBlockedPause))
		if count == 1 {
			verdict.Health = handler.Failing // A lock on the whole table blocks one new event after another.
		}
		return verdict, true
	case store.IsConflict(err):
		count := r.contention.conflicted(d, r.busy())
		return postponed(handler.DescribeSQLError(err), pause(count, maxConflictPause)), count <= freeConflicts
	case r.attempts.Err() != nil:
		return postponed("the replica was stopping", 0), true
	case ctx.Err() == nil && !errors.Is(err, context.DeadlineExceeded) &&
		(s.Conn().IsClosed() || (store.SQLState(err) != "" && store.IsOutage(err) && !store.IsRaised(err))):
		return postponed("the database failed: "+handler.DescribeSQLError(err), time.Second), true
	}
	return handler.Verdict{}, false
}

// pause doubles with each lost race, and is up to half shorter at random.
func pause(count int, longest time.Duration) time.Duration {
	full := min(firstContentionPause<<min(count, 16), longest)
	return full - rand.N(full/2)
}

// blocked records a lock timeout, and says how many the event has had.
func (c *contention) blocked(d *delivery, running int) int {
	c.mu.Lock()
	defer c.mu.Unlock()
	lost := c.losses[d.id()]
	if lost.blocks++; lost.blocks == 1 {
		c.narrow(running, 2) // One transaction may be the long waiter.
	}
	c.remember(d, lost)
	return lost.blocks
}

// conflicted records a deadlock or a serialization failure, and says how many this attempt has had.
func (c *contention) conflicted(d *delivery, running int) int {
	c.mu.Lock()
	defer c.mu.Unlock()
	lost := c.losses[d.id()]
	lost.conflicts = lost.conflicts%(freeConflicts+1) + 1
	c.narrow(running, 1)
	c.remember(d, lost)
	return lost.conflicts
}

func (c *contention) remember(d *delivery, lost losses) {
	if c.losses == nil {
		c.losses = map[deliveryID]losses{}
	}
	lost.last = time.Now()
	c.losses[d.id()] = lost
}

func (c *contention) narrow(running int, least float64) { c.window = max(float64(running)/2, least) }

// committed widens the window by one for every eight events.
func (c *contention) committed(events int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.window > 0 {
		c.window += float64(events) / 8
	}
}

func (c *contention) limit(slots int) int {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.window == 0 {
		return slots
	}
	return int(min(c.window, float64(slots)))
}

func (c *contention) isBlocked(d *delivery) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.losses[d.id()].blocks > 0
}

// lockWaitOf says how long the transaction that begins with a delivery may wait for a lock.
// The caller must pass that transaction's error to ended.
func (c *contention) lockWaitOf(d *delivery) (wait time.Duration, ended func(error)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch blocked := c.losses[d.id()].blocks > 0; {
	case blocked && !c.waitingLong:
		c.waitingLong = true
		return longLockWait, c.endLongWait
	case blocked || time.Now().Before(c.keptLockUntil):
		return shortLockWait, func(error) {}
	}
	return lockWait, func(error) {}
}

func (c *contention) endLongWait(err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.waitingLong, c.keptLockUntil = false, time.Time{}
	if store.IsLockTimeout(err) {
		c.keptLockUntil = time.Now().Add(keptLockTime)
	}
}

// expire forgets the events that are done, or that another replica took.
func (c *contention) expire(now time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	maps.DeleteFunc(c.losses, func(_ deliveryID, lost losses) bool { return now.Sub(lost.last) > contentionMemory })
}
