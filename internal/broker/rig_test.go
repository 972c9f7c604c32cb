package broker

import (
	"context"
	"flag"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/nats-io/nats.go/jetstream"
	"go.uber.org/zap"

	"github.com/onceward/onceward/internal/config"
	"github.com/onceward/onceward/internal/event"
	"github.com/onceward/onceward/internal/testbed"
	"github.com/onceward/onceward/internal/testbed/launch"
)

var natsServer = flag.String("nats-server", "", "a nats-server program to test against, such as an older one")

func TestMain(m *testing.M) { testbed.Main(m) }

var production = Installation{ID: "production", Place: "here"}

// rig is a broker with the stream EVENTS, and a record of what its readers committed.
type rig struct {
	t      *testing.T
	url    string
	js     jetstream.JetStream
	client *Client

	mu        sync.Mutex
	committed []string
	files     []string
	coverage  *Coverage
}

func newRig(t *testing.T, stream jetstream.StreamConfig) *rig {
	t.Helper()
	r := &rig{t: t}
	stream.Name, stream.Subjects = "EVENTS", []string{"orders.>", "refunds.>"}
	if *natsServer == "" && stream.Replicas <= 1 {
		r.url = testbed.NATS(t)
		_, err := testbed.JetStream(t, r.url).CreateStream(t.Context(), stream)
		testbed.Must(t, err)
	} else {
		servers, err := launch.StartNATS(t.Context(), *natsServer, t.TempDir(), max(stream.Replicas, 1))
		testbed.Must(t, err)
		t.Cleanup(servers.Stop)
		testbed.Must(t, servers.CreateStream(t.Context(), stream))
		r.url = servers.URL
	}
	r.js, r.client = testbed.JetStream(t, r.url), connect(t, config.NATS{URL: config.Secret(r.url)}, production)
	return r
}

func connect(t *testing.T, settings config.NATS, us Installation) *Client {
	t.Helper()
	js, err := Connect(settings, zap.NewNop())
	testbed.Must(t, err)
	t.Cleanup(js.Conn().Close)
	return NewClient(js, func(context.Context) (Installation, error) { return us, nil })
}

func (r *rig) Subjects(context.Context) ([]string, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.files, nil
}

func (r *rig) Coverage(context.Context) (*Coverage, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.coverage, nil
}

func (r *rig) SaveCoverage(_ context.Context, coverage Coverage) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.coverage = &coverage
	return nil
}

func (r *rig) setFiles(subjects ...string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.files = subjects
}

func (r *rig) reader(subject string) *Reader {
	return &Reader{
		Client: r.client, Log: zap.NewNop(), Stream: "EVENTS", Subject: subject, Durable: "reader", Shared: r,
		Prepare: func(messages []event.Message) func(context.Context) error {
			return func(context.Context) error {
				r.mu.Lock()
				defer r.mu.Unlock()
				for _, message := range messages {
					r.committed = append(r.committed, strings.TrimSpace(string(message.Body)))
				}
				return nil
			}
		},
	}
}

// as gives a reader of another installation.
func (r *rig) as(us Installation) *Reader {
	reader := r.reader("orders.>")
	reader.Client = connect(r.t, config.NATS{URL: config.Secret(r.url)}, us)
	return reader
}

// run starts a reader, and gives the function that stops it and waits for it.
func (r *rig) run(reader *Reader) func() {
	ctx, cancel := context.WithCancel(r.t.Context())
	var running sync.WaitGroup
	running.Go(func() { reader.Run(ctx) })
	r.t.Cleanup(running.Wait)
	return func() {
		cancel()
		running.Wait()
	}
}

func (r *rig) claim(reader *Reader) error {
	_, err := ClaimAll(r.t.Context(), slices.Values([]*Reader{reader}))
	return err
}

func (r *rig) publish(subject string, bodies ...string) {
	r.t.Helper()
	for _, body := range bodies {
		_, err := r.js.Publish(r.t.Context(), subject, []byte(body))
		testbed.Must(r.t, err)
	}
}

// numbered gives bodies that count from 0, padded with spaces to a size.
func numbered(count, size int) []string {
	bodies := make([]string, count)
	for i := range bodies {
		bodies[i] = fmt.Sprintf("%-*d", size, i)
	}
	return bodies
}

func (r *rig) info(durable string) (info *jetstream.ConsumerInfo) {
	r.t.Helper()
	testbed.Eventually(r.t, "the consumer "+durable, func() bool {
		ctx, cancel := context.WithTimeout(r.t.Context(), apiTimeout)
		defer cancel()
		consumer, err := r.js.Consumer(ctx, "EVENTS", durable)
		if err == nil {
			info = consumer.CachedInfo()
		}
		return err == nil
	})
	return info
}

func (r *rig) awaitAcks(durable string) {
	r.t.Helper()
	testbed.Eventually(r.t, "every message to be acknowledged", func() bool { return lagOf(r.info(durable)) == 0 })
}

// await gives the first copy of each committed body, once there are so many.
func (r *rig) await(count int) (firsts []string) {
	r.t.Helper()
	testbed.Eventually(r.t, fmt.Sprint(count, " messages"), func() bool {
		r.mu.Lock()
		defer r.mu.Unlock()
		seen := map[string]bool{}
		firsts = slices.DeleteFunc(slices.Clone(r.committed), func(body string) bool {
			defer func() { seen[body] = true }()
			return seen[body]
		})
		return len(firsts) >= count
	})
	return firsts
}

func (r *rig) expect(want ...string) {
	r.t.Helper()
	if got := r.await(len(want)); !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))) {
		r.t.Errorf("committed %q, want %q", got, want)
	}
}

func (r *rig) create(settings jetstream.ConsumerConfig) jetstream.Consumer {
	r.t.Helper()
	consumer, err := r.js.CreateConsumer(r.t.Context(), "EVENTS", settings)
	testbed.Must(r.t, err)
	return consumer
}
