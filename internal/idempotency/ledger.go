package idempotency

import (
	"bytes"
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"go.uber.org/zap"

	"github.com/onceward/onceward/internal/event"
	"github.com/onceward/onceward/internal/store"
)

const (
	// leaseSlack is how long a lease outlasts the call's timeout: time to reserve and to store.
	leaseSlack = 5 * time.Second
	// An outcome that cannot be written is retried for clientPatience while the client waits,
	// and then for lateLimit in the background. Answers are as few as the calls that were in
	// progress; of the keys that may need freeing, maxLate are remembered.
	clientPatience = 5 * time.Second
	lateLimit      = time.Hour
	maxLate        = 4096
	maxRetryPause  = 2 * time.Second
)

// ledger reserves and settles the gateway's keys, each in a group commit of one round trip.
type ledger struct {
	db       *store.DB
	log      *zap.Logger
	reserves *store.Group[*reservation]
	settles  *store.Group[*settlement]
	late     atomic.Int64
	closed   atomic.Bool
}

func newLedger(db *store.DB, log *zap.Logger) *ledger {
	limit := store.Size{Items: 256, Bytes: 4 << 20}
	return &ledger{db: db, log: log, reserves: store.NewGroup(db, limit, writeReservations), settles: store.NewGroup(db, limit, writeSettlements)}
}

// reservation asks for a key.
type reservation struct {
	hash       event.Key
	x          *exchange
	repeatable bool

	// first is the record that has the key, or nil if this reservation took it.
	first *record
	token int64
	// sent is no later than the start of the lease.
	sent time.Time
}

// reserve takes the exchange's key if it is free.
func (l *ledger) reserve(x *exchange, repeatable bool) (*reservation, error) {
	r := &reservation{hash: x.hash, x: x, repeatable: repeatable}
	err := l.reserves.Do(context.Background(), r, store.Size{Items: 1})
	if _, unconnected := errors.AsType[*pgconn.ConnectError](err); r.token != 0 && store.IsOutage(err) && !unconnected {
		// The commit may have happened all the same, and nothing will be called under it.
		l.settleLate(x, &settlement{token: r.token, fate: free})
	}
	return r, err
}

func writeReservations(ctx context.Context, p store.Pipeline, jobs []*reservation) error {
	// In key order, so that two commits cannot deadlock.
	slices.SortStableFunc(jobs, func(a, b *reservation) int { return bytes.Compare(a.hash[:], b.hash[:]) })
	n := len(jobs)
	arg := store.ReserveRequestsParams{
		Token:  rand.Int64() | 1,
		Hashes: make([]event.Key, 0, n), Fingerprints: make([]event.Key, 0, n), Callers: make([]event.Key, 0, n),
		LeasesMs: make([]int64, 0, n), TtlsMs: make([]int64, 0, n), Repeatables: make([]bool, 0, n),
		Apis: make([]string, 0, n), Keys: make([]string, 0, n), Methods: make([]string, 0, n),
		Paths: make([]string, 0, n), UserIds: make([]string, 0, n), RequestIds: make([]string, 0, n),
	}
	sent := time.Now()
	for i, job := range jobs {
		if job.token = 0; i > 0 && job.hash == jobs[i-1].hash {
			continue
		}
		x := job.x
		job.token, job.sent = arg.Token, sent
		arg.Hashes = append(arg.Hashes, x.hash)
		arg.Fingerprints = append(arg.Fingerprints, x.fingerprint)
		arg.Callers = append(arg.Callers, x.caller)
		arg.LeasesMs = append(arg.LeasesMs, (x.policy.timeout + leaseSlack).Milliseconds())
		arg.TtlsMs = append(arg.TtlsMs, x.policy.ttl.Milliseconds())
		arg.Repeatables = append(arg.Repeatables, job.repeatable)
		arg.Apis = append(arg.Apis, x.policy.name)
		arg.Keys = append(arg.Keys, x.key)
		arg.Methods = append(arg.Methods, event.Printable(x.r.Method, maxLabel))
		arg.Paths = append(arg.Paths, x.path())
		arg.UserIds = append(arg.UserIds, event.Printable(x.user, maxLabel))
		arg.RequestIds = append(arg.RequestIds, x.requestID)
	}
	rows, err := p.ReserveRequests(ctx, arg)
	if err != nil {
		return err
	}
	taken := make(map[event.Key]*record, len(rows))
	for i := range rows {
		taken[rows[i].Hash] = (*record)(&rows[i])
	}
	for i, job := range jobs {
		job.first = taken[job.hash]
		if job.first == nil && i+1 < n && jobs[i+1].hash == job.hash {
			// Copies in the same commit see the earliest of them running.
			taken[job.hash] = &record{Fingerprint: job.x.fingerprint, Caller: job.x.caller, Leased: true}
		}
	}
	return nil
}

