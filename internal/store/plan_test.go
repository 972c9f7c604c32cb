package store_test

import (
	"fmt"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/onceward/onceward/internal/event"
	"github.com/onceward/onceward/internal/store"
	"github.com/onceward/onceward/internal/testbed"
)

func TestMain(m *testing.M) { testbed.Main(m) }

const addRows = `
	insert into onceward.keys (hash, event_seq, source_id) select lpad(n::text, 32, '0')::uuid, -n, 1 from generate_series(%[1]d, %[2]d) n;
	insert into onceward.events (seq, key, source_id, size, door, event_id, type, subject, headers, body)
	select -n, gen_random_uuid(), 1, 0, '', '', '', '', '', '' from generate_series(%[1]d, %[2]d) n;
	insert into onceward.deliveries (event_seq, handler_id, size, lease, lease_until)
	select -n, 1, 0, 7, now() from generate_series(%[1]d, %[2]d) n;
	insert into onceward.requests (hash, fingerprint, caller, lease, ttl, api, key, method, path, user_id, request_id)
	select lpad(n::text, 32, '0')::uuid, gen_random_uuid(), gen_random_uuid(), 7, '1h', '', '', '', '', '', ''
	from generate_series(%[1]d, %[2]d) n`

// A connection keeps the plans that it made while the tables were nearly empty.
func TestPlansForEmptyTablesSuitFullOnes(t *testing.T) {
	db, ctx := testbed.Store(t, testbed.Database(t)), t.Context()
	testbed.Exec(t, db.Pool, fmt.Sprintf(addRows, 1, 2))
	testbed.Exec(t, db.Pool, "vacuum analyze")
	tx, err := db.Pool.Begin(ctx)
	testbed.Must(t, err)
	defer func() { _ = tx.Rollback(ctx) }()
	q := store.On(tx)
	steps := map[string]func(n byte) (found int, err error){
		"recognise": func(n byte) (int, error) {
			answer, err := q.Admit(ctx, store.AdmitParams{
				Hashes: []event.Key{{15: n}}, Fingerprints: []int64{0}, SourceIds: []int32{1}, Doors: []string{"webhook"},
			})
			return len(answer.Duplicates), err
		},
		"settle": func(n byte) (int, error) {
			applied, err := q.Settle(ctx, store.SettleParams{
				HandlerID: 1, Seqs: []int64{-int64(n)}, Tokens: []int64{7}, Attempts: []int32{0}, Outcomes: []string{"done"},
			})
			return int(applied), err
		},
		"write_requests": func(n byte) (int, error) {
			written, err := q.WriteRequests(ctx, store.WriteRequestsParams{
				Ended: []event.Key{{15: n}}, Tokens: []int64{7}, Fates: []string{"hold"}, Errors: []string{""},
			})
			return len(written.Settled), err
		},
		"request_holders": func(n byte) (int, error) {
			holders, err := q.RequestHolders(ctx, []event.Key{{15: n}})
			return len(holders), err
		},
	}
	for n := range byte(2) {
		for name, step := range steps {
			before := rowsRead(t, tx)
			if found, err := step(n + 1); err != nil || found != 1 {
				t.Fatalf("%s found %d rows: %v", name, found, err)
			}
			if read := rowsRead(t, tx) - before; read > 20 {
				t.Errorf("%s read %d rows to find one", name, read)
			}
		}
		_, err = tx.Exec(ctx, fmt.Sprintf(addRows, 1000*int(n)+3, 1000*int(n)+1002))
		testbed.Must(t, err)
	}
}

func rowsRead(t *testing.T, tx pgx.Tx) (rows int) {
	t.Helper()
	testbed.Must(t, tx.QueryRow(t.Context(),
		`select sum(pg_stat_get_xact_tuples_returned(oid)) from pg_class where relnamespace = 'onceward'::regnamespace`).Scan(&rows))
	return rows
}
