package telemetry

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

// Namespace begins the name of every metric.
const Namespace = "onceward"

var latencyBuckets = []float64{.001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10, 30, 60}

// A family is a counter and, perhaps, a histogram that shares all its labels but the last.
type family struct {
	names     []string
	counter   *prometheus.CounterVec
	histogram *prometheus.HistogramVec
}

func newFamily(registry *prometheus.Registry, name, help string, labelNames ...string) *family {
	f := &family{names: labelNames}
	f.counter = prometheus.NewCounterVec(
		prometheus.CounterOpts{Namespace: Namespace, Name: name + "_total", Help: help}, labelNames)
	registry.MustRegister(f.counter)
	return f
}

func (f *family) timed(registry *prometheus.Registry, name, help string) *family {
	f.histogram = prometheus.NewHistogramVec(prometheus.HistogramOpts{
		Namespace: Namespace, Name: name + "_duration_seconds", Help: help, Buckets: latencyBuckets,
	}, f.names[:len(f.names)-1])
	registry.MustRegister(f.histogram)
	return f
}

func (f *family) record(latency time.Duration, labels ...string) {
	f.counter.WithLabelValues(labels...).Inc()
	if f.histogram != nil {
		f.histogram.WithLabelValues(labels[:len(labels)-1]...).Observe(latency.Seconds())
	}
}
