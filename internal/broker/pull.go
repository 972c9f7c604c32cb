package broker

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const (
	pullBatch     = 1024
	pullBytes     = 4 << 20
	pullExpiry    = 10 * time.Second
	pullHeartbeat = 2 * time.Second
	// orderedBatch is smaller, since a commit keeps handlers from finishing in every lane that it joins.
	orderedBatch = pullBatch / 4
	// pullSilence is how long a pull may say nothing before it is taken for lost.
	pullSilence = 2*pullHeartbeat + time.Second
	// lastAdmission is how long the messages in hand may take to be stored after the order to stop.
	lastAdmission = 5 * time.Second
)

// pullRequest is the body of $JS.API.CONSUMER.MSG.NEXT.
type pullRequest struct {
	Batch     int           `json:"batch"`
	MaxBytes  int           `json:"max_bytes"`
	Expires   time.Duration `json:"expires"`
	Heartbeat time.Duration `json:"idle_heartbeat"`
}

// puller asks for messages only while it has room and Postgres takes them. It speaks the
// pull protocol itself, because the library's readers prefetch regardless, and drop for
// good any empty message that has a Status header.
type puller struct {
	*Reader

	request  pullRequest
	inbox    string
	arrivals chan *nats.Msg
	order    *order
	// latest is closed when the last admission that was started is stored. It is set only with order.
	latest <-chan struct{}

	// The open pull: its reply subject, how many messages it may still bring, and when to give it up.
	pulls    int
	reply    string
	expected int
	lostAt   time.Time

	buffered      []*nats.Msg
	bufferedBytes int
	admitting     int
	admitted      chan struct{}
	// failing counts the admissions that are being tried again.
	failing atomic.Int32
}

func (r *Reader) newPuller(attached *jetstream.ConsumerInfo) *puller {
	limits := attached.Config
	p := &puller{
		Reader: r, inbox: r.JetStream.Conn().NewInbox(), arrivals: make(chan *nats.Msg, 4*pullBatch),
		admitted: make(chan struct{}, 2),
		request: pullRequest{
			Batch: within(pullBatch, limits.MaxRequestBatch), Expires: within(pullExpiry, limits.MaxRequestExpires),
			MaxBytes: within(max(pullBytes, r.largestMessage()), limits.MaxRequestMaxBytes),
		},
	}
	p.request.Heartbeat = min(pullHeartbeat, p.request.Expires/3)
	if r.Ordered {
		p.order = &order{Reader: r}
	}
	return p
}

// within keeps a value under a limit, of which zero means none.
func within[T int | time.Duration](value, limit T) T {
	if limit > 0 {
		return min(value, limit)
	}
	return value
}

// pull returns when ctx ends or the broker ends the consumer, once all in hand is stored or handed back.
func (r *Reader) pull(ctx context.Context, attached *jetstream.ConsumerInfo) error {
	p := r.newPuller(attached)
	subscription, err := r.JetStream.Conn().ChanSubscribe(p.inbox+".*", p.arrivals)
	if err != nil {
		return err
	}
	admissions, giveUp := context.WithCancel(context.WithoutCancel(ctx))
	defer giveUp()
	tick := time.NewTicker(time.Second)
	defer tick.Stop()
	for err == nil && ctx.Err() == nil {
		p.startAdmission(admissions)
		p.askForMore()
		select {
		case msg := <-p.arrivals:
			for err = p.receive(msg); err == nil && len(p.arrivals) > 0; {
				err = p.receive(<-p.arrivals)
			}
			if p.expected > 0 {
				p.lostAt = time.Now().Add(pullSilence)
			}
		case <-p.admitted:
			p.admitting--
		case <-tick.C:
		case <-ctx.Done():
		}
	}
	_ = subscription.Unsubscribe()
	defer time.AfterFunc(lastAdmission, giveUp).Stop()
	p.handBack()
	return err
}

func (p *puller) askForMore() {
	if time.Now().Before(p.lostAt) || len(p.buffered) >= pullBatch || p.bufferedBytes >= pullBytes || p.failing.Load() > 0 {
		return
	}
	p.pulls++
	p.reply = p.inbox + "." + strconv.Itoa(p.pulls)
	body, _ := json.Marshal(p.request) // Numbers always encode.
	if p.JetStream.Conn().PublishRequest(jetstream.DefaultAPIPrefix+"CONSUMER.MSG.NEXT."+p.Stream+"."+p.Durable, p.reply, body) == nil {
		p.expected, p.lostAt = p.request.Batch, time.Now().Add(pullSilence)
	}
}

// receive tells a message from the broker's status by its reply subject, which a publisher cannot forge.
func (p *puller) receive(msg *nats.Msg) error {
	if msg.Reply != "" {
		p.buffered, p.bufferedBytes = append(p.buffered, msg), p.bufferedBytes+len(msg.Data)
		if p.expected--; p.expected == 0 {
			p.lostAt = time.Time{}
		}
		return nil
	}
	status, description := msg.Header.Get("Status"), strings.ToLower(msg.Header.Get("Description"))
	switch {
	case msg.Subject != p.reply || status == "100":
	case status == "404", status == "408", strings.Contains(description, "batch completed"),
		strings.Contains(description, "exceeds maxbytes") && p.expected < p.request.Batch:
		p.expected, p.lostAt = 0, time.Time{}
	case status == "503", strings.Contains(description, "leadership change"), strings.Contains(description, "shutdown"):
		p.expected, p.lostAt = 0, time.Now().Add(time.Second/2)
	default:
		return fmt.Errorf("the broker ended the pull: %s %s", status, description)
	}
	return nil
}

func (p *puller) startAdmission(ctx context.Context) {
	// A second admission overlaps the first one's commit, but is not worth a small batch.
	if len(p.buffered) == 0 || p.admitting == cap(p.admitted) || (p.admitting > 0 && len(p.buffered) < pullBatch/4 && p.bufferedBytes < pullBytes/4) {
		return
	}
	count := len(p.buffered)
	if p.order != nil {
		count = min(count, orderedBatch)
	}
	batch := slices.Clone(p.buffered[:count])
	p.buffered = slices.Delete(p.buffered, 0, count)
	for _, msg := range batch {
		p.bufferedBytes -= len(msg.Data)
	}
	p.admitting++
	t := turn{previous: p.latest, stored: make(chan struct{})}
	if p.order != nil {
		p.latest = t.stored
	}
	go func() {
		p.admitAndAck(ctx, batch, t)
		p.admitted <- struct{}{}
	}()
}

// handBack waits for the admissions, and lets another replica have the rest at once.
func (p *puller) handBack() {
	for ; p.admitting > 0; p.admitting-- {
		<-p.admitted
	}
	_ = p.JetStream.Conn().FlushTimeout(time.Second)
	for len(p.arrivals) > 0 {
		_ = p.receive(<-p.arrivals)
	}
	p.answer(p.buffered, "-NAK")
	_ = p.JetStream.Conn().FlushTimeout(time.Second)
}
