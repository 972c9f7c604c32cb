package broker

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go/jetstream"
	"go.uber.org/zap"

	"github.com/onceward/onceward/internal/config"
	"github.com/onceward/onceward/internal/devstack"
	"github.com/onceward/onceward/internal/testbed"
)

func TestCheckRefusesAConsumerThatCouldNotBeRead(t *testing.T) {
	t.Parallel()
	r := newRig(t, jetstream.StreamConfig{})
	groups, tomorrow := []string{"a"}, time.Now().Add(24*time.Hour)
	for fix, settings := range map[string]jetstream.ConsumerConfig{
		"pinned client":      {PriorityPolicy: jetstream.PriorityPolicyPinned, PriorityGroups: groups},
		"priority group":     {PriorityPolicy: jetstream.PriorityPolicyOverflow, PriorityGroups: groups},
		"resume it":          {PauseUntil: &tomorrow},
		"inactive_threshold": {InactiveThreshold: time.Hour},
		"raise max_bytes":    {MaxRequestMaxBytes: 1000},
		"other subjects":     {FilterSubject: ">"},
	} {
		reader := r.reader("orders.>")
		reader.Durable = strings.ReplaceAll(fix, " ", "-")
		settings.Durable, settings.FilterSubject = reader.Durable, cmp.Or(settings.FilterSubject, reader.Subject)
		r.create(settings)
		expectRefusal(t, reader.Check(t.Context()), ErrRefused, fix)
	}
}

func TestCheckRefusesAConsumerThatCouldNotBeCreated(t *testing.T) {
	t.Parallel()
	r := newRig(t, jetstream.StreamConfig{Retention: jetstream.WorkQueuePolicy, MaxConsumers: 1})
	reader := r.reader("orders.>")
	testbed.Must(t, reader.Check(t.Context()))
	reader.Since = func(context.Context) (time.Time, error) { return time.Now(), nil }
	expectRefusal(t, reader.Check(t.Context()), ErrRefused, `remove "start"`)
	if err := r.reader("odrers.>").Check(t.Context()); err == nil || errors.Is(err, ErrRefused) {
		t.Errorf("a subject that the stream does not take yet gave %v, want only a warning", err)
	}
	r.create(jetstream.ConsumerConfig{Durable: "theirs", FilterSubject: "refunds.>"})
	expectRefusal(t, r.reader("orders.>").Check(t.Context()), ErrRefused, "max_consumers")
}

func TestCheckNamesAWrongLoginAndEachMissingPermission(t *testing.T) {
	t.Parallel()
	const password = "p@ss#w/or,d"
	denied := []string{
		"$JS.API.CONSUMER.INFO", "$JS.API.CONSUMER.MSG.NEXT", "$JS.API.CONSUMER.CREATE", "$JS.API.STREAM.INFO",
		"$JS.API.STREAM.MSG.GET", "$JS.ACK", "_INBOX",
	}
	users := []*server.User{{Username: "all", Password: password}}
	for _, prefix := range denied {
		deny := &server.SubjectPermission{Deny: []string{prefix + ".>"}}
		users = append(users, &server.User{
			Username: prefix, Password: password, Permissions: &server.Permissions{Publish: deny, Subscribe: deny},
		})
	}
	broker, err := devstack.StartNATS(devstack.NATSOptions{Dir: t.TempDir(), Configure: func(o *server.Options) {
		o.Users = users
	}})
	testbed.Must(t, err)
	t.Cleanup(broker.Stop)
	login := func(user string, password config.Secret) *Client {
		return connect(t, config.NATS{URL: config.Secret(broker.URL()), User: user, Password: password}, production)
	}
	check := func(client *Client) error {
		if err := client.Check(t.Context()); err != nil {
			return err
		}
		return (&Reader{Client: client, Stream: "EVENTS", Durable: "reader", Ordered: true}).Check(t.Context())
	}
	all := login("all", password)
	stream, err := all.CreateStream(t.Context(), jetstream.StreamConfig{Name: "EVENTS"})
	testbed.Must(t, err)
	testbed.Must(t, check(all))
	expectRefusal(t, check(login("all", "wrong")), ErrRefused, "fix the login")
	for _, prefix := range denied {
		expectRefusal(t, check(login(prefix, password)), ErrRefused, prefix)
	}
	if info, err := stream.Info(t.Context()); err != nil || info.State.Consumers > 0 {
		t.Errorf("checking left %+v, %v", info, err)
	}
	broker.Stop()
	testbed.Must(t, login("all", "wrong").Check(t.Context()))
}

func TestNoPartOfASecretIsTakenForAHostOrAPath(t *testing.T) {
	t.Parallel()
	for _, list := range []string{
		"nats://u:a@hush#hush@127.0.0.1:1", "nats://u:a@hush/hush@127.0.0.1:1", "nats://u:a@hush?hush@127.0.0.1:1",
		"nats://u:a@hush,hush@127.0.0.1:1", "nats://u:12#hush@127.0.0.1:1", "nats://hush,hush@127.0.0.1:1",
		"nats://u:hush%@127.0.0.1:1", "hush#hush@127.0.0.1:1", "nats://127.0.0.1:1, nats://u:a@hush#@127.0.0.1:2",
	} {
		if err := checkURLs(list); err == nil || strings.Contains(err.Error(), "hush") {
			t.Errorf("%s gave %v", list, err)
		}
	}
	for _, list := range []string{
		"nats://u:a@b@127.0.0.1", "nats://u:a%23b@127.0.0.1, nats://u:a%23b@[::1]:4222", "127.0.0.1,127.0.0.2:4222,",
		"u:p@127.0.0.1,u:p@127.0.0.2", "wss://token@127.0.0.1/nats",
	} {
		testbed.Must(t, checkURLs(list))
	}
	for _, settings := range []config.NATS{
		{Credentials: "hush"}, {NKey: "hush"}, {TLS: &config.TLS{Cert: "hush", Key: "hush"}},
		{URL: "nats://u:a@127.0.0.1:1#hush@127.0.0.1:1"},
	} {
		settings.URL = cmp.Or(settings.URL, "nats://127.0.0.1:1")
		if _, err := Connect(settings, zap.NewNop()); err == nil || strings.Contains(err.Error(), "hush") {
			t.Errorf("%+v gave %v", settings, err)
		}
	}
}
