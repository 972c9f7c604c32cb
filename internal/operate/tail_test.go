package operate_test

import (
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/onceward/onceward/internal/operate"
	"github.com/onceward/onceward/internal/testbed"
)

// beginLate takes a block as admission does, and stores an event in it without committing.
func (f *fixture) beginLate(id string) pgx.Tx {
	f.t.Helper()
	tx, err := f.DB.Pool.Begin(f.t.Context())
	testbed.Must(f.t, err)
	f.t.Cleanup(func() { _ = tx.Rollback(f.t.Context()) })
	_, err = tx.Exec(f.t.Context(), `
		insert into onceward.events (seq, key, source_id, door, event_id, type, subject, headers, size, body)
		select nextval('onceward.blocks'), gen_random_uuid(), $1, 'webhook', $2, 'wire', '', '', 0, '' from pg_current_xact_id()`,
		f.Catalog.Sources["bank"].ID, id)
	testbed.Must(f.t, err)
	return tx
}

func TestTailMissesNoLateCommit(t *testing.T) {
	f := newFixture(t, shop)
	beforeStart := f.beginLate("before")
	f.admit("bank", numbered("old", "wire", 1)...)
	follower, err := f.Follow(t.Context(), operate.Filter{Source: "bank"})
	testbed.Must(t, err)
	next := func() []operate.Event {
		events, err := follower.Next(t.Context())
		testbed.Must(t, err)
		return events
	}

	afterStart, abandoned := f.beginLate("after"), f.beginLate("never")
	for _, id := range []string{"a", "b"} {
		f.admit("shop", numbered(id, "other", 1)...)
		f.admit("bank", numbered(id, "wire", 1)...)
		same(t, "events", idsOf(next()), id+"0")
	}
	testbed.Must(t, abandoned.Rollback(t.Context()))
	testbed.Must(t, afterStart.Commit(t.Context()))
	same(t, "late", idsOf(next()), "after")
	testbed.Must(t, beforeStart.Commit(t.Context()))
	same(t, "later", idsOf(next()), "before")

	const burst = 5000
	f.admit("bank", numbered("e", "wire", burst)...)
	seen := map[string]bool{}
	for len(seen) < burst {
		for _, e := range next() {
			if seen[e.EventID] || e.EventID[0] != 'e' {
				t.Fatalf("%s came twice", e.EventID)
			}
			seen[e.EventID] = true
		}
	}
}

func TestTailGoesOnAfterItsConnectionIsLost(t *testing.T) {
	f := newFixture(t, shop)
	own := testbed.Store(t, f.DB.Pool.Config().ConnString()+"&application_name=tail")
	follower, err := operate.New(operate.Options{DB: own, Catalog: f.Catalog}).Follow(t.Context(), operate.Filter{})
	testbed.Must(t, err)

	f.admit("bank", `{"id":"meanwhile"}`)
	same(t, "connections ended", f.count(`select count(pg_terminate_backend(pid, 60000)) from pg_stat_activity
		where datname = current_database() and application_name = 'tail'`), 1)
	var events []operate.Event
	testbed.Eventually(t, "the tail to read again", func() bool {
		events, err = follower.Next(t.Context())
		return err == nil
	})
	same(t, "events", idsOf(events), "meanwhile")
}
