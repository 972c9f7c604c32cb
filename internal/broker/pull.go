package broker

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
)

const (
	// budgetBytes is half of what the broker lets wait for a connection before it drops it as a slow consumer.
	budgetBytes = 32 << 20
	// messageOverhead stands for a message's bookkeeping, and so bounds the number of small ones.
	messageOverhead = 1 << 10
	// orderedBatch is smaller, since a commit keeps handlers from finishing in every lane that it joins.
	orderedBatch = pullBatch / 4
	// lastAdmission is how long the messages in hand may take to be stored after the order to stop.
	lastAdmission = 5 * time.Second
)

func costOf(msg *nats.Msg) int64 { return int64(msg.Size() + messageOverhead) }

// puller asks for messages only while the budget allows and Postgres takes them. It speaks the
// pull protocol itself, because the library's readers prefetch regardless, and drop for
// good any empty message that has a Status header.
type puller struct {
	*Reader

	attached survey
	inbox    string
	arrivals chan *nats.Msg
	order    *order
	// latest is closed when the last admission that was started is stored. It is set only with order.
	latest <-chan struct{}

	pulls     int
	open      *openPull
	demand    demand
	notBefore time.Time

	// reserved is this puller's part of the budget. While it is queued for more, granted will say how much.
	reserved int64
	queued   bool
	granted  chan int64

	buffered      []*nats.Msg
	bufferedCost  int64
	admitting     int
	admittingCost int64
	// admitted hears the cost of each admission that ends.
	admitted chan int64
	// failing counts the admissions that are being tried again.
	failing atomic.Int32
	// abort ends the pull and every admission.
	abort context.CancelCauseFunc
}

// pull returns when ctx ends or the broker ends the consumer, once all in hand is stored or handed back.
func (r *Reader) pull(ctx context.Context, attached survey) error {
	admissions, abort := context.WithCancelCause(context.WithoutCancel(ctx))
	defer abort(nil)
	p := &puller{
		Reader: r, attached: attached, inbox: r.Client.Conn().NewInbox(), arrivals: make(chan *nats.Msg, 4*pullBatch),
		granted: make(chan int64, 1), admitted: make(chan int64, 2), abort: abort,
	}
	if r.Ordered {
		p.order = &order{Reader: r, subjects: attached.wanted}
	}
	subscription, err := r.Client.Conn().ChanSubscribe(p.inbox+".*", p.arrivals)
	if err != nil {
		return err
	}
	err = p.run(ctx, admissions)
	defer time.AfterFunc(lastAdmission, func() { abort(nil) }).Stop()
	p.handBack(subscription)
	return err
}

func (p *puller) run(ctx, admissions context.Context) error {
	var queueing sync.WaitGroup
	defer queueing.Wait()
	ctx, leaveQueue := context.WithCancel(ctx)
	defer leaveQueue()
	tick := time.NewTicker(time.Second / 2)
	defer tick.Stop()
	for {
		p.startAdmission(admissions)
		p.releaseUnused()
		if cost := p.askForMore(); cost > 0 {
			p.queued = true
			queueing.Go(func() {
				if p.Client.budget.Acquire(ctx, cost) == nil {
					p.granted <- cost
				}
			})
		}
		select {
		case msg := <-p.arrivals:
			if err := p.receiveAll(msg); err != nil {
				return err
			}
		case cost := <-p.granted:
			p.reserved, p.queued = p.reserved+cost, false
			if p.failing.Load() == 0 {
				// Others are probably queued too, so this pull does not wait for more messages.
				request := p.request(p.demand)
				request.NoWait = true
				p.send(p.demand, request)
			}
		case cost := <-p.admitted:
			p.admitting, p.admittingCost = p.admitting-1, p.admittingCost-cost
		case now := <-tick.C:
			if p.open != nil && now.After(p.open.lostAt) && len(p.arrivals) == 0 {
				p.open, p.demand = nil, noDemand
			}
		case <-admissions.Done():
			return context.Cause(admissions)
		case <-ctx.Done():
			return nil
		}
	}
}

