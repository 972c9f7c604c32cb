package consumer_test

import (
	"net/url"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/onceward/onceward/internal/devstack"
	"github.com/onceward/onceward/internal/testbed"
)

// expectRefusal runs check, and gives its error.
func expectRefusal(t *testing.T, s *testbed.Server, text string) string {
	t.Helper()
	got := s.Run("check")
	if got.Code != 1 || !strings.Contains(got.Stderr, text) {
		t.Fatalf("want exit 1 and %q, got %s", text, got)
	}
	return got.Stderr
}

func expectNoStart(t *testing.T, s *testbed.Server, text string) string {
	t.Helper()
	refusal := expectRefusal(t, s, text)
	got := s.Run("serve", "--admin-listen", testbed.FreeAddress(t))
	if got.Code != 1 || !strings.Contains(got.Stderr, text) {
		t.Fatalf("want exit 1 and %q, got %s", text, got)
	}
	return refusal
}

func publishOn(t *testing.T, s *testbed.Server, subjects ...string) {
	t.Helper()
	for _, subject := range subjects {
		_, err := s.JetStream.Publish(t.Context(), subject, []byte(`"`+subject+`"`))
		testbed.Must(t, err)
	}
}

func TestASecondDatabaseIsRefusedUntilItSplitsOffOrTakesOver(t *testing.T) {
	t.Parallel()
	first := withStream().Start(t, orders(""))
	publishOn(t, first, "orders.1")
	first.AwaitCount(1, countEffects)
	second := testbed.Setup{SQL: effects, NATS: first.NATS}.New(t, orders(""))
	refusal := expectNoStart(t, second, "belongs to another installation")

	second.Configure(orders(", durable: staging"))
	second.Start()
	publishOn(t, first, "orders.2")
	first.AwaitCount(2, countEffects)
	second.AwaitCount(2, countEffects)
	first.Stop()
	second.Stop()

	takeOver := regexp.MustCompile(`take_over: ".*"`).FindString(refusal)
	second.Configure(`nats: {url: "${NATS_URL}", ` + takeOver + "}" + orders(""))
	second.Start()
	publishOn(t, first, "orders.3")
	second.AwaitCount(3, countEffects)
	expectNoStart(t, first, "belongs to another installation")
}

func TestACopyOfTheDatabaseIsAnotherInstallation(t *testing.T) {
	t.Parallel()
	postgres := testbed.Postgres(t, nil)
	admin := testbed.Pool(t, postgres.URL("postgres"))
	testbed.Exec(t, admin, "create database production")
	setup := withStream()
	setup.Database = postgres.URL("production")
	production := setup.Start(t, orders(""))
	production.Stop()
	production.Pool.Reset()
	testbed.Exec(t, admin, "create database staging template production")
	staging := testbed.Setup{Database: postgres.URL("staging"), NATS: production.NATS}.New(t, orders(""))
	expectNoStart(t, staging, "is a copy")
	production.Output("check")
}

func TestASecondDatabaseThatStartedWithoutNATSNeverReads(t *testing.T) {
	t.Parallel()
	broker, setup := testbed.Broker(t), withStream()
	setup.NATS = broker.URL()
	first := setup.Start(t, orders(""))
	first.Stop()
	publishOn(t, first, "orders.1")
	second := testbed.Setup{SQL: effects, NATS: first.NATS}.New(t, orders(""))
	broker.Stop()
	second.Start()
	testbed.Must(t, broker.Start())
	awaitStatus(t, second, "belongs to another installation")
	if delivered := consumerOf(t, first, "onceward_orders").Delivered.Consumer; delivered != 0 {
		t.Errorf("it pulled %d messages", delivered)
	}
}

func TestASecondDatabaseMayNotUseTheSpool(t *testing.T) {
	t.Parallel()
	file := func(source string) string {
		return "spool: {stream: SPOOL}\nsources:\n  " + source + ": {provider: github, secrets: [a-long-enough-secret]}"
	}
	first := testbed.Start(t, file("github"))
	for _, source := range []string{"github", "other"} {
		expectNoStart(t, testbed.Setup{NATS: first.NATS}.New(t, file(source)), `its own "spool.stream"`)
	}
	first.Restart()
}

