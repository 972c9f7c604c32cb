package testbed_test

import (
	"testing"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/onceward/onceward/internal/testbed"
)

func TestMain(m *testing.M) { testbed.Main(m) }

func TestPgBouncerReachesTheSameDatabase(t *testing.T) {
	testbed.NoLeaks(t)
	database := testbed.Database(t)
	testbed.Exec(t, testbed.Pool(t, database), "create table seen as select 1")
	testbed.AwaitCount(t, testbed.Pool(t, testbed.PgBouncer(t, database)), 1, "select count(*) from seen")
}

func TestAClusterPlacesAStreamOnThreeNodes(t *testing.T) {
	cluster := testbed.Cluster(t)
	testbed.Must(t, cluster.CreateStream(t.Context(), jetstream.StreamConfig{Name: "EVENTS", Replicas: 3}))
}
