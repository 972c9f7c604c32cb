package chaos

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/onceward/onceward/internal/devstack"
	"github.com/onceward/onceward/internal/webhook"
)

const (
	clusterSize     = 3
	publishedStream = "PUBLISHED"
	spoolStream     = "SPOOL"
)

const nodeConfig = `server_name: %s
listen: %q
jetstream { store_dir: %q }
cluster { name: chaos, listen: %q, routes: [%s] }
`

// cluster is three JetStream servers. Only one fault at a time may change it.
type cluster struct {
	nodes []*node
	url   string
	js    jetstream.JetStream
	// publishing is held, shared, around each publish.
	publishing sync.RWMutex
}

type node struct {
	name, program, dir string
	process            *devstack.Process
}

func (n *node) path(extension string) string { return filepath.Join(n.dir, n.name+extension) }

func (n *node) start() (err error) {
	n.process, err = launch(exec.Command(n.program, "-c", n.path(".conf")), n.path(".log"))
	return err
}

func (n *node) kill() {
	if n.process != nil {
		kill(n.process)
	}
}

func (s *stage) openCluster(ctx context.Context) error {
	c := &cluster{}
	s.nats = c
	var addresses, urls, routes []string
	for range 2 * clusterSize {
		port, err := devstack.FreePort()
		if err != nil {
			return err
		}
		addresses = append(addresses, devstack.Address(port))
	}
	for i := range clusterSize {
		urls, routes = append(urls, "nats://"+addresses[i]), append(routes, `"nats://`+addresses[clusterSize+i]+`"`)
	}
	for i := range clusterSize {
		n := &node{name: fmt.Sprintf("nats-%d", i+1), program: s.Broker, dir: s.Dir}
		c.nodes = append(c.nodes, n)
		s.onClose(n.kill)
		config := fmt.Appendf(nil, nodeConfig, n.name, addresses[i], n.path(""), addresses[clusterSize+i], strings.Join(routes, ", "))
		if err := errors.Join(os.WriteFile(n.path(".conf"), config, 0o600), n.start()); err != nil {
			return err
		}
	}
	c.url = strings.Join(urls, ",")
	conn, err := nats.Connect(c.url, nats.RetryOnFailedConnect(true), nats.MaxReconnects(-1),
		nats.ReconnectWait(250*time.Millisecond), nats.ReconnectBufSize(-1),
		nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {})) // Each publish reports its own failure.
	if err != nil {
		return err
	}
	s.onClose(conn.Close)
	if c.js, err = jetstream.New(conn); err != nil {
		return err
	}
	for _, name := range []string{payments.stream(), orders.stream(), publishedStream, spoolStream} {
		if err := c.createStream(ctx, name); err != nil {
			return fmt.Errorf("creating stream %s: %w", name, err)
		}
	}
	return nil
}

func (c *cluster) createStream(ctx context.Context, name string) error {
	config := jetstream.StreamConfig{Name: name, Subjects: []string{strings.ToLower(name)}, Replicas: clusterSize}
	if name == spoolStream {
		config.Subjects, config.Retention = []string{webhook.SpoolSubjects(name)}, jetstream.WorkQueuePolicy
	}
	return await(ctx, func(ctx context.Context) error {
		ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
		defer cancel()
		_, err := c.js.CreateStream(ctx, config)
		return err
	})
}

// publish sets no Nats-Msg-Id, so that the broker drops no repeat.
func (c *cluster) publish(ctx context.Context, to source, body []byte) error {
	c.publishing.RLock()
	defer c.publishing.RUnlock()
	ctx, cancel := context.WithTimeout(ctx, senderTimeout)
	defer cancel()
	_, err := c.js.Publish(ctx, string(to), body)
	return err
}

func (c *cluster) consumer(ctx context.Context, of source) (*jetstream.ConsumerInfo, error) {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	consumer, err := c.js.Consumer(ctx, of.stream(), of.durable())
	if err != nil {
		return nil, fmt.Errorf("the consumer of %s: %w", of, err)
	}
	return consumer.CachedInfo(), nil
}

// drained fails unless Onceward has acknowledged every message of a source's stream.
func (c *cluster) drained(ctx context.Context, of source) error {
	info, err := c.consumer(ctx, of)
	if err == nil && (info.NumPending > 0 || info.NumAckPending > 0) {
		return fmt.Errorf("the stream of %s has %d messages unread and %d unacknowledged", of, info.NumPending, info.NumAckPending)
	}
	return err
}

func (c *cluster) streamInfo(ctx context.Context, name string) (*jetstream.StreamInfo, error) {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	stream, err := c.js.Stream(ctx, name)
	if err != nil {
		return nil, fmt.Errorf("stream %s: %w", name, err)
	}
	return stream.CachedInfo(), nil
}

// awaitWhole waits until every stream is on every node, so that the next fault takes no quorum.
func (c *cluster) awaitWhole(ctx context.Context) error {
	return await(ctx, func(ctx context.Context) error {
		for _, name := range []string{payments.stream(), orders.stream(), publishedStream} {
			info, err := c.streamInfo(ctx, name)
			if err != nil {
				return err
			}
			for _, peer := range info.Cluster.Replicas {
				if !peer.Current {
					return fmt.Errorf("stream %s is behind on %s", name, peer.Name)
				}
			}
		}
		return nil
	})
}
