package idempotency

import (
	"bytes"
	"context"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/onceward/onceward/internal/event"
	"github.com/onceward/onceward/internal/store"
)

// change is a reservation or a settlement of one key.
type change struct {
	hash    event.Key
	reserve *reservation
	settle  *settlement
}

func writeChanges(ctx context.Context, p store.Pipeline, changes []change) error {
	// In key order, so that two commits cannot deadlock. Of two copies, the first to arrive wins.
	slices.SortStableFunc(changes, func(a, b change) int { return bytes.Compare(a.hash[:], b.hash[:]) })
	arg, sent := store.WriteRequestsParams{Token: rand.Int64() | 1}, time.Now()
	reservations, settlements := make(map[event.Key]*reservation, len(changes)), make([]*settlement, 0, len(changes))
	for _, c := range changes {
		if c.settle != nil {
			settlements = append(settlements, c.settle)
			addSettlement(&arg, c.hash, c.settle)
		} else if c.reserve.token = 0; reservations[c.hash] == nil {
			reservations[c.hash], c.reserve.token, c.reserve.sent = c.reserve, arg.Token, sent
			addReservation(&arg, c.reserve)
		}
	}
	written, err := p.WriteRequests(ctx, arg)
	if err != nil {
		return err
	}
	for _, hash := range written.Reserved {
		reservations[hash].granted = true
	}
	for _, place := range written.Settled {
		settlements[place-1].applied = true
	}
	return nil
}

func addReservation(arg *store.WriteRequestsParams, r *reservation) {
	x := r.x
	arg.Hashes = append(arg.Hashes, x.hash)
	arg.Fingerprints = append(arg.Fingerprints, x.fingerprint)
	arg.Callers = append(arg.Callers, x.caller)
	arg.LeasesMs = append(arg.LeasesMs, (x.policy.timeout + leaseSlack).Milliseconds())
	arg.TtlsMs = append(arg.TtlsMs, x.policy.ttl.Milliseconds())
	arg.Repeatables = append(arg.Repeatables, r.repeatable)
	arg.Apis = append(arg.Apis, x.policy.name)
	arg.Keys = append(arg.Keys, x.key)
	arg.Methods = append(arg.Methods, event.Printable(x.r.Method, maxLabel))
	arg.Paths = append(arg.Paths, x.path())
	arg.UserIds = append(arg.UserIds, event.Printable(x.user, maxLabel))
	arg.RequestIds = append(arg.RequestIds, x.requestID)
}

func addSettlement(arg *store.WriteRequestsParams, hash event.Key, s *settlement) {
	arg.Ended = append(arg.Ended, hash)
	arg.Tokens = append(arg.Tokens, s.token)
	arg.Fates = append(arg.Fates, string(s.fate))
	arg.Statuses = append(arg.Statuses, s.status)
	arg.Errors = append(arg.Errors, s.reason)
	arg.Headers = append(arg.Headers, s.headers)
	arg.Bodies = append(arg.Bodies, s.body)
}

func readHolders(ctx context.Context, p store.Pipeline, refused []*reservation) error {
	hashes := make([]event.Key, len(refused))
	for i, r := range refused {
		hashes[i] = r.x.hash
	}
	rows, err := p.RequestHolders(ctx, hashes)
	holders := make(map[event.Key]*record, len(rows))
	for i := range rows {
		holders[rows[i].Hash] = (*record)(&rows[i])
	}
	for _, r := range refused {
		r.first = holders[r.x.hash]
	}
	return err
}