// load reads a whole record, and gives nil for a free key.
func load(ctx context.Context, q *store.Queries, hash event.Key) (*record, error) {
	first, err := q.LoadRequest(ctx, hash)
	if errors.Is(err, pgx.ErrNoRows) {
		return nil, nil //nolint:nilnil // No record is what decide takes for a free key.
	}
	return &first, err
}

// settlement ends the attempt that holds a key.
type settlement struct {
	hash    event.Key
	token   int64
	fate    fate
	status  int32
	reason  string
	headers []byte
	body    []byte

	// applied is false if the attempt no longer had the key.
	applied bool
}

func writeSettlements(ctx context.Context, p store.Pipeline, jobs []*settlement) error {
	slices.SortStableFunc(jobs, func(a, b *settlement) int { return bytes.Compare(a.hash[:], b.hash[:]) })
	n := len(jobs)
	arg := store.SettleRequestsParams{
		Hashes: make([]event.Key, n), Tokens: make([]int64, n), Fates: make([]string, n), Statuses: make([]int32, n),
		Errors: make([]string, n), Headers: make([][]byte, n), Bodies: make([][]byte, n),
	}
	for i, job := range jobs {
		arg.Hashes[i], arg.Tokens[i], arg.Fates[i], arg.Statuses[i] = job.hash, job.token, string(job.fate), job.status
		arg.Errors[i], arg.Headers[i], arg.Bodies[i] = job.reason, job.headers, job.body
	}
	settled, err := p.SettleRequests(ctx, arg)
	for _, place := range settled {
		jobs[place-1].applied = err == nil
	}
	return err
}

// settle writes an attempt's outcome. After an error it goes on trying in the background, since
// this process alone knows what the upstream did.
func (l *ledger) settle(x *exchange, s *settlement) error {
	err := l.settleWithin(clientPatience, x.hash, s)
	if err != nil {
		l.settleLate(x, s)
	}
	return err
}

func (l *ledger) settleWithin(limit time.Duration, hash event.Key, s *settlement) error {
	s.hash = hash
	began := time.Now()
	for pause := 20 * time.Millisecond; ; pause = min(2*pause, maxRetryPause) {
		err := l.settles.Do(context.Background(), s, store.Size{Items: 1, Bytes: len(s.headers) + len(s.body)})
		if waited := time.Since(began) + pause; err == nil || waited > limit || (waited > clientPatience && l.closed.Load()) {
			return err
		}
		time.Sleep(pause)
	}
}

func (l *ledger) settleLate(x *exchange, s *settlement) {
	hash := x.hash
	log := l.log.With(zap.String("api", x.policy.name), zap.String("key", x.key), zap.String("request_id", x.requestID),
		zap.String("intended", string(s.fate)), zap.Int32("upstream_status", s.status))
	const lost = "a request's outcome was never recorded, so its key may be held"
	if l.late.Add(1) > maxLate && s.fate == free {
		l.late.Add(-1)
		log.Error(lost)
		return
	}
	go func() {
		defer l.late.Add(-1)
		if err := l.settleWithin(lateLimit, hash, s); err != nil {
			log.Error(lost, zap.Error(err))
		} else if s.applied {
			log.Info("recorded a request's outcome late")
		}
	}()
}

// close gives the outcomes that are still unwritten a last chance.
func (l *ledger) close() {
	l.closed.Store(true)
	awaitZero(&l.late, clientPatience)
}
