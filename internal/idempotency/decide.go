// Package idempotency makes a repeated API request harmless. A gateway for any upstream and a
// middleware for Go handlers share one table, and the two pure functions in this file.
package idempotency

import (
	"net/http"
	"slices"

	"github.com/onceward/onceward/internal/event"
	"github.com/onceward/onceward/internal/store"
)

// identity is what must be the same in two copies of a request, besides their key.
type identity struct {
	fingerprint event.Key
	caller      event.Key
	// credentials digests every header that could be one. It is zero where caller alone decides.
	credentials event.Key
}

// record is what the table holds under a key. Its Status is 0 until there is an answer, and its
// Size negative when the answer's body was too large to store.
type record = store.LoadRequestRow

// verdict says what becomes of a request that has a key.
type verdict int

const (
	run verdict = iota
	replay
	running
	held
	otherCaller
	otherRequest
	answerNotKept
)

// decide compares a request with its key's record, which is nil for a free key. The caller comes
// first, so that a stranger learns nothing about the first request or its fate.
func decide(request identity, first *record) verdict {
	var none event.Key
	switch {
	case first == nil:
		return run
	case first.Caller != request.caller:
		return otherCaller
	case first.Credentials != request.credentials && first.Credentials != none && request.credentials != none:
		return otherCaller
	case first.Fingerprint != request.fingerprint:
		return otherRequest
	case first.Status == 0 && first.Leased:
		return running
	case first.Status == 0:
		return held
	case first.Size < 0:
		return answerNotKept
	}
	return replay
}

// fate says what becomes of a key once its request has run. write_requests reads these words.
type fate string

const (
	keep fate = "store"
	free fate = "free"
	hold fate = "hold"
)

// fateOf reads an answer's status: whether the API turned the request away untouched, dealt
// with it, or leaves that open.
func (p *policy) fateOf(status int, header http.Header) fate {
	// An API that handles keys itself answers 409 while an earlier call with the key still runs.
	unfinished := status == http.StatusConflict || status >= http.StatusInternalServerError
	if slices.Contains(p.freeOn, status) || (p.idempotent && unfinished) {
		return free
	}
	switch status {
	case http.StatusBadRequest, http.StatusUnauthorized, http.StatusForbidden,
		http.StatusUnprocessableEntity, http.StatusTooManyRequests:
		return free
	case http.StatusServiceUnavailable:
		if header.Get("Retry-After") != "" {
			return free
		}
		return hold
	case http.StatusBadGateway, http.StatusGatewayTimeout:
		return hold
	}
	return keep
}
