package store_test

import (
	"fmt"
	"testing"

	"github.com/onceward/onceward/internal/store"
	"github.com/onceward/onceward/internal/testbed"
)

// A result can arrive late, or twice after a cut commit, when another attempt already holds the lease.
func TestOnlyTheHolderOfALeaseRecordsAResult(t *testing.T) {
	db := testbed.Store(t, testbed.Database(t))
	testbed.Exec(t, db.Pool, `insert into onceward.sources (name, scope, identity) values ('', '', '');
		insert into onceward.handlers (name, scope) values ('', '');`+fmt.Sprintf(addRows, 1, 20))
	const holder, earlier = 7, 6
	for i, outcome := range []string{"done", "retry", "postponed", "failed", "unknown"} {
		for _, c := range []struct {
			token   int64
			applied int32
		}{{earlier, 0}, {holder, 1}} {
			applied, err := db.Settle(t.Context(), store.SettleParams{
				HandlerID: 1, Seqs: []int64{int64(4*i + 1)}, Tokens: []int64{c.token}, Attempts: []int32{0},
				Outcomes: []string{outcome}, Details: []string{""}, WaitsMs: []int32{0}, Doubts: []bool{false},
			})
			if err != nil || applied != c.applied {
				t.Errorf("%s under lease %d: %d applied, want %d (%v)", outcome, c.token, applied, c.applied, err)
			}
		}
	}
}
