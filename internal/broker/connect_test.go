package broker

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/nats-io/nkeys"

	"github.com/onceward/onceward/internal/config"
	"github.com/onceward/onceward/internal/devstack"
	"github.com/onceward/onceward/internal/testbed"
)

func TestAStreamIsReadWithAnNKeyThroughADomainOrItsPrefix(t *testing.T) {
	t.Parallel()
	user, err := nkeys.CreateUser()
	testbed.Must(t, err)
	public, _ := user.PublicKey()
	seed, _ := user.Seed()
	seedFile := filepath.Join(t.TempDir(), "user.nk")
	testbed.Must(t, os.WriteFile(seedFile, seed, 0o600))
	for _, settings := range []config.NATS{{Domain: "hub"}, {APIPrefix: "$JS.hub.API"}} {
		broker, err := devstack.StartNATS(devstack.NATSOptions{Dir: t.TempDir(), Configure: func(o *server.Options) {
			o.JetStreamDomain, o.Nkeys = "hub", []*server.NkeyUser{{Nkey: public}}
		}})
		testbed.Must(t, err)
		t.Cleanup(broker.Stop)
		settings.URL, settings.NKey = config.Secret(broker.URL()), seedFile
		client := connect(t, settings, production)
		_, err = client.CreateStream(t.Context(), jetstream.StreamConfig{Name: "EVENTS"})
		testbed.Must(t, err)
		r := &rig{t: t, js: client, client: client}
		reader := r.reader("")
		if got := reader.pullSubject(); got != "$JS.hub.API.CONSUMER.MSG.NEXT.EVENTS.reader" {
			t.Errorf("pulls go to %s", got)
		}
		r.run(reader)
		r.publish("EVENTS", "1")
		r.expect("1")
	}
}
