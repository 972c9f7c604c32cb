package idempotency

import (
	"errors"
	"net/http"
	"strings"
	"time"

	"go.uber.org/zap"

	"github.com/onceward/onceward/internal/event"
	"github.com/onceward/onceward/internal/problem"
)

const (
	replayedHeader = "Idempotent-Replayed"
	// Limits on the text that is stored and logged about a request.
	maxLabel = 128
	maxText  = 512
)

// exchange is one request on its way through the gateway or the middleware.
type exchange struct {
	identity

	service *Service
	policy  *policy
	w       http.ResponseWriter
	r       *http.Request
	began   time.Time
	charged int64

	requestID string
	user      string
	key       string // empty for a request that passes without one
	hash      event.Key
	body      []byte

	outcome string
	status  int
	cause   error
}

// serve runs one exchange, sends the refusal that it may end in, and logs it.
func (s *Service) serve(p *policy, w http.ResponseWriter, r *http.Request, handle func(*exchange) *refusal) {
	x := &exchange{service: s, policy: p, w: w, r: r, began: time.Now(), requestID: event.RequestID(r.Header)}
	if header := w.Header(); header[event.RequestIDHeader] == nil {
		header[event.RequestIDHeader] = []string{x.requestID}
	}
	defer x.finish()
	refused := &overloaded
	if s.budget.exchanges.Add(1) <= MaxRequests {
		refused = handle(x)
	}
	if refused != nil {
		x.refuse(refused)
	}
}

// identify reads the key, the caller and the body. It leaves the key empty, and the body
// unread, in a request that may pass without a key.
func (x *exchange) identify() *refusal {
	p, values := x.policy, x.r.Header[keyHeader]
	if len(values) == 0 {
		if p.required {
			return &keyMissing
		}
		return nil
	}
	var err error
	if x.key, err = parseKey(values); err != nil {
		return keyMalformed.saying("Send one key of 1 to %d printable ASCII characters, bare or in quotes: %v.", maxKeyLength, err)
	}
	x.service.keyed.Add(1)
	var known bool
	if x.user != "" {
		x.caller = event.NewKey("user", x.user)
	} else if x.caller, known = callerOf(x.r.Header, p.callerHeaders); !known && !p.anonymous {
		return callerMissing.saying("A stored response is shown only to its caller, so the request needs one of these headers: %s.",
			strings.Join(p.callerHeaders, ", "))
	}
	if refused := x.readBody(); refused != nil {
		return refused
	}
	view, err := viewOf(x.r.Header, x.body, p.maxBody, x.charge)
	if err != nil {
		return overloaded.because(err)
	}
	var scope string
	if p.scope != nil {
		if scope, err = p.scope(x.r, view); err != nil {
			return scopeMissing.saying("This API keeps keys apart by a value of the request, but %v.", err)
		}
	}
	x.hash, x.fingerprint = recordHash(p.space, x.user, scope, x.key), fingerprint(x.r, view)
	return nil
}

func (x *exchange) readBody() *refusal {
	limit := x.policy.maxBody
	var err error
	if x.r.ContentLength <= limit && x.r.Body != nil {
		x.body, err = readUpTo(x.r.Body, x.r.ContentLength, limit, x.charge)
	}
	if outer, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return bodyTooLarge.saying("The limit is %d bytes.", outer.Limit)
	}
	switch {
	case errors.Is(err, errOverBudget):
		return overloaded.because(err)
	case err != nil:
		return bodyUnreadable.because(err)
	case max(x.r.ContentLength, int64(len(x.body))) > limit:
		return bodyTooLarge.saying("The limit is %d bytes.", limit)
	case len(x.body) > 0:
	// Outer middleware has read the body. Taken as empty, it would make every request the same.
	case len(x.r.PostForm) > 0 && (x.r.MultipartForm == nil || len(x.r.MultipartForm.File) == 0):
		x.body = []byte(x.r.PostForm.Encode())
	case x.r.ContentLength > 0 || x.r.MultipartForm != nil:
		return rolledBack.because(errors.New("the body was read before the Idempotent middleware: move that code inside it, or restore r.Body"))
	}
	return nil
}

func (x *exchange) charge(bytes int64) bool { return x.service.budget.charge(&x.charged, bytes) }

// path is the request's path as it is stored and logged.
func (x *exchange) path() string { return event.Printable(rawPath(x.r), maxText) }

// answerRepeat answers a request whose key is taken.
func (x *exchange) answerRepeat(v verdict, first *record) *refusal {
	if v != replay {
		return x.policy.refusalFor(v, first)
	}
	header := event.ParseHeader(first.Headers)
	header[replayedHeader] = []string{"true"}
	x.send("replayed", &answer{status: int(first.Status), header: header, body: first.Body})
	return nil
}

func (x *exchange) send(outcome string, a *answer) {
	x.outcome, x.status = outcome, a.status
	if err := a.send(x.w, x.r); err != nil {
		x.abort(err)
	}
}

// abort breaks the connection, so that the client cannot take part of a body for the whole.
func (x *exchange) abort(cause error) {
	x.cause = cause
	panic(http.ErrAbortHandler)
}

func (x *exchange) refuse(refused *refusal) {
	x.outcome, x.status, x.cause = refused.kind, refused.status, refused.cause
	if x.cause == nil {
		x.cause = errors.New(refused.title + ". " + refused.detail)
	}
	header := x.w.Header()
	if refused.retry {
		header.Set("Retry-After", "1")
	}
	if refused.status == http.StatusUnauthorized && header["Www-Authenticate"] == nil {
		header.Set("Www-Authenticate", "Bearer")
	}
	problem.Write(x.w, refused.status, refused.kind, refused.title+". "+refused.detail)
}

func (x *exchange) finish() {
	s, latency := x.service, time.Since(x.began)
	if x.key != "" {
		s.keyed.Add(-1)
	}
	s.budget.exchanges.Add(-1)
	s.budget.bytes.Add(-x.charged)
	s.telemetry.Requested(x.policy.name, x.outcome, latency)

	level := zap.InfoLevel
	switch {
	case x.cause != nil && (x.status >= http.StatusInternalServerError || x.status < http.StatusBadRequest):
		level = zap.WarnLevel
	case x.outcome == passed:
		level = zap.DebugLevel
	}
	entry := s.log.Check(level, "request")
	if entry == nil {
		return
	}
	who := zap.Skip()
	if x.user != "" {
		who = zap.String("user", event.Printable(x.user, maxLabel))
	} else if x.caller != (event.Key{}) {
		who = zap.String("caller", CallerTag(x.caller))
	}
	reason := zap.Skip()
	if x.cause != nil {
		reason = zap.String("reason", event.Printable(x.cause.Error(), maxText))
	}
	entry.Write(zap.String("api", x.policy.name), zap.String("key", x.key), zap.String("request_id", x.requestID), who,
		zap.String("method", event.Printable(x.r.Method, maxLabel)), zap.String("path", x.path()),
		zap.String("outcome", x.outcome), zap.Int("status", x.status), reason, zap.Duration("latency", latency))
}
