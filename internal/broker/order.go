package broker

import (
	"cmp"
	"context"
	"errors"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/onceward/onceward/internal/event"
)

// order admits a message only after every earlier one. A gap in the consumer's own count
// means that messages went to another replica or were lost on the way, and they would come
// again only later; so they are read from the stream first. Dedup makes the repeats harmless.
type order struct {
	*Reader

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
	info := consumer.CachedInfo()
	next, err := o.lookup(ctx, cmp.Or(filterOf(info.Config), ">"))
	if err != nil {
		return err
	}
	var messages []event.Message
	for sequence, bytes := max(after, info.AckFloor.Stream)+1, 0; sequence < before; {
		stored, err := next(sequence)
		if errors.Is(err, jetstream.ErrMsgNotFound) || (err == nil && stored.Sequence >= before) {
			break
		} else if err != nil {
			return err
		}
		sequence = stored.Sequence + 1
		if precedesStart(info, stored) {
			continue
		}
		messages = append(messages, o.message(stored.Subject, stored.Header, stored.Data, stored.Sequence, stored.Time))
		if bytes += len(stored.Data); len(messages) == pullBatch || bytes >= pullBytes {
			if err := o.Prepare(messages)(ctx); err != nil {
				return err
			}
			messages, bytes = nil, 0
		}
	}
	return o.Prepare(messages)(ctx)
}

// lookup gives a function that finds the first message on a subject from a sequence on.
func (o *order) lookup(ctx context.Context, subject string) (func(uint64) (*jetstream.RawStreamMsg, error), error) {
	opening, cancel := context.WithTimeout(ctx, apiTimeout)
	defer cancel()
	stream, err := o.JetStream.Stream(opening, o.Stream)
	if err != nil {
		return nil, err
	}
	// A direct get may be answered by a replica that lags. This makes the client ask the leader.
	stream.CachedInfo().Config.AllowDirect = false
	return func(sequence uint64) (*jetstream.RawStreamMsg, error) {
		ctx, cancel := context.WithTimeout(ctx, apiTimeout)
		defer cancel()
		return stream.GetMsg(ctx, sequence, jetstream.WithGetMsgSubject(subject))
	}, nil
}

// precedesStart is needed until the first acknowledgement, while the floor may still be zero.
func precedesStart(info *jetstream.ConsumerInfo, stored *jetstream.RawStreamMsg) bool {
	switch settings := info.Config; settings.DeliverPolicy { //nolint:exhaustive // The others may read any message.
	case jetstream.DeliverByStartTimePolicy:
		return stored.Time.Before(*settings.OptStartTime)
	case jetstream.DeliverByStartSequencePolicy:
		return stored.Sequence < settings.OptStartSeq
	case jetstream.DeliverNewPolicy, jetstream.DeliverLastPolicy, jetstream.DeliverLastPerSubjectPolicy:
		return stored.Time.Before(info.Created)
	}
	return false
}
