// Package handler holds what an event causes: SQL, an HTTP call, a published message or Go code.
package handler

import (
	"context"
	"time"

	"github.com/onceward/onceward/internal/event"
)

// Attempt is one try of one handler on one event.
type Attempt struct {
	*event.Event

	// Number counts from 1, and starts again at a replay.
	Number int
	// Replays is how often an operator has replayed this delivery.
	Replays int
	// IdempotencyKey is the same for every attempt and replay of this event and handler.
	IdempotencyKey string
	// Doubt is how long ago the first attempt that may have had its effect began, or 0.
	Doubt time.Duration
}

// Outcome is what becomes of a delivery after an attempt.
type Outcome string

// A handler gives one of the first four. The dispatcher adds the others.
const (
	Done      Outcome = "done"
	Retry     Outcome = "retry"
	Failed    Outcome = "failed"
	InDoubt   Outcome = "unknown"
	Skipped   Outcome = "skipped"
	Postponed Outcome = "postponed" // retried without spending an attempt
)

// Health is what an attempt showed of its target, for the circuit breaker.
type Health int

const (
	// Untested means that the attempt showed nothing.
	Untested Health = iota
	// Answering means that the target works, whatever it made of this event.
	Answering
	// Failing means an error that one event can easily cause, such as a violated constraint.
	Failing
	// Refusing means an answer that the event or the target may have caused, such as a 404.
	Refusing
	// Faulty means an error or a silence that this event may have caused.
	Faulty
	// Unavailable means a refusal that no event causes.
	Unavailable
)

// Verdict is the result of an attempt.
type Verdict struct {
	Outcome Outcome
	// Detail is the error, or the target's answer.
	Detail string
	Health Health
	// Refusal tells the answers of a Refusing target apart.
	Refusal int
	// Down means that the next call would likely end in doubt too. Unreached means that nothing was sent.
	Down, Unreached bool
	// MayHaveActed marks a retry of something that may have had its effect.
	MayHaveActed bool
	// Wait is the least time until the retry. With Exact it replaces the schedule.
	Wait  time.Duration
	Exact bool
}

// Caller is a handler whose effect is outside the database.
type Caller interface {
	Call(ctx context.Context, attempt Attempt) Verdict
	// Repeatable reports whether Call may be given an attempt with a Doubt.
	Repeatable() bool
}

// Prober is a Caller that can ask whether its target is up without sending an event.
type Prober interface {
	Probe(ctx context.Context) error
}

// The headers that say which event a forwarded or published message is.
const (
	sourceHeader  = "Onceward-Source"
	idHeader      = "Onceward-Event-Id"
	typeHeader    = "Onceward-Event-Type"
	attemptHeader = "Onceward-Attempt"
)
