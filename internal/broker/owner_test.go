package broker

import (
	"context"
	"errors"
	"strings"
	"sync"
	"testing"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/onceward/onceward/internal/testbed"
)

func expectRefusal(t *testing.T, err, kind error, text string) {
	t.Helper()
	if !errors.Is(err, kind) || !strings.Contains(err.Error(), text) {
		t.Errorf("got %v, want a refusal with %q", err, text)
	}
}

func TestAConsumerIsReadByOneInstallationUntilAnotherTakesItOver(t *testing.T) {
	t.Parallel()
	for name, existing := range map[string]*jetstream.ConsumerConfig{
		"made by Onceward":    nil,
		"made by an operator": {Durable: "reader", FilterSubject: "orders.>", Description: "For billing"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, jetstream.StreamConfig{})
			if existing != nil {
				r.create(*existing)
			}
			first, refused := r.reader("orders.>"), make(chan error, 1)
			first.Report = func(_ context.Context, _ uint64, problem error) {
				if problem != nil && len(refused) == 0 {
					refused <- problem
				}
			}
			r.run(first)
			r.publish("orders.eu", "1")
			r.expect("1")
			staging := r.as(Installation{ID: "staging", Place: "there", Upgraded: true, TakeOver: "somebody-else"})
			expectRefusal(t, staging.Check(t.Context()), ErrForeign, `nats.take_over: "production-here"`)
			expectRefusal(t, r.claim(staging), ErrForeign, `its own "durable"`)
			expectRefusal(t, r.claim(r.as(Installation{ID: "production", Place: "there"})), ErrForeign, "is a copy")

			testbed.Must(t, r.claim(r.as(Installation{ID: "next", Place: "there", TakeOver: "production-here"})))
			expectRefusal(t, <-refused, ErrForeign, "next-there")
			if existing != nil && !strings.HasPrefix(r.info("reader").Config.Description, existing.Description) {
				t.Error("the operator's description is gone")
			}
		})
	}
}

func TestAnUnmarkedConsumerThatWasUsedGoesOnlyToAnUpgradedDatabase(t *testing.T) {
	t.Parallel()
	r := newRig(t, jetstream.StreamConfig{})
	r.publish("orders.eu", "earlier", "later")
	unmarked := r.create(jetstream.ConsumerConfig{Durable: "reader", FilterSubject: "orders.>", Description: madeByUs})
	msg, err := unmarked.Next()
	testbed.Must(t, err)
	testbed.Must(t, msg.DoubleAck(t.Context()))
	expectRefusal(t, r.claim(r.as(production)), ErrForeign, `take_over: "0.1.0"`)
	r.run(r.as(Installation{ID: "upgraded", Place: "here", Upgraded: true}))
	r.expect("later")
	expectRefusal(t, r.claim(r.as(Installation{ID: "second", Upgraded: true})), ErrForeign, "upgraded-here")
}

func TestOfInstallationsThatStartTogetherOnlyOneAttaches(t *testing.T) {
	t.Parallel()
	for _, adopt := range []bool{false, true} {
		r := newRig(t, jetstream.StreamConfig{})
		if adopt {
			r.create(jetstream.ConsumerConfig{Durable: "reader", FilterSubject: "orders.>", Description: madeByUs})
		}
		var readers []*Reader
		for _, id := range []string{"a", "b", "c", "d"} {
			readers = append(readers, r.as(Installation{ID: id, Upgraded: true}))
		}
		var starts sync.WaitGroup
		attached := make(chan *Reader, len(readers))
		for _, reader := range readers {
			starts.Go(func() {
				if _, err := reader.attach(t.Context()); err == nil {
					attached <- reader
				}
			})
		}
		if starts.Wait(); len(attached) != 1 {
			t.Errorf("adopt %t: %d installations attached", adopt, len(attached))
		}
	}
}
