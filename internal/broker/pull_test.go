package broker

import (
	"context"
	"fmt"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/onceward/onceward/internal/event"
	"github.com/onceward/onceward/internal/testbed"
)

func TestAReplicatedStreamDeliversLargeMessagesOnce(t *testing.T) {
	t.Parallel()
	const count = 1000
	r := newRig(t, jetstream.StreamConfig{Replicas: 3})
	r.publish("orders.eu", numbered(count, 20_000)...)
	r.run(r.reader(""))
	r.await(count)
	r.awaitAcks("reader")
	if delivered := r.info("reader").Delivered.Consumer; delivered != count {
		t.Errorf("%d deliveries of %d messages", delivered, count)
	}
}

func TestAPullEndsOnlyWhenTheMessagesBeforeItsStatusHaveCome(t *testing.T) {
	t.Parallel()
	message := func(size int) *nats.Msg { return &nats.Msg{Reply: "r", Data: make([]byte, size-1)} }
	status := func(code, text, unsent string) *nats.Msg {
		header := nats.Header{"Status": {code}, "Description": {text}, "Nats-Pending-Messages": {unsent}}
		return &nats.Msg{Subject: "inbox.1", Header: header}
	}
	for name, arrivals := range map[string][]*nats.Msg{
		"too large, overtaking": {status("409", "Message Size Exceeds MaxBytes", "1"), message(10), message(10)},
		"too large, in turn":    {message(10), status("409", "Message Size Exceeds MaxBytes", "2")},
		"timeout, overtaking":   {message(10), status("408", "Request Timeout", "1"), message(10)},
		"complete, overtaking":  {message(10), status("409", "Batch Completed", "0"), message(10), message(10)},
		"bytes used up":         {message(60), message(40)},
		"nothing there":         {status("100", "Idle Heartbeat", ""), status("404", "No Messages", "")},
	} {
		request := pullRequest{Batch: 3, MaxBytes: 100}
		p := &puller{open: &openPull{demand: backlog, reply: "inbox.1", asked: request, left: request}}
		for i, msg := range arrivals {
			if err := p.receive(msg); err != nil || (p.open == nil) != (i == len(arrivals)-1) {
				t.Errorf("%s: after arrival %d the pull is %+v, with the error %v", name, i, p.open, err)
			}
		}
	}
}

// stalled makes a reader's commits wait until proceed ends.
func stalled(proceed context.Context, reader *Reader) *Reader {
	prepare := reader.Prepare
	reader.Prepare = func(messages []event.Message) func(context.Context) error {
		<-proceed.Done()
		return prepare(messages)
	}
	return reader
}

func (r *rig) source(n int) *Reader {
	reader := r.reader(fmt.Sprint("orders.", n))
	reader.Durable, reader.Shared = fmt.Sprint("source", n), nil
	return reader
}

func TestManyBacklogsShareOneBudget(t *testing.T) {
	t.Parallel()
	const sources, each, size = 20, 40, 100_000
	r := newRig(t, jetstream.StreamConfig{Storage: jetstream.MemoryStorage})
	bodies := numbered(sources*each, size)
	proceed, release := context.WithCancel(t.Context())
	defer release()
	var stops []func()
	for n := range sources {
		r.publish(fmt.Sprint("orders.", n), bodies[n*each:][:each]...)
	}
	for n := range sources {
		stops = append(stops, r.run(stalled(proceed, r.source(n))))
	}
	unacknowledged := func() (bytes int) {
		for n := range sources {
			bytes += r.info(fmt.Sprint("source", n)).NumAckPending * size
		}
		return bytes
	}
	last := 0
	testbed.Eventually(t, "the pulls to stop", func() bool {
		before := last
		last = unacknowledged()
		return last > budgetBytes/2 && last == before
	})
	if limit := budgetBytes + sources*size; last > limit {
		t.Errorf("%d bytes are in hand, want at most %d", last, limit)
	}
	release()
	r.await(sources * each)
	for _, stop := range stops {
		stop()
	}
	if reconnects := r.client.Conn().Stats().Reconnects; reconnects > 0 || !r.client.budget.TryAcquire(budgetBytes) {
		t.Errorf("%d reconnects, or a part of the budget was not given back", reconnects)
	}
}

