// Command stack runs a command with a throwaway Postgres and NATS, and free ports for the example's
// servers. It stands in for your own infrastructure, and is no part of the shop.
package main

import (
	"context"
	"crypto/rand"
	"errors"
	"log"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"syscall"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/onceward/onceward/internal/devstack"
)

func main() {
	if err := run(os.Args[1:]); err != nil {
		log.Fatal(err)
	}
}

func run(args []string) error {
	if len(args) == 0 {
		return errors.New("usage: stack COMMAND [ARGUMENT]")
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	dir, remove, err := devstack.TempDir("onceward-example-")
	if err != nil {
		return err
	}
	defer remove()
	postgres, err := devstack.StartPostgres(ctx, devstack.PostgresOptions{Dir: dir})
	if err != nil {
		return err
	}
	defer postgres.Stop()
	streams, removeStreams, err := devstack.TempDir("onceward-example-")
	if err != nil {
		return err
	}
	defer removeStreams()
	broker, err := devstack.StartNATS(devstack.NATSOptions{Dir: filepath.Join(streams, "nats")})
	if err != nil {
		return err
	}
	defer broker.Stop()
	if err := createStream(ctx, broker.URL()); err != nil {
		return err
	}

	command := exec.CommandContext(ctx, args[0], args[1:]...) //nolint:gosec // Running it is this program's job.
	command.Stdin, command.Stdout, command.Stderr = os.Stdin, os.Stdout, os.Stderr
	command.Cancel = func() error { return command.Process.Signal(syscall.SIGTERM) }
	if command.Env, err = environment(ctx, postgres, broker); err != nil {
		return err
	}
	if err := command.Run(); ctx.Err() == nil {
		return err
	}
	return nil
}

func environment(ctx context.Context, postgres *devstack.Postgres, broker *devstack.NATS) ([]string, error) {
	env := append(os.Environ(), "NATS_URL="+broker.URL(), "STRIPE_SECRET=whsec_"+rand.Text())
	for variable, name := range map[string]string{"DATABASE_URL": "shop", "GATEWAY_DATABASE_URL": "gateway"} {
		url, err := postgres.CreateDatabase(ctx, name)
		if err != nil {
			return nil, err
		}
		env = append(env, variable+"="+url)
	}
	for _, variable := range []string{"SHOP", "GATEWAY", "GATEWAY_ADMIN", "API"} {
		port, err := devstack.FreePort()
		if err != nil {
			return nil, err
		}
		env = append(env, variable+"="+devstack.Address(port))
	}
	return env, nil
}

func createStream(ctx context.Context, url string) error {
	conn, err := nats.Connect(url)
	if err != nil {
		return err
	}
	defer conn.Close()
	js, err := jetstream.New(conn)
	if err != nil {
		return err
	}
	_, err = js.CreateStream(ctx, jetstream.StreamConfig{Name: "EVENTS", Subjects: []string{"events.>"}})
	return err
}
