// Package consumer is the JetStream door.
package consumer

import (
	"cmp"
	"context"
	"math"
	"strings"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"go.uber.org/zap"

	"github.com/onceward/onceward/internal/broker"
	"github.com/onceward/onceward/internal/catalog"
	"github.com/onceward/onceward/internal/event"
	"github.com/onceward/onceward/internal/inbox"
	"github.com/onceward/onceward/internal/lease"
	"github.com/onceward/onceward/internal/store"
)

const queryTimeout = 2 * time.Second

// Door reads one source's stream into the inbox.
type Door struct {
	source   *catalog.Source
	db       *store.DB
	reader   *broker.Reader
	troubled atomic.Bool
}

// New returns the door of a source that has jetstream settings and its ID.
func New(source *catalog.Source, js jetstream.JetStream, in *inbox.Inbox, log *zap.Logger) *Door {
	settings := source.Config.JetStream
	d := &Door{source: source, db: in.DB}
	d.reader = &broker.Reader{
		JetStream: js, Log: log.With(zap.String("source", source.Name)),
		Stream: settings.Stream, Subject: settings.Subject, Ordered: source.Ordered(),
		Durable: cmp.Or(settings.Durable, "onceward_"+strings.NewReplacer("#", "_", ".", "_").Replace(source.Scope)),
		Since:   d.since, Report: d.report,
		Prepare: func(messages []event.Message) func(context.Context) error {
			admission := in.Identify(source, event.JetStream, messages...)
			return func(ctx context.Context) error {
				_, err := admission.Commit(ctx)
				return err
			}
		},
	}
	return d
}

// Check reports what would keep the door from reading, and changes nothing.
func (d *Door) Check(ctx context.Context) error { return d.reader.Check(ctx) }

// Troubled reports whether something keeps the door from reading.
func (d *Door) Troubled() bool { return d.troubled.Load() }

// Run reads until ctx ends.
func (d *Door) Run(ctx context.Context) {
	if !d.reader.Ordered {
		d.reader.Run(ctx)
		return
	}
	// The order does not depend on the lease, which only keeps replicas from catching up after each other.
	lease.Run(ctx, d.db, "read "+d.reader.Stream+" "+d.reader.Durable, func(ctx context.Context) {
		d.reader.Run(ctx)
		d.troubled.Store(false)
	})
}

// since remembers when "start: new" first applied, so that a lost consumer skips nothing.
func (d *Door) since(ctx context.Context) (time.Time, error) {
	switch start := d.source.Config.JetStream.Start; start {
	case "", "all":
		return time.Time{}, nil
	case "new":
		return d.db.ReadingSince(ctx, d.source.ID)
	default:
		return time.Parse(time.RFC3339, start)
	}
}

func (d *Door) report(ctx context.Context, lag uint64, problem error) {
	d.troubled.Store(problem != nil)
	state := store.ReportConsumerParams{SourceID: d.source.ID, Lag: int64(min(lag, math.MaxInt64))}
	if problem != nil {
		state.Problem = event.Printable(problem.Error(), 1000)
	}
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	_ = d.db.ReportConsumer(ctx, state) // A report that stops coming shows as stale.
}