func TestAnOldReplicaThatRestartsDuringARolloutSkipsNothing(t *testing.T) {
	t.Parallel()
	narrow := strings.Replace(orders(""), "orders.>", "orders.paid", 1)
	old := withStream().Start(t, narrow)
	publishOn(t, old, "orders.paid")
	old.AwaitCount(1, countEffects)
	next := testbed.Setup{Database: old.Database, NATS: old.NATS}.Start(t, orders(""))
	publishOn(t, old, "orders.refunded", "orders.paid", "orders.refunded")
	old.Restart()
	publishOn(t, old, "orders.refunded", "orders.paid", "orders.refunded")
	old.Stop()
	publishOn(t, old, "orders.refunded", "orders.paid", "orders.refunded")
	next.AwaitCount(10, countEffects)
}

func TestAReaderTakesTheLeaseWhenAnotherFileAddsOrder(t *testing.T) {
	t.Parallel()
	setup := withStream()
	setup.SQL = steps
	sources, _, _ := strings.Cut(ordered, "handlers:")
	unordered := setup.Start(t, "name: other"+sources)
	testbed.Setup{Database: unordered.Database, NATS: unordered.NATS}.Start(t, ordered)
	publishSteps(t, unordered, 1000, 10)
	unordered.AwaitCount(1000, "select count(*) from steps")
	if wrong := unordered.Count(outOfPlace); wrong != 0 {
		t.Errorf("%d effects are out of order", wrong)
	}
	testbed.Eventually(t, "one reader", func() bool { return consumerOf(t, unordered, "onceward_orders").NumWaiting == 1 })
}

func TestReloadsKeepOrderAndTheSpoolAndFollowANewSubject(t *testing.T) {
	t.Parallel()
	const count, reloads = 3000, 5
	setup, file := withStream(), "spool: {stream: SPOOL}"+strings.Replace(ordered, "sources:",
		"sources:\n  github: {provider: github, secrets: [a-long-enough-secret]}", 1)
	setup.SQL = steps
	s := setup.New(t, strings.Replace(file, "orders.>", "orders.eu", 1))
	publishSteps(t, s, count, 100)
	s.Start()
	s.Configure(file)
	for n := 1; n <= reloads; n++ {
		s.Signal(syscall.SIGHUP)
		testbed.Eventually(t, "the next spool", func() bool { return strings.Count(s.Logs(), "the spool is ready") > n })
	}
	_, err := s.JetStream.Publish(t.Context(), "orders.us", []byte(`{"key":0,"step":30}`))
	testbed.Must(t, err)
	s.AwaitCount(count+1, "select count(*) from steps")
	if wrong := s.Count(outOfPlace); wrong != 0 {
		t.Errorf("%d effects are out of order or repeated", wrong)
	}
	testbed.Eventually(t, "one pull for each consumer", func() bool {
		spool, err := s.JetStream.Consumer(t.Context(), "SPOOL", "onceward-spool-github")
		return err == nil && spool.CachedInfo().NumWaiting == 1 && consumerOf(t, s, "onceward_orders").NumWaiting == 1
	})
}

func TestCheckFailsForAStreamThatCouldNeverBeRead(t *testing.T) {
	t.Parallel()
	broker, err := devstack.StartNATS(devstack.NATSOptions{Dir: t.TempDir(), Configure: func(o *server.Options) {
		o.Username, o.Password = "svc", "p@hush#hush"
	}})
	testbed.Must(t, err)
	t.Cleanup(broker.Stop)
	address := devstack.Address(broker.Port())
	s := testbed.Setup{SQL: effects, NATS: "nats://" + url.UserPassword("svc", "p@hush#hush").String() + "@" + address}.
		New(t, orders(", start: new"))
	queue := ordersStream
	queue.Retention = jetstream.WorkQueuePolicy
	_, err = s.JetStream.CreateStream(t.Context(), queue)
	testbed.Must(t, err)
	expectRefusal(t, s, "is a work queue")

	_, err = s.JetStream.CreateConsumer(t.Context(), "EVENTS", jetstream.ConsumerConfig{
		Durable: "pinned", FilterSubject: "orders.>",
		PriorityPolicy: jetstream.PriorityPolicyPinned, PriorityGroups: []string{"a"},
	})
	testbed.Must(t, err)
	s.Configure(orders(", durable: pinned"))
	expectRefusal(t, s, "pinned client")

	for login, want := range map[string]string{"svc:hush": "fix the login", "svc:p@127.0.0.1:1#hush": "nats.password"} {
		s.Configure(`nats: "nats://` + login + "@" + address + `"` + orders(""))
		if refusal := expectRefusal(t, s, want); strings.Contains(refusal, "hush") {
			t.Errorf("the password is in: %s", refusal)
		}
	}
}
