package idempotency

import (
	"context"
	"errors"
	"io"
	"net/http"

	"github.com/onceward/onceward/internal/outbound"
)

// The outcomes of requests that the API or auth_url answered. The others are named by their refusals.
const (
	stored        = "stored"
	freed         = "freed"
	passed        = "passed"
	onHold        = "held"
	notAuthorized = "not-authorized"
)

// proxy takes a request through the gateway's steps.
func (rt *route) proxy(x *exchange) *refusal {
	if refused := rt.authenticate(x); refused != nil || x.outcome == notAuthorized {
		return refused
	}
	if rt.covers(x.r) {
		if refused := x.identify(); refused != nil {
			return refused
		}
	}
	if x.key == "" {
		return rt.passThrough(x)
	}
	reserved, err := x.service.ledger.reserve(x)
	if err != nil {
		return unavailable.because(err)
	}
	if reserved.granted {
		return rt.callOnce(x, reserved)
	}
	return x.answerRepeat(reserved.first)
}

// passThrough streams a request that has no key to the upstream, and its response back.
func (rt *route) passThrough(x *exchange) *refusal {
	ctx := x.r.Context()
	if rt.covers(x.r) {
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
	if isPreflight(x.r) {
		rt.cors.learn(x.r.Header.Get("Origin"), response)
	}
	rt.rewriteLocation(response.header, x.r)
	x.passOn(passed, response, call)
	return nil
}

// passOn streams a response to the client, and stores nothing.
func (x *exchange) passOn(outcome string, response *head, call *call) {
	x.outcome, x.status = outcome, response.status
	(&answer{header: response.header}).copyHeader(x.w)
	x.w.WriteHeader(response.status)
	out := clientStream{w: x.w, flush: response.length < 0}
	_, _ = out.Write(nil) // This sends a stream's header, and gives an empty response its deadline.
	if _, err := io.Copy(out, call.stream()); err != nil && x.r.Context().Err() == nil {
		x.abort(err)
	}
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
