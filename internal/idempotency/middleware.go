package idempotency

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net/http"
	"runtime/debug"

	"github.com/jackc/pgx/v5"
	"go.uber.org/zap"

	"github.com/onceward/onceward/internal/config"
	"github.com/onceward/onceward/internal/event"
	"github.com/onceward/onceward/internal/groupcommit"
	"github.com/onceward/onceward/internal/store"
)

// Middleware is the settings of an API that runs in this process. Of API it uses those that do
// not concern an upstream.
type Middleware struct {
	API *config.API
	// User, if set, names the authenticated user, who is then both caller and key space.
	User func(*http.Request) string
	// Scope, if set, also separates key spaces.
	Scope func(*http.Request) string
}

type txKey struct{}

// TxFrom returns the transaction of a request under the middleware, or nil.
func TxFrom(ctx context.Context) pgx.Tx {
	tx, _ := ctx.Value(txKey{}).(pgx.Tx)
	return tx
}

// Guard runs next in a transaction that also stores its response under the request's key.
func (s *Service) Guard(m Middleware, next http.Handler) http.Handler {
	// A gateway's spaces begin with a slash.
	p := newPolicy(m.API, "go:"+m.API.Name)
	if m.Scope != nil {
		p.scope = func(r *http.Request, _ *event.View) (string, error) {
			if scope := m.Scope(r); scope != "" {
				return scope, nil
			}
			return "", errors.New("this request has none")
		}
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// Inside another guard, a second transaction would commit apart from the first.
		if !needsKey(r) || TxFrom(r.Context()) != nil {
			next.ServeHTTP(w, r)
			return
		}
		s.serve(&p, w, r, func(x *exchange) *refusal {
			if m.User != nil {
				if x.user = m.User(r); x.user == "" && !p.anonymous {
					return callerMissing.saying("The request names no user.")
				}
			}
			if refused := x.identify(); refused != nil {
				return refused
			}
			return s.guard(x, next)
		})
	})
}

// guard answers only after the transaction has ended, so a slow client holds no connection.
func (s *Service) guard(x *exchange, next http.Handler) *refusal {
	// A client's hang-up must not undo the work that its retry will ask about.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(x.r.Context()), x.policy.timeout)
	defer cancel()
	t := &transaction{x: x}
	refused := s.transact(ctx, t, next)
	switch {
	case refused != nil:
		return refused
	case t.verdict == replay && t.first.Size > freeBytes && !x.charge(int64(t.first.Size)):
		return overloaded.because(errOverBudget)
	case t.answer == nil:
		return x.answerRepeat(t.verdict, t.first)
	}
	x.send(t.outcome, t.answer)
	return nil
}

// transaction is one request's turn in the database. It ends with an answer of the handler's, or
// with a verdict that says why the handler did not run.
type transaction struct {
	x       *exchange
	verdict verdict
	first   *record
	answer  *answer
	outcome string
}

func (s *Service) transact(ctx context.Context, t *transaction, next http.Handler) *refusal {
	select {
	case s.sessions <- struct{}{}:
	default:
		// A copy must not queue behind the very request that it repeats.
		if refused := s.inSession(ctx, t, nil); refused != nil || t.verdict != run {
			return refused
		}
		select {
		case s.sessions <- struct{}{}:
		case <-ctx.Done():
			return &overloaded
		}
	}
	defer func() { <-s.sessions }()
	return s.inSession(ctx, t, next)
}

// inSession decides about the request and, given a handler, runs it if the key is free.
func (s *Service) inSession(ctx context.Context, t *transaction, next http.Handler) *refusal {
	session, err := s.db.Session(ctx, store.Limits{Statement: t.x.policy.timeout})
	if err != nil {
		return unavailable.because(err)
	}
	defer session.Release()
	if err := t.claim(ctx, session); err != nil {
		return unavailable.because(err)
	}
	if t.verdict != run || next == nil {
		return nil
	}
	a, err := t.x.record(ctx, session, next)
	if err != nil {
		return rolledBack.because(err)
	}
	return t.commit(ctx, session, a)
}

