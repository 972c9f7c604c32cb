package devstack

import (
	"fmt"
	"os"

	"github.com/nats-io/nats-server/v2/server"
)

// NATSOptions describes an embedded broker. Only Dir is needed.
type NATSOptions struct {
	// Dir holds the streams, which stay from one start to the next.
	Dir string
	// Port defaults to the one that Dir had last time, else a free one.
	Port int
	// Configure may change the server's options before each start.
	Configure func(*server.Options)
}

// NATS is a JetStream server inside this process, on loopback. Stop and Start must not overlap.
type NATS struct {
	options NATSOptions
	server  *server.Server
}

// StartNATS returns once the broker takes connections.
func StartNATS(options NATSOptions) (*NATS, error) {
	err := os.MkdirAll(options.Dir, 0o700)
	if err == nil && options.Port == 0 {
		options.Port, err = steadyPort(options.Dir)
	}
	if err != nil {
		return nil, err
	}
	n := &NATS{options: options}
	if err := n.Start(); err != nil {
		return nil, err
	}
	return n, nil
}

// URL stays the same across restarts.
func (n *NATS) URL() string { return "nats://" + Address(n.options.Port) }

// Port is the broker's port on loopback.
func (n *NATS) Port() int { return n.options.Port }

// Start starts a stopped broker again, on its port.
func (n *NATS) Start() error {
	options := &server.Options{
		Host: "127.0.0.1", Port: n.options.Port, JetStream: true, StoreDir: n.options.Dir, NoSigs: true, NoLog: true,
	}
	if n.options.Configure != nil {
		n.options.Configure(options)
	}
	started, err := server.NewServer(options)
	if err != nil {
		return fmt.Errorf("starting NATS: %w", err)
	}
	n.server = started
	started.Start()
	if !started.ReadyForConnections(startTimeout) || !started.JetStreamEnabled() {
		n.Stop()
		return fmt.Errorf("NATS did not start on %s with its data in %s", Address(n.options.Port), n.options.Dir)
	}
	return nil
}

// Stop closes every connection and the store.
func (n *NATS) Stop() {
	n.server.Shutdown()
	n.server.WaitForShutdown()
}

// Restart stops the broker and starts it again.
func (n *NATS) Restart() error {
	n.Stop()
	return n.Start()
}
