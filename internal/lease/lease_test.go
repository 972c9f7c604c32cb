package lease_test

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/onceward/onceward/internal/lease"
	"github.com/onceward/onceward/internal/store"
	"github.com/onceward/onceward/internal/testbed"
)

func TestMain(m *testing.M) { testbed.Main(m) }

// start runs a holder, and gives the function that stops it and waits for it.
func start(t *testing.T, db *store.DB, name string, work func(context.Context)) func() {
	t.Helper()
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() { lease.Run(ctx, db, name, work) })
	t.Cleanup(running.Wait)
	return func() {
		cancel()
		running.Wait()
	}
}

// counting is work that counts itself while it runs.
func counting(working *atomic.Int32) func(context.Context) {
	return func(ctx context.Context) {
		working.Add(1)
		<-ctx.Done()
		working.Add(-1)
	}
}

func await(t *testing.T, what string, working *atomic.Int32, want int32) {
	t.Helper()
	testbed.Eventually(t, what, func() bool { return working.Load() == want })
}

func TestTheNextHolderInOneProcessWaitsForWorkThatIsStopping(t *testing.T) {
	t.Parallel()
	db := testbed.Store(t, testbed.Database(t))
	var first, second, unrelated atomic.Int32
	finishing, finish := context.WithCancel(t.Context())
	stopFirst := start(t, db, "job", func(ctx context.Context) {
		counting(&first)(ctx)
		<-finishing.Done()
	})
	await(t, "the first holder to work", &first, 1)
	stopSecond := start(t, db, "job", counting(&second))
	start(t, db, "another job", counting(&unrelated))
	await(t, "work under another name", &unrelated, 1)

	go stopFirst()
	await(t, "the first holder to begin stopping", &first, 0)
	testbed.Exec(t, db.Pool, "create table earlier as select * from onceward.leases where name = 'job'")
	testbed.AwaitCount(t, db.Pool, 1,
		"select count(*) from onceward.leases l join earlier e using (name, holder) where l.expires_at > e.expires_at")
	if second.Load() != 0 {
		t.Error("the second holder works beside the first")
	}
	finish()
	await(t, "the second holder to work", &second, 1)
	stopSecond()
	if testbed.Count(t, db.Pool, "select count(*) from onceward.leases where name = 'job'") != 0 {
		t.Error("the lease was not released")
	}
}

func TestWorkStopsWhenTheLeaseIsLostAndResumesWhenItIsFree(t *testing.T) {
	t.Parallel()
	for name, expiry := range map[string]string{"ran out": "-1s", "was taken while the clock was ahead": "1 year"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			db := testbed.Store(t, testbed.Database(t))
			var working atomic.Int32
			start(t, db, "job", counting(&working))
			await(t, "the work", &working, 1)
			testbed.Exec(t, db.Pool, "update onceward.leases set holder = -1, expires_at = now() + '4s'")
			await(t, "the work to stop", &working, 0)
			testbed.Exec(t, db.Pool, "update onceward.leases set expires_at = now() + $1::interval", expiry)
			await(t, "the work to resume", &working, 1)
		})
	}
}

func TestWorkStopsWhenTheLeaseCannotBeRenewed(t *testing.T) {
	t.Parallel()
	db := testbed.Store(t, testbed.Database(t))
	var working atomic.Int32
	start(t, db, "job", counting(&working))
	await(t, "the work", &working, 1)
	testbed.Exec(t, db.Pool, "alter table onceward.leases rename to unreachable")
	await(t, "the work to stop", &working, 0)
}
