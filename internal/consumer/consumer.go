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
	"github.com/onceward/onceward/internal/loop"
	"github.com/onceward/onceward/internal/store"
)

const (
	queryTimeout = 2 * time.Second
	// renewInterval is a fraction of the time for which HoldReading holds.
	renewInterval = time.Second
)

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
	for d.awaitTurn(ctx, true) {
		turn, endTurn := context.WithCancel(ctx)
		go func() {
			defer endTurn()
			d.awaitTurn(turn, false)
		}()
		d.reader.Run(turn)
		endTurn()
		d.troubled.Store(false)
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), queryTimeout)
	defer cancel()
	_ = d.db.YieldReading(ctx, d.source.ID, d.db.Replica()) // Otherwise the turn runs out.
}

// awaitTurn claims or renews this replica's turn to read, until it is held or lost as wanted.
// The order does not depend on turns: they keep replicas from catching up after each other.
func (d *Door) awaitTurn(ctx context.Context, held bool) bool {
	for ctx.Err() == nil {
		asking, cancel := context.WithTimeout(ctx, queryTimeout)
		rows, err := d.db.HoldReading(asking, d.source.ID, d.db.Replica())
		cancel()
		if err == nil && (rows == 1) == held {
			return true
		}
		loop.Sleep(ctx, renewInterval)
	}
	return false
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
