// Package problem writes refusals as application/problem+json (RFC 9457).
package problem

import (
	"encoding/json"
	"net/http"
	"strings"
)

// ContentType is the media type of a problem.
const ContentType = "application/problem+json"

// TypePrefix stands before the kind in a problem's "type".
const TypePrefix = "urn:onceward:problem:"

type problem struct {
	Type   string `json:"type"`
	Title  string `json:"title"`
	Status int    `json:"status"`
	Detail string `json:"detail"`
	// Error repeats the problem for clients in Stripe's style, which take a body without it for a success.
	Error clientError `json:"error"`
}

type clientError struct {
	Type    string `json:"type"`
	Code    string `json:"code"`
	Message string `json:"message"`
}

// Write answers with a problem. Clients tell refusals apart by kind, a short fixed name such as
// "too-large"; detail is for a person. Other headers, such as Retry-After, must be set before.
func Write(w http.ResponseWriter, status int, kind, detail string) {
	w.Header().Set("Content-Type", ContentType)
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.WriteHeader(status)
	// A client that has left needs no answer.
	_ = json.NewEncoder(w).Encode(problem{
		Type: TypePrefix + kind, Title: http.StatusText(status), Status: status, Detail: detail,
		Error: clientError{Type: errorType(status, kind), Code: kind, Message: detail},
	})
}

// errorType gives one of the types that Stripe's clients know.
func errorType(status int, kind string) string {
	switch {
	case status >= http.StatusInternalServerError:
		return "api_error"
	case strings.HasPrefix(kind, "key-"), kind == "response-not-stored":
		return "idempotency_error"
	}
	return "invalid_request_error"
}
