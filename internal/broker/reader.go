package broker

import (
	"context"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"go.uber.org/zap"

	"github.com/onceward/onceward/internal/event"
	"github.com/onceward/onceward/internal/loop"
)

const (
	// checkInterval is how often the consumer is looked at, and a lost one sought.
	checkInterval = 2 * time.Second
	apiTimeout    = 5 * time.Second
)

// Reader has every message of a stream stored, and acknowledges it only afterwards.
type Reader struct {
	JetStream jetstream.JetStream
	Log       *zap.Logger
	Stream    string
	// Subject is empty for the whole stream.
	Subject string
	Durable string
	// Since gives the time from which a consumer that must be created reads. If it is nil
	// or gives zero, the consumer reads everything.
	Since func(ctx context.Context) (time.Time, error)
	// Ordered commits each message for the first time only after all before it.
	Ordered bool
	// Prepare gives the function that stores messages durably. While that fails both are
	// called again, and nothing more is pulled.
	Prepare func(messages []event.Message) (commit func(context.Context) error)
	// Report, if set, hears the consumer's lag, or what stops it, every few seconds.
	Report func(ctx context.Context, lag uint64, problem error)

	lastProblem string
}

// Run reads until ctx ends, through any failure of the broker, the stream or the consumer.
func (r *Reader) Run(ctx context.Context) {
	for ctx.Err() == nil {
		consumer, err := r.attach(ctx)
		if err == nil {
			err = r.read(ctx, consumer)
		}
		if ctx.Err() != nil {
			return
		}
		r.report(ctx, 0, err)
		loop.Sleep(ctx, checkInterval/4)
	}
}

// read pulls until ctx ends or the consumer is no longer the one that was attached.
func (r *Reader) read(ctx context.Context, consumer jetstream.Consumer) error {
	attached := consumer.CachedInfo()
	r.report(ctx, lagOf(attached), nil)
	ctx, stop := context.WithCancelCause(ctx)
	watched := make(chan struct{})
	go func() {
		defer close(watched)
		stop(r.watch(ctx, attached))
	}()
	stop(r.pull(ctx, attached))
	<-watched
	return context.Cause(ctx)
}

// watch is needed because the broker announces a deletion only to pulls that are waiting.
func (r *Reader) watch(ctx context.Context, attached *jetstream.ConsumerInfo) error {
	for loop.Sleep(ctx, checkInterval) {
		consumer, err := r.find(ctx)
		if isGone(err) {
			return err
		} else if err != nil {
			r.report(ctx, 0, err)
			continue
		}
		info := consumer.CachedInfo()
		if !info.Created.Equal(attached.Created) {
			return errReplaced
		}
		if err := r.refuseUnsafe(info.Config); err != nil {
			return err
		}
		r.report(ctx, lagOf(info), nil)
	}
	return nil
}

func lagOf(info *jetstream.ConsumerInfo) uint64 {
	return info.NumPending + uint64(max(info.NumAckPending, 0))
}

func (r *Reader) report(ctx context.Context, lag uint64, problem error) {
	if ctx.Err() != nil {
		return
	}
	text := ""
	if problem != nil {
		text = problem.Error()
	}
	if text != r.lastProblem {
		if r.lastProblem = text; problem != nil {
			r.Log.Warn("not reading the stream", zap.String("stream", r.Stream), zap.Error(problem))
		} else {
			r.Log.Info("reading the stream", zap.String("stream", r.Stream))
		}
	}
	if r.Report != nil {
		r.Report(ctx, lag, problem)
	}
}
