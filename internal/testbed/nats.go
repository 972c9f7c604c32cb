package testbed

import (
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/onceward/onceward/internal/devstack"
	"github.com/onceward/onceward/internal/testbed/launch"
)

// NATS gives the URL of a new, empty JetStream server.
func NATS(t testing.TB) string {
	t.Helper()
	return Broker(t).URL()
}

// Broker starts a JetStream server that the test may stop and start.
func Broker(t testing.TB) *devstack.NATS {
	t.Helper()
	broker, err := devstack.StartNATS(devstack.NATSOptions{Dir: t.TempDir()})
	Must(t, err)
	t.Cleanup(broker.Stop)
	return broker
}

// JetStream connects to a broker for the length of a test.
func JetStream(t testing.TB, url string) jetstream.JetStream {
	t.Helper()
	conn, err := nats.Connect(url, nats.MaxReconnects(-1), nats.Timeout(WaitLimit))
	Must(t, err)
	t.Cleanup(conn.Close)
	js, err := jetstream.New(conn, jetstream.WithDefaultTimeout(WaitLimit))
	Must(t, err)
	return js
}

// Cluster starts three JetStream servers, which the test may kill and start.
func Cluster(t testing.TB) *launch.NATS {
	t.Helper()
	cluster, err := launch.StartNATS(t.Context(), "", t.TempDir(), 3)
	Must(t, err)
	t.Cleanup(cluster.Stop)
	return cluster
}
