package broker

import (
	"context"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// order admits a message only after every earlier one. A gap in the consumer's own count
// means that messages went to another replica or were lost on the way, and they would come
// again only later; so they are read from the stream first. Dedup makes the repeats harmless.
type order struct {
	*Reader

	subjects subjects
	progress progress
}

type progress struct {
	// through is the stream sequence up to which everything is admitted.
	through uint64
	// counted is the consumer sequence of the last delivery.
	counted uint64
	// gap is set from a missed delivery until a first delivery has been caught up with.
	gap bool
}

// admit catches up to the last gap among the deliveries, and then commits them.
func (o *order) admit(ctx context.Context, deliveries []*nats.MsgMetadata, commit func(context.Context) error) error {
	now, pastGaps := o.progress, uint64(0)
	for _, d := range deliveries {
		now.gap = now.gap || d.Sequence.Consumer != now.counted+1
		now.counted = d.Sequence.Consumer
		if d.Sequence.Stream <= now.through {
			continue
		}
		if now.gap && d.Sequence.Stream > now.through+1 {
			pastGaps = d.Sequence.Stream
		}
		// A redelivery says nothing of what lies above it.
		now.through, now.gap = d.Sequence.Stream, now.gap && d.NumDelivered > 1
	}
	if pastGaps > 0 {
		if err := o.catchUp(ctx, o.progress.through, pastGaps); err != nil {
			return err
		}
	}
	if err := commit(ctx); err != nil {
		return err
	}
	o.progress = now
	return nil
}

// catchUp admits the messages between two sequences that are above the ack floor.
func (o *order) catchUp(ctx context.Context, after, before uint64) error {
	consumer, err := o.find(ctx)
	if err != nil {
		return err
	}
	on := o.subjects
	if !isOurs(consumer.Config) {
		on = filterOf(consumer.Config)
	}
	return o.admitStored(ctx, consumer, on, max(after, consumer.AckFloor.Stream), before-1,
		func(*jetstream.RawStreamMsg) bool { return true })
}
