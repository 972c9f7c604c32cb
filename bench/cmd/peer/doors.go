package main

import (
	"context"
	"crypto/hmac"
	"encoding/hex"
	"io"
	"log"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/tidwall/gjson"

	"github.com/onceward/onceward/bench/internal/workload"
)

const (
	maxBody  = 26 << 20
	prefetch = 1024
	// Callers of acceptMany, and the most that each takes at once.
	batchers  = 2
	batchSize = 256
)

func newEvent(body []byte) event { return event{ID: gjson.GetBytes(body, "id").String(), Body: body} }

func amount(body []byte) int64 { return gjson.GetBytes(body, workload.AmountPath).Int() }

func readBody(w http.ResponseWriter, r *http.Request) (body []byte, ok bool) {
	if r.ContentLength < 0 || r.ContentLength > maxBody {
		http.Error(w, "the body needs a length within the limit", http.StatusRequestEntityTooLarge)
		return nil, false
	}
	body = make([]byte, r.ContentLength)
	if _, err := io.ReadFull(r.Body, body); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return nil, false
	}
	return body, true
}

func authentic(header string, body []byte) bool {
	timestamp, signature, _ := strings.Cut(strings.TrimPrefix(header, "t="), ",v1=")
	seconds, _ := strconv.ParseInt(timestamp, 10, 64)
	given, _ := hex.DecodeString(signature)
	return time.Since(time.Unix(seconds, 0)).Abs() < 5*time.Minute && hmac.Equal(given, workload.Sign(timestamp, body))
}

// ServeHTTP is the webhook door.
func (p peer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, ok := readBody(w, r)
	if !ok {
		return
	}
	if !authentic(r.Header.Get("Stripe-Signature"), body) {
		http.Error(w, "bad signature", http.StatusUnauthorized)
		return
	}
	if err := p.accept(r.Context(), newEvent(body)); err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	_, _ = io.WriteString(w, `{"status":"ok"}`)
}

// consume is the JetStream door.
func (p peer) consume(ctx context.Context, js jetstream.JetStream) error {
	consumer, err := js.CreateOrUpdateConsumer(ctx, workload.Stream, jetstream.ConsumerConfig{
		Durable: "peer", AckPolicy: jetstream.AckExplicitPolicy, MaxAckPending: 4 * prefetch,
	})
	if err != nil {
		return err
	}
	messages := make(chan jetstream.Msg, prefetch)
	if p.acceptMany != nil {
		for range batchers {
			go p.takeMany(ctx, messages)
		}
	} else {
		for range *conns {
			go func() {
				for message := range messages {
					settle(p.accept(ctx, newEvent(message.Data())), message)
				}
			}()
		}
	}
	_, err = consumer.Consume(func(m jetstream.Msg) { messages <- m }, jetstream.PullMaxMessages(prefetch))
	return err
}

func (p peer) takeMany(ctx context.Context, messages <-chan jetstream.Msg) {
	for first := range messages {
		taken := []jetstream.Msg{first}
		for more := true; more && len(taken) < batchSize; {
			select {
			case message := <-messages:
				taken = append(taken, message)
			default:
				more = false
			}
		}
		events := make([]event, len(taken))
		for i, message := range taken {
			events[i] = newEvent(message.Data())
		}
		settle(p.acceptMany(ctx, events), taken...)
	}
}

// settle leaves a lost acknowledgement to JetStream, which delivers again.
func settle(err error, messages ...jetstream.Msg) {
	reply := jetstream.Msg.Ack
	if err != nil {
		log.Print(err)
		reply = jetstream.Msg.Nak
	}
	for _, message := range messages {
		_ = reply(message)
	}
}
