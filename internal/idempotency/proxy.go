package idempotency

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"time"

	"github.com/onceward/onceward/internal/event"
	"github.com/onceward/onceward/internal/groupcommit"
	"github.com/onceward/onceward/internal/outbound"
)

// The outcomes of requests that the API answered. The others are named by their refusals.
const (
	stored = "stored"
	freed  = "freed"
	passed = "passed"
	onHold = "held"
)

var errKeyLost = errors.New("the key was resolved, released or taken again before this outcome was recorded")

// proxy takes a request through the gateway's steps.
func (rt *route) proxy(x *exchange) *refusal {
	if refused := rt.authenticate(x); refused != nil {
		return refused
	}
	if needsKey(x.r) {
		if refused := x.identify(); refused != nil {
			return refused
		}
	}
	if x.key == "" {
		return rt.passThrough(x)
	}
	reserved, err := x.service.ledger.reserve(x, rt.idempotent)
	if err != nil {
		return unavailable.because(err)
	}
	first := reserved.first
	v := decide(x.identity, first)
	if v == run {
		return rt.callOnce(x, reserved)
	}
	if v == replay && len(first.Body) < int(first.Size) {
		if !x.charge(int64(first.Size)) {
			return overloaded.because(errOverBudget)
		}
		ctx, cancel := context.WithTimeout(x.r.Context(), groupcommit.Timeout)
		defer cancel()
		if first, err = load(ctx, x.service.db.Queries, x.hash); err != nil || first == nil {
			return unavailable.because(err)
		}
		v = decide(x.identity, first)
	}
	return x.answerRepeat(v, first)
}

// callOnce calls the upstream under a reservation, records the outcome, and only then answers.
func (rt *route) callOnce(x *exchange, reserved *reservation) *refusal {
	// The call ends before its lease does, however long the reservation took.
	call := newCall(context.Background(), min(rt.timeout, rt.timeout+leaseSlack-time.Second-time.Since(reserved.sent)))
	defer call.end()
	a, err := rt.fetch(x, call)

	s := &settlement{token: reserved.token, fate: hold}
	switch {
	case errors.Is(err, outbound.ErrUnreached):
		s.fate = free
	case err != nil:
		s.reason = event.Printable(err.Error(), maxText)
	default:
		s.fate, s.status = fateOf(a.status, a.header), int32(a.status) //nolint:gosec // Three digits.
	}
	outcome := freed
	switch {
	case s.fate == keep:
		outcome, s.headers, s.body = stored, StoredHeader(a.header, rt.callerHeaders), a.storedBody(rt.maxResponse)
		if s.body == nil {
			s.reason = fmt.Sprintf("the response's body is larger than max_response, %d bytes", rt.maxResponse)
		}
	case s.fate == hold && rt.idempotent:
		s.fate = free
	case s.fate == hold && err == nil:
		outcome, s.reason = onHold, fmt.Sprintf("the upstream answered %d", a.status)
	}
	if s.reason != "" {
		x.cause = errors.New(s.reason)
	}

	if unsettled := x.service.ledger.settle(x, s); unsettled != nil && s.fate == keep {
		return notRecorded.because(unsettled)
	} else if unsettled == nil && !s.applied {
		x.cause = errKeyLost
	}
	if err != nil {
		return noAnswer(err)
	}
	x.send(outcome, a)
	return nil
}

// fetch sends the request and reads as much of the response as can be stored.
func (rt *route) fetch(x *exchange, call *call) (*answer, error) {
	request := rt.upstreamRequest(x)
	askForStorable(request.Header)
	// net/http may resend a GET that has no body, and one gets here by overriding its method.
	if len(x.body) > 0 || (request.Method != http.MethodPost && request.Method != http.MethodPatch) {
		request.ContentLength, request.Body = int64(len(x.body)), io.NopCloser(bytes.NewReader(x.body))
	}
	if request.Body != nil && (request.Method == http.MethodPost || request.Method == http.MethodPatch) {
		request.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(x.body)), nil }
	}
	response, err := call.send(x.service.transport, &request)
	if err != nil {
		return nil, err
	}
	a := &answer{status: response.status, header: response.header}
	// An answer counts against later requests' bodies, but is never refused: it cannot be had again.
	a.body, err = readUpTo(call.body, response.length, rt.maxResponse, func(bytes int64) bool {
		x.charge(bytes)
		return true
	})
	if err != nil {
		return nil, fmt.Errorf("the upstream answered %d, but its body broke off: %w", a.status, call.explain(err))
	}
	if int64(len(a.body)) > rt.maxResponse {
		a.rest = call.stream()
	}
	return a, nil
}

// passThrough streams a request that has no key to the upstream, and its response back.
func (rt *route) passThrough(x *exchange) *refusal {
	ctx := x.r.Context()
	if needsKey(x.r) {
		ctx = context.WithoutCancel(ctx)
	}
	call := newCall(ctx, rt.timeout)
	defer call.end()
	request := rt.upstreamRequest(x)
	if x.r.ContentLength != 0 {
		request.ContentLength, request.Body = x.r.ContentLength, x.r.Body
	}
	response, err := call.send(x.service.transport, &request)
	if err != nil {
		refused := noAnswer(err)
		refused.detail = "The request had no key, so nothing about it was recorded."
		return refused
	}
	x.outcome, x.status = passed, response.status
	header := x.w.Header()
	header["Content-Type"] = nil // Or net/http would guess one.
	maps.Copy(header, response.header)
	x.w.WriteHeader(response.status)
	out := clientStream{w: x.w, flush: response.length < 0}
	if out.flush {
		_, _ = out.Write(nil)
	}
	if _, err := io.Copy(out, call.stream()); err != nil && x.r.Context().Err() == nil {
		x.abort(err)
	}
	return nil
}

func noAnswer(err error) *refusal {
	if errors.Is(err, outbound.ErrUnreached) {
		return unreached.because(err)
	}
	refused := outcomeUnknown.because(err)
	if errors.Is(err, errTimeout) {
		refused.status = http.StatusGatewayTimeout
	}
	return refused
}
