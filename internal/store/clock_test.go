package store_test

import (
	"testing"
	"time"

	"github.com/onceward/onceward/internal/store"
	"github.com/onceward/onceward/internal/testbed"
)

func TestLastingJumpIsAcceptedOnceAWallClockAgrees(t *testing.T) {
	// The counted time is behind after two days with no replica, and ahead after a fast clock was set right.
	for _, offset := range []time.Duration{-48 * time.Hour, 48 * time.Hour} {
		db := testbed.Store(t, testbed.Database(t))
		testbed.Exec(t, db.Pool, "insert into onceward.clock (at) values (now() + $1::interval)", offset)
		var last *time.Time
		want := func(when string, wallClock time.Time, accepted bool) {
			t.Helper()
			clock, err := db.AdvanceClock(t.Context(), store.AdvanceClockParams{LastTold: last, WallClock: wallClock})
			testbed.Must(t, err)
			if clock.Counted.Equal(clock.Shown) != accepted {
				t.Errorf("%s off, %s: %+v", offset, when, clock)
			}
			if last == nil {
				last = &clock.Counted
			}
		}
		want("at first", time.Now(), false)
		want("a moment later", time.Now(), false)
		testbed.Exec(t, db.Pool, "update onceward.clock_jumps set lowest = lowest - interval '1 hour'")
		want("after an hour, with a wall clock that disagrees", time.Now().Add(offset), false)
		want("after an hour", time.Now(), true)
		want("for a replica that last asked before that", time.Now(), true)

		cutoffs, err := db.Cutoffs(t.Context(), []int64{0})
		if err != nil || time.Since(cutoffs[0]).Abs() > testbed.WaitLimit {
			t.Errorf("%s off: pruning has not caught up: %v, %v", offset, cutoffs, err)
		}
	}
}
