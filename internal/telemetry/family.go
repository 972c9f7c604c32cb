package telemetry

import (
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

// Namespace begins the name of every metric.
const Namespace = "onceward"

var latencyBuckets = []float64{.001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10, 30, 60}

type labels [3]string

// A family is a counter and, perhaps, a histogram that shares all its labels but the last.
// A Prometheus vector locks for each lookup, so series are found in a map that is copied
// on write: the label sets are few and fixed.
type family struct {
	names     []string
	counter   *prometheus.CounterVec
	histogram *prometheus.HistogramVec

	known  atomic.Pointer[map[labels]series]
	adding sync.Mutex
}

type series struct {
	count   prometheus.Counter
	latency prometheus.Observer
}

func newFamily(registry *prometheus.Registry, name, help string, labelNames ...string) *family {
	f := &family{names: labelNames}
	f.counter = prometheus.NewCounterVec(
		prometheus.CounterOpts{Namespace: Namespace, Name: name + "_total", Help: help}, labelNames)
	registry.MustRegister(f.counter)
	f.known.Store(&map[labels]series{})
	return f
}

func (f *family) timed(registry *prometheus.Registry, name, help string) *family {
	f.histogram = prometheus.NewHistogramVec(prometheus.HistogramOpts{
		Namespace: Namespace, Name: name + "_duration_seconds", Help: help, Buckets: latencyBuckets,
	}, f.names[:len(f.names)-1])
	registry.MustRegister(f.histogram)
	return f
}

func (f *family) record(values labels, latency time.Duration) {
	s, ok := (*f.known.Load())[values]
	if !ok {
		s = f.add(values)
	}
	s.count.Inc()
	if s.latency != nil {
		s.latency.Observe(latency.Seconds())
	}
}

func (f *family) add(values labels) series {
	f.adding.Lock()
	defer f.adding.Unlock()
	s := series{count: f.counter.WithLabelValues(values[:len(f.names)]...)}
	if f.histogram != nil {
		s.latency = f.histogram.WithLabelValues(values[:len(f.names)-1]...)
	}
	known := maps.Clone(*f.known.Load())
	known[values] = s
	f.known.Store(&known)
	return s
}
