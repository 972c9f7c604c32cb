package chaos

import (
	"bytes"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync"
	"time"
)

const (
	secret        = "chaos-secret"
	senderTimeout = 5 * time.Second
	resendPause   = 500 * time.Millisecond
	// repeatOneIn is how often a sender repeats a delivery that did not fail.
	repeatOneIn = 4
	// catchUp is how many times their rate senders may reach after an outage.
	catchUp = 3
	// lanes is how many order keys each door has. The webhooks' come first.
	lanes = 24
)

// door delivers a body, and fails unless it was acknowledged.
type door func(ctx context.Context, e *event, body []byte) error

// senderGroup is a number of senders that together make a share of the deliveries.
type senderGroup struct {
	senders int
	share   float64
	send    func(ctx context.Context, sender int, random *rand.Rand)
}

// load sends until stop is closed, and returns once all that it began is acknowledged.
func (s *stage) load(ctx context.Context, stop <-chan struct{}) {
	groups := []senderGroup{
		{192, 0.28, s.payer(s.postWebhook, payments)},
		{384, 0.48, s.payer(s.publishMessage, payments)},
		{48, 0.07, s.payer(s.postWebhook, s.shops...)},
		{48, 0.08, s.payer(s.publishMessage, s.shops...)},
		{lanes, 0.02, s.orderer(s.postWebhook, 0)},
		{lanes, 0.05, s.orderer(s.publishMessage, lanes)},
		{32, 0.02, s.callGateway},
	}
	var senders sync.WaitGroup
	for i, c := range groups {
		interval := time.Duration(float64(time.Second) / (s.Rate * c.share))
		pace := &pace{start: time.Now(), interval: interval}
		for sender := range c.senders {
			random := rand.New(rand.NewPCG(s.Seed, uint64(i<<16+sender)))
			senders.Go(func() {
				for pace.next(ctx, stop) {
					c.send(ctx, sender, random)
				}
			})
		}
	}
	senders.Wait()
}

// pace keeps a schedule, and makes up for the time that an outage took from it.
type pace struct {
	start    time.Time
	interval time.Duration

	mu    sync.Mutex
	taken int
	last  time.Time
}

func (p *pace) next(ctx context.Context, stop <-chan struct{}) bool {
	p.mu.Lock()
	p.taken++
	wait := max(time.Until(p.start.Add(time.Duration(p.taken)*p.interval)), time.Until(p.last.Add(p.interval/catchUp)), 0)
	p.last = time.Now().Add(wait)
	p.mu.Unlock()
	select {
	case <-stop:
		return false
	default:
		return sleep(ctx, wait)
	}
}

func (s *stage) payer(through door, sources ...source) func(context.Context, int, *rand.Rand) {
	return func(ctx context.Context, _ int, random *rand.Rand) {
		if e := s.traffic.earlierUnordered(random); e != nil && random.IntN(repeatOneIn) == 0 {
			insist(ctx, through, e, e.original())
			return
		}
		e := s.traffic.newEvent(pick(random, sources...), 0, "")
		if e.kind == disputed {
			// Only a webhook's reply proves which of two bodies came first.
			insist(ctx, s.postWebhook, e, e.original())
			insist(ctx, through, e, e.body(2))
			return
		}
		insist(ctx, through, e, e.original())
	}
}

// orderer gives each sender a lane, in which it sends nothing new until the last event is acknowledged.
func (s *stage) orderer(through door, firstLane int) func(context.Context, int, *rand.Rand) {
	var previous sync.Map
	return func(ctx context.Context, sender int, random *rand.Rand) {
		stored, _ := previous.Load(sender)
		e, _ := stored.(*event)
		if e == nil || random.IntN(repeatOneIn) != 0 {
			e = s.traffic.newEvent(orders, firstLane+sender, "")
			previous.Store(sender, e)
		}
		insist(ctx, through, e, e.original())
	}
}

func insist(ctx context.Context, through door, e *event, body []byte) {
	for through(ctx, e, body) != nil {
		if !sleep(ctx, resendPause) {
			return
		}
	}
	e.acknowledged.Store(true)
}

func (s *stage) publishMessage(ctx context.Context, e *event, body []byte) error {
	err := s.nats.publish(ctx, e.source, body)
	if err == nil {
		s.traffic.messages.Add(1)
	}
	return err
}

func (s *stage) postWebhook(ctx context.Context, e *event, body []byte) error {
	return s.postWebhookTo(ctx, s.nextReplica(), e, body)
}

func (s *stage) postWebhookTo(ctx context.Context, r *replica, e *event, body []byte) error {
	answer, err := s.post(ctx, r, "/webhooks/"+string(e.source), signed(body), body)
	if err == nil && answer.status != http.StatusOK {
		err = fmt.Errorf("%d %s", answer.status, answer.body)
	}
	if err != nil {
		if s.traffic.refused.Add(1) == 1 {
			s.say("  the first webhook to be refused, by %s: %.200s", r.name, strings.TrimSpace(err.Error()))
		}
		return err
	}
	s.traffic.webhooks.Add(1)
	r.served.Store(true)
	if strings.Contains(answer.body, `"accepted"`) {
		e.accepted.Add(1)
	} else if strings.Contains(answer.body, `"spooled"`) {
		e.spooled.Store(true)
		s.traffic.spooled.Add(1)
	}
	return nil
}

func signed(body []byte) http.Header {
	mac := hmac.New(sha256.New, []byte(secret))
	mac.Write(body)
	return http.Header{"Content-Type": {"application/json"}, "X-Signature": {hex.EncodeToString(mac.Sum(nil))}}
}

// nextReplica takes them in turn, and passes over those that are withdrawn or have just failed to answer.
func (s *stage) nextReplica() *replica {
	first := int(s.turn.Add(1))
	for i := range s.replicas {
		r := s.replicas[(first+i)%len(s.replicas)]
		if !r.withdrawn.Load() && r.shunnedUntil.Load() < time.Now().UnixNano() {
			return r
		}
	}
	return s.replicas[first%len(s.replicas)]
}

func (s *stage) post(ctx context.Context, r *replica, path string, header http.Header, body []byte) (answer, error) {
	ctx, cancel := context.WithTimeout(ctx, senderTimeout)
	defer cancel()
	sent := time.Now()
	answer, err := s.request(ctx, http.MethodPost, "http://"+r.listen+path, header, bytes.NewReader(body))
	if err != nil {
		r.shunnedUntil.Store(time.Now().Add(resendPause + 2*time.Since(sent)).UnixNano())
	}
	return answer, err
}