func (p *puller) receiveAll(first *nats.Msg) error {
	err := p.receive(first)
	for err == nil && len(p.arrivals) > 0 {
		err = p.receive(<-p.arrivals)
	}
	if p.open != nil {
		p.open.lostAt = time.Now().Add(pullSilence)
	}
	return err
}

// askForMore sends a pull if it can. Otherwise it gives the part of the budget to queue for, if any.
func (p *puller) askForMore() int64 {
	full := len(p.buffered) >= pullBatch || p.bufferedCost >= pullBytes
	if full || p.open != nil || p.queued || p.failing.Load() > 0 || time.Now().Before(p.notBefore) {
		return 0
	}
	inHand := p.bufferedCost + p.admittingCost
	if p.demand == noDemand && inHand <= waitingBytes {
		p.send(noDemand, p.request(noDemand))
		return 0
	}
	p.demand = max(p.demand, someDemand)
	request := p.request(p.demand)
	cost := min(request.cost(), budgetBytes)
	switch {
	case inHand > 0 && inHand+cost > budgetBytes/2:
		// A source whose commits hang leaves the others half.
	case p.Client.budget.TryAcquire(cost):
		p.reserved += cost
		p.send(p.demand, request)
	default:
		return cost
	}
	return 0
}

// releaseUnused keeps as much of the budget as the messages in hand and those still to come can take.
func (p *puller) releaseUnused() {
	needed := p.bufferedCost + p.admittingCost
	if p.open != nil && p.open.demand != noDemand {
		needed += p.open.left.cost()
	}
	if unused := p.reserved - needed; unused > 0 {
		p.reserved = needed
		p.Client.budget.Release(unused)
	}
}

func (p *puller) startAdmission(ctx context.Context) {
	// A second admission overlaps the first one's commit, but is not worth a small batch.
	small := len(p.buffered) < pullBatch/4 && p.bufferedCost < pullBytes/4
	if len(p.buffered) == 0 || p.admitting == cap(p.admitted) || p.admitting > 0 && small {
		return
	}
	count := len(p.buffered)
	if p.order != nil {
		count = min(count, orderedBatch)
	}
	batch, cost := slices.Clone(p.buffered[:count]), int64(0)
	p.buffered = slices.Delete(p.buffered, 0, count)
	for _, msg := range batch {
		cost += costOf(msg)
	}
	p.admitting, p.admittingCost, p.bufferedCost = p.admitting+1, p.admittingCost+cost, p.bufferedCost-cost
	t := turn{previous: p.latest, stored: make(chan struct{})}
	if p.order != nil {
		p.latest = t.stored
	}
	go func() {
		p.admitAndAck(ctx, batch, t)
		p.admitted <- cost
	}()
}

// handBack waits for the admissions, and lets another reader have the rest at once. A message that is
// on its way when the subscription ends would come again only after the ack wait, so those are waited for.
func (p *puller) handBack(subscription *nats.Subscription) {
	for limit := time.After(time.Second); p.open != nil && p.open.demand != noDemand; {
		select {
		case msg := <-p.arrivals:
			if p.receive(msg) != nil {
				p.open = nil
			}
		case <-limit:
			p.open = nil
		}
	}
	_ = subscription.Drain()
	_ = p.Client.Conn().FlushTimeout(time.Second)
	_ = subscription.Unsubscribe()
	for ; p.admitting > 0; p.admitting-- {
		<-p.admitted
	}
	for len(p.arrivals) > 0 {
		_ = p.receive(<-p.arrivals)
	}
	p.answer(p.buffered, "-NAK")
	_ = p.Client.Conn().FlushTimeout(time.Second)
	if len(p.granted) > 0 {
		p.reserved += <-p.granted
	}
	p.Client.budget.Release(p.reserved)
}
