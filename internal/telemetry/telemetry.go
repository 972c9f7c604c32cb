// Package telemetry counts what this process does for Prometheus, and traces it for OpenTelemetry.
package telemetry

import (
	"context"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"
)

// Telemetry holds one process's metrics and tracer. Every method is a no-op on a nil receiver.
// It touches no global, so it can live inside a service that has telemetry of its own.
type Telemetry struct {
	registry *prometheus.Registry

	admissions *family
	rejections *family
	attempts   *family
	requests   *family

	writable, connectionLimit, connections, lentConnections prometheus.Gauge

	provider *sdktrace.TracerProvider // nil while tracing is off
	tracer   trace.Tracer
}

// New sets up the metrics, and traces if the standard OTEL_ variables ask for them.
func New(ctx context.Context) (*Telemetry, error) {
	provider, err := newTracerProvider(ctx)
	if err != nil {
		return nil, err
	}
	t := &Telemetry{registry: prometheus.NewRegistry(), provider: provider}
	if provider != nil {
		t.tracer = provider.Tracer("github.com/onceward/onceward")
	}
	t.registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	t.registerMetrics()
	return t, nil
}

// Gatherer returns this process's metrics.
func (t *Telemetry) Gatherer() prometheus.Gatherer {
	if t == nil {
		return prometheus.Gatherers{}
	}
	return t.registry
}

// Shutdown sends the spans that are still buffered.
func (t *Telemetry) Shutdown(ctx context.Context) error {
	if t == nil || t.provider == nil {
		return nil
	}
	return t.provider.Shutdown(ctx)
}