// claim takes the key's lock, which lasts as long as the transaction and so dies with the process.
// The record is read afterwards, so it shows whatever the lock's last holder committed.
func (t *transaction) claim(ctx context.Context, session *store.Session) error {
	x := t.x
	if x.key == "" {
		return session.Flush(ctx)
	}
	locked, err := session.TryLockRequest(ctx, int64(binary.BigEndian.Uint64(x.hash[8:]))) //nolint:gosec // Any 64 bits will do.
	if err != nil {
		return err
	}
	if t.first, err = load(ctx, session.Queries, x.hash); err != nil {
		return err
	}
	if t.first == nil && !locked {
		// Until the holder commits, nobody else can see what it was asked.
		t.first = &record{Fingerprint: x.fingerprint, Caller: x.caller, Leased: true}
	}
	t.verdict = decide(x.identity, t.first)
	return nil
}

// record runs the handler and keeps its response from the client.
func (x *exchange) record(ctx context.Context, session *store.Session, next http.Handler) (a *answer, err error) {
	tx, revoke := session.Tx()
	defer revoke()
	request := x.r.WithContext(context.WithValue(ctx, txKey{}, tx))
	if x.key != "" {
		request.Body, request.Header = io.NopCloser(bytes.NewReader(x.body)), x.r.Header.Clone()
		askForStorable(request.Header)
	}
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("the handler panicked: %v", cause)
			x.service.log.Error("a handler panicked", zap.String("api", x.policy.name), zap.String("request_id", x.requestID),
				zap.ByteString("stack", debug.Stack()))
		}
	}()
	w := &recorder{header: http.Header{}}
	next.ServeHTTP(w, request)
	return w.result()
}

// commit ends the transaction as the handler's status asks.
func (t *transaction) commit(ctx context.Context, session *store.Session, a *answer) *refusal {
	x, p := t.x, t.x.policy
	wire := session.Conn().PgConn()
	broken := wire.TxStatus() != 'T' || wire.IsBusy() || wire.IsClosed() || ctx.Err() != nil
	switch {
	case a.status >= http.StatusInternalServerError || fateOf(a.status, a.header) == free,
		broken && a.status >= http.StatusBadRequest:
		t.answer, t.outcome = a, freed
		return nil
	case broken:
		return rolledBack.because(fmt.Errorf("the handler answered %d after a failed statement, with rows left open or past its timeout", a.status))
	}
	// The commit has time of its own: cutting it short would leave its outcome unknown.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), groupcommit.Timeout)
	defer cancel()
	t.answer, t.outcome = a, passed
	if x.key != "" {
		t.outcome = stored
		// Sent alone, since the next statements are prepared before any of their batch runs.
		session.ResumeRole(ctx)
		if err := session.Flush(ctx); err != nil {
			return rolledBack.because(err)
		}
		// These are queued, and Commit reports their errors.
		_ = session.DropExpiredRequest(ctx, x.hash)
		_ = session.InsertAnsweredRequest(ctx, store.InsertAnsweredRequestParams{
			Hash: x.hash, Fingerprint: x.fingerprint, Caller: x.caller, TtlMs: p.ttl.Milliseconds(),
			Api: p.name, Key: x.key, Method: event.Printable(x.r.Method, maxLabel), Path: x.path(),
			UserID: event.Printable(x.user, maxLabel), RequestID: x.requestID,
			Status:  int32(a.status), //nolint:gosec // Three digits.
			Headers: StoredHeader(a.header, p.callerHeaders), Body: a.storedBody(p.maxResponse),
		})
	}
	switch err := session.Commit(ctx); {
	case err == nil:
		return nil
	case store.IsOutage(err):
		return notRecorded.because(err)
	default:
		return rolledBack.because(err)
	}
}
