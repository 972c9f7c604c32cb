package chaos

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

// killLeader kills the node that leads a stream, or its consumer.
func (s *stage) killLeader(ctx context.Context, random *rand.Rand) error {
	of, ofConsumer, length := pick(random, payments, orders), random.IntN(2) == 0, between(random, 2*time.Second, 6*time.Second)
	var leader *node
	err := await(ctx, func(ctx context.Context) error {
		stream, streamErr := s.nats.streamInfo(ctx, of.stream())
		consumer, consumerErr := s.nats.consumer(ctx, of)
		if err := errors.Join(streamErr, consumerErr); err != nil {
			return err
		}
		name := stream.Cluster.Leader
		if ofConsumer {
			name = consumer.Cluster.Leader
		}
		at := slices.IndexFunc(s.nats.nodes, func(n *node) bool { return n.name == name })
		if at < 0 {
			return fmt.Errorf("%s has no leader", of)
		}
		leader = s.nats.nodes[at]
		return nil
	})
	if err != nil {
		return err
	}
	leader.kill()
	sleep(ctx, length)
	if err := leader.start(); err != nil {
		return err
	}
	return s.nats.awaitWhole(ctx)
}

func (s *stage) removeNATS(ctx context.Context, _ *rand.Rand) error {
	end := time.Now().Add(s.NATSGone)
	for _, n := range s.nats.nodes {
		n.kill()
	}
	s.expectShown(ctx, "NATS being gone",
		s.inHealth(`"nats":"down"`), s.inMetrics(`onceward_consumer_trouble{source="payments"} 1`), s.inStatus("consumer"))
	sleep(ctx, time.Until(end))
	for _, n := range s.nats.nodes {
		if err := n.start(); err != nil {
			return err
		}
	}
	return s.nats.awaitWhole(ctx)
}

// deleteConsumer makes Onceward read a whole stream again.
func (s *stage) deleteConsumer(ctx context.Context, random *rand.Rand) error {
	of := pick(random, payments, orders)
	return await(ctx, func(ctx context.Context) error { return s.nats.js.DeleteConsumer(ctx, of.stream(), of.durable()) })
}

// deleteStream waits until Onceward has acknowledged all of a stream, since the rest would be the broker's loss.
func (s *stage) deleteStream(ctx context.Context, random *rand.Rand) error {
	of := pick(random, payments, orders)
	s.nats.publishing.Lock()
	err := await(ctx, func(ctx context.Context) error { return s.nats.drained(ctx, of) })
	if err == nil {
		err = await(ctx, func(ctx context.Context) error {
			if err := s.nats.js.DeleteStream(ctx, of.stream()); !errors.Is(err, jetstream.ErrStreamNotFound) {
				return err
			}
			return nil
		})
	}
	s.nats.publishing.Unlock()
	if err != nil {
		return err
	}
	s.expectShown(ctx, "a deleted stream",
		s.inHealth(`"stalled_consumers"`), s.inMetrics(fmt.Sprintf(`onceward_consumer_trouble{source=%q} 1`, of)), s.inStatus("consumer"))
	return s.nats.createStream(ctx, of.stream())
}
