package broker

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

const (
	// ownMark is the description of a consumer that Onceward made, and so may change.
	ownMark = "Made by Onceward"
	// ackWait is how soon the messages of a killed replica go to another.
	ackWait       = 10 * time.Second
	maxAckPending = 16384
)

var errReplaced = errors.New("the consumer was replaced")

// ErrUnsafe is in the error for a consumer whose settings could lose messages.
var ErrUnsafe = errors.New("unsafe consumer")

func isGone(err error) bool {
	return errors.Is(err, jetstream.ErrConsumerNotFound) || errors.Is(err, jetstream.ErrStreamNotFound) || errors.Is(err, ErrUnsafe)
}

// Check looks at the stream and its consumer, and changes nothing. A missing consumer is no error.
func (r *Reader) Check(ctx context.Context) error {
	consumer, err := r.find(ctx)
	if errors.Is(err, jetstream.ErrConsumerNotFound) {
		return nil
	} else if err != nil {
		return err
	}
	return r.refuseUnsafe(consumer.CachedInfo().Config)
}

func (r *Reader) find(ctx context.Context) (jetstream.Consumer, error) {
	if err := Connected(r.JetStream); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, apiTimeout)
	defer cancel()
	consumer, err := r.JetStream.Consumer(ctx, r.Stream, r.Durable)
	switch {
	case errors.Is(err, jetstream.ErrStreamNotFound):
		return nil, fmt.Errorf("waiting for stream %s; create it, as with: nats stream add %[1]s (%w)", r.Stream, jetstream.ErrStreamNotFound)
	case errors.Is(err, jetstream.ErrNotPullConsumer):
		return nil, r.unsafe("is a push consumer", "make it a pull consumer")
	}
	return consumer, err
}

// attach finds the durable consumer, or creates it. An operator's own is never changed.
func (r *Reader) attach(ctx context.Context) (jetstream.Consumer, error) {
	consumer, err := r.find(ctx)
	ctx, cancel := context.WithTimeout(ctx, apiTimeout)
	defer cancel()
	if errors.Is(err, jetstream.ErrConsumerNotFound) {
		return r.create(ctx)
	} else if err != nil {
		return nil, err
	}
	settings := consumer.CachedInfo().Config
	if err := r.refuseUnsafe(settings); err != nil {
		return nil, err
	}
	if settings.Description == ownMark && settings.FilterSubject != r.Subject {
		settings.FilterSubject, settings.FilterSubjects = r.Subject, nil
		return r.JetStream.UpdateConsumer(ctx, r.Stream, settings)
	}
	return consumer, nil
}

func (r *Reader) create(ctx context.Context) (jetstream.Consumer, error) {
	settings := jetstream.ConsumerConfig{
		Durable: r.Durable, Description: ownMark, FilterSubject: r.Subject,
		AckPolicy: jetstream.AckExplicitPolicy, AckWait: ackWait, MaxDeliver: -1, MaxAckPending: maxAckPending,
	}
	stream, err := r.JetStream.Stream(ctx, r.Stream)
	if err != nil {
		return nil, err
	}
	if limit := stream.CachedInfo().Config.ConsumerLimits.MaxAckPending; limit > 0 {
		settings.MaxAckPending = min(limit, maxAckPending)
	}
	if r.Since != nil {
		since, err := r.Since(ctx)
		if err != nil {
			return nil, err
		}
		if !since.IsZero() {
			settings.DeliverPolicy, settings.OptStartTime = jetstream.DeliverByStartTimePolicy, &since
		}
	}
	consumer, err := stream.CreateConsumer(ctx, settings)
	const ackPendingOverLimit = 10121
	if refusal, ok := errors.AsType[*jetstream.APIError](err); ok && refusal.ErrorCode == ackPendingOverLimit {
		settings.MaxAckPending = 0 // The account's or the server's own limit.
		return stream.CreateConsumer(ctx, settings)
	}
	return consumer, err
}

func (r *Reader) refuseUnsafe(settings jetstream.ConsumerConfig) error {
	filter := filterOf(settings)
	switch {
	case settings.AckPolicy != jetstream.AckExplicitPolicy:
		return r.unsafe("acknowledges messages that may not be stored yet", "give it the ack policy explicit")
	case settings.MaxDeliver > 0:
		return r.unsafe("gives up on a message after a number of deliveries", "set max_deliver to -1")
	case settings.HeadersOnly:
		return r.unsafe("delivers no bodies", "turn headers_only off")
	case settings.MaxRequestMaxBytes > 0 && settings.MaxRequestMaxBytes < r.largestMessage():
		return r.unsafe("would stall on a large message", fmt.Sprintf("raise max_bytes to %d", r.largestMessage()))
	case r.Subject != "" && filter != r.Subject && settings.Description != ownMark:
		return r.unsafe(fmt.Sprintf("reads other subjects than %s", r.Subject), "make its filter and the source's subject agree")
	case r.Ordered && len(settings.FilterSubjects) > 1:
		return r.unsafe("has several filters, and order_by needs one", "give it one filter")
	}
	return nil
}

func filterOf(settings jetstream.ConsumerConfig) string {
	if len(settings.FilterSubjects) == 1 {
		return settings.FilterSubjects[0]
	}
	return settings.FilterSubject
}

// largestMessage allows for the subjects, which count towards a pull's bytes.
func (r *Reader) largestMessage() int { return int(r.JetStream.Conn().MaxPayload()) + 16<<10 }

func (r *Reader) unsafe(fault, fix string) error {
	return fmt.Errorf("%w: %s on stream %s %s: %s, or name another in \"durable\"", ErrUnsafe, r.Durable, r.Stream, fault, fix)
}
