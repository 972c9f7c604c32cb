package telemetry

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/onceward/onceward/internal/event"
)

// Every label value is a name from the configuration or a word from a fixed set. Nothing that
// a sender chooses, such as an event's type, may become one.
func (t *Telemetry) registerMetrics() {
	t.admissions = newFamily(t.registry, "admissions", "Events that reached admission, by what became of them.",
		"source", "door", "status").timed(t.registry, "admission", "Time from an event's arrival to its commit.")
	t.rejections = newFamily(t.registry, "rejections", "Webhooks that were refused.", "source", "cause")
	t.attempts = newFamily(t.registry, "attempts", "Runs of a handler, by outcome.",
		"handler", "outcome").timed(t.registry, "attempt", "Time that a run of a handler took.")
	t.requests = newFamily(t.registry, "requests", "Requests to an Idempotency-Key API, by outcome.",
		"api", "outcome").timed(t.registry, "request", "Time that a request to an Idempotency-Key API took.")
	t.writable = t.newGauge("database_writable", "Whether this replica's latest write to the database succeeded.")
	t.connectionLimit = t.newGauge("database_connection_limit", "Connections that this replica may use at present.")
	t.connections = t.newGauge("database_connections", "Connections that this replica has open.")
	t.lentConnections = t.newGauge("database_connections_lent", "Connections that handlers and the middleware hold.")
}

func (t *Telemetry) newGauge(name, help string) prometheus.Gauge {
	gauge := prometheus.NewGauge(prometheus.GaugeOpts{Namespace: Namespace, Name: name, Help: help})
	t.registry.MustRegister(gauge)
	return gauge
}

// DatabaseWritable records whether the latest write succeeded.
func (t *Telemetry) DatabaseWritable(writable bool) {
	switch {
	case t == nil:
	case writable:
		t.writable.Set(1)
	default:
		t.writable.Set(0)
	}
}

// DatabaseConnections records the state of the connection budget.
func (t *Telemetry) DatabaseConnections(limit, open, lent int) {
	if t != nil {
		t.connectionLimit.Set(float64(limit))
		t.connections.Set(float64(open))
		t.lentConnections.Set(float64(lent))
	}
}

// Admitted counts an event that reached admission.
func (t *Telemetry) Admitted(source string, door event.Door, status string, latency time.Duration) {
	if t != nil {
		t.admissions.record(latency, source, string(door), status)
	}
}

// Rejected counts a refusal. The source must be a configured one, and the cause from a fixed set.
func (t *Telemetry) Rejected(source, cause string) {
	if t != nil {
		t.rejections.record(0, source, cause)
	}
}

// Attempted counts a run of a handler.
func (t *Telemetry) Attempted(handler, outcome string, latency time.Duration) {
	if t != nil {
		t.attempts.record(latency, handler, outcome)
	}
}

// Requested counts a request to an Idempotency-Key API.
func (t *Telemetry) Requested(api, outcome string, latency time.Duration) {
	if t != nil {
		t.requests.record(latency, api, outcome)
	}
}