func TestIdleSourcesTakeNoBudgetAndAHungOneLeavesHalf(t *testing.T) {
	t.Parallel()
	const idle = 40
	r := newRig(t, jetstream.StreamConfig{Storage: jetstream.MemoryStorage})
	for n := range idle {
		r.run(r.source(n))
	}
	for n := range idle {
		testbed.Eventually(t, "a waiting pull", func() bool { return r.info(fmt.Sprint("source", n)).NumWaiting == 1 })
	}
	if !r.client.budget.TryAcquire(budgetBytes) {
		t.Fatal("idle sources have a part of the budget")
	}
	r.publish("orders.0", "small")
	r.expect("small")
	r.client.budget.Release(budgetBytes)

	proceed, release := context.WithCancel(t.Context())
	defer release()
	r.publish(fmt.Sprint("orders.", idle), numbered(80, 500_000)...)
	r.run(stalled(proceed, r.source(idle)))
	testbed.Eventually(t, "the hung source to fill up", func() bool {
		return r.info(fmt.Sprint("source", idle)).NumAckPending >= 8
	})
	r.publish("orders.1", numbered(20, 1_000_000)...)
	r.await(21)
}

func TestALargeMessageThatWasHandedBackReachesAnIdleReader(t *testing.T) {
	t.Parallel()
	r := newRig(t, jetstream.StreamConfig{})
	r.publish("orders.eu", numbered(1, 200_000)...)
	msg, err := r.create(jetstream.ConsumerConfig{Durable: "reader"}).Next()
	testbed.Must(t, err)
	r.run(r.reader(""))
	testbed.Eventually(t, "a waiting pull", func() bool { return r.info("reader").NumWaiting == 1 })
	testbed.Must(t, msg.Nak())
	r.expect("0")
}

func TestReadersThatRelieveEachOtherKeepOrderAndLeaveNothingBehind(t *testing.T) {
	testbed.NoLeaks(t)
	const count = 3000
	r := newRig(t, jetstream.StreamConfig{})
	r.publish("orders.eu", numbered(count, 2000)...)
	stopPrevious := func() {}
	for range 8 {
		var commits atomic.Int32
		reader := r.reader("orders.>")
		prepare := reader.Prepare
		reader.Ordered, reader.Prepare = true, func(messages []event.Message) func(context.Context) error {
			commits.Add(1)
			return prepare(messages)
		}
		stop := r.run(reader)
		stopPrevious()
		stopPrevious = stop
		testbed.Eventually(t, "a commit", func() bool { return commits.Load() > 0 || lagOf(r.info("reader")) == 0 })
	}
	for i, body := range r.await(count) {
		if body != strconv.Itoa(i) {
			t.Fatalf("message %s was committed in place %d", body, i)
		}
	}
	r.awaitAcks("reader")
	stopPrevious()
	// The one subscription is the connection's own, for replies.
	if left := r.client.Conn().NumSubscriptions(); left != 1 || !r.client.budget.TryAcquire(budgetBytes) {
		t.Errorf("%d subscriptions are left, or a part of the budget", left)
	}
}

func TestALongAdmissionKeepsItsMessagesInProgress(t *testing.T) {
	t.Parallel()
	r := newRig(t, jetstream.StreamConfig{})
	reader := r.reader("")
	_, err := r.client.CreateConsumer(t.Context(), reader.Stream,
		jetstream.ConsumerConfig{Durable: reader.Durable, AckWait: time.Second})
	testbed.Must(t, err)
	answers, err := r.client.Conn().SubscribeSync("$JS.ACK.>")
	testbed.Must(t, err)
	proceed, release := context.WithCancel(t.Context())
	defer release()
	r.publish("orders.eu", "a large batch")
	r.run(stalled(proceed, reader))
	testbed.Eventually(t, "the broker to hear of progress", func() bool {
		answer, err := answers.NextMsg(time.Second)
		return err == nil && string(answer.Data) == "+WPI"
	})
}
