package handler

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/net/http/httpguts"

	"github.com/onceward/onceward/internal/broker"
	"github.com/onceward/onceward/internal/config"
	"github.com/onceward/onceward/internal/provider"
	"github.com/onceward/onceward/internal/telemetry"
)

// ackWait is short so that an unacknowledged message is sent again well inside the window.
const ackWait = 5 * time.Second

// Publish sends an event to a JetStream subject.
type Publish struct {
	js         jetstream.JetStream
	subject    string
	idempotent bool
	own        *config.JetStream
	telemetry  *telemetry.Telemetry
	stream     atomic.Pointer[jetstream.StreamConfig]
}

// NewPublish checks a handler's publish settings. Own is its source's JetStream door, if any.
func NewPublish(settings *config.Handler, own *config.JetStream, js jetstream.JetStream, tel *telemetry.Telemetry) (*Publish, error) {
	p := &Publish{js: js, subject: settings.Publish.Subject, idempotent: settings.Idempotent, own: own, telemetry: tel}
	var problem error
	switch {
	case strings.HasPrefix(p.subject, "$"):
		problem = fmt.Errorf("%q is one of the broker's own subjects: choose one such as review.orders", p.subject)
	case own != nil && own.Subject != "" && server.SubjectMatchesFilter(p.subject, own.Subject):
		problem = p.loop()
	default:
		return p, nil
	}
	return nil, &config.FieldError{Field: "publish", Err: problem}
}

func (p *Publish) loop() error {
	return fmt.Errorf("subject %q leads back into this handler's own source: publish to one that the source does not read", p.subject)
}

// Repeatable implements Caller: Call itself refuses a repeat that the stream would not drop.
func (p *Publish) Repeatable() bool { return true }

// Call implements Caller.
func (p *Publish) Call(ctx context.Context, attempt Attempt) Verdict {
	started := time.Now()
	ctx, cancel := context.WithTimeout(ctx, ackWait)
	defer cancel()
	stream, err := p.findStream(ctx, attempt.Doubt > 0)
	if err != nil {
		return Verdict{Outcome: Retry, Health: Unavailable, Detail: fmt.Sprintf("no stream takes %s: %v", p.subject, err)}
	}
	if p.own != nil && p.own.Subject == "" && p.own.Stream == stream.Name {
		return Verdict{Outcome: Failed, Detail: p.loop().Error()}
	}
	// The margin is the time that this copy may take to arrive.
	margin := min(ackWait, stream.Duplicates/4)
	if attempt.Doubt > 0 && !p.idempotent && attempt.Doubt+time.Since(started)+margin > stream.Duplicates {
		return Verdict{Outcome: InDoubt, Detail: fmt.Sprintf(
			"an earlier publish was not acknowledged, and the duplicate window of stream %s (%s) has passed", stream.Name, stream.Duplicates)}
	}
	ack, err := p.js.PublishMsg(ctx, p.message(ctx, attempt), jetstream.WithRetryAttempts(0))
	if err == nil {
		return Verdict{Outcome: Done, Health: Answering, Detail: ack.Stream + " " + strconv.FormatUint(ack.Sequence, 10)}
	}
	p.stream.Store(nil)
	return p.judge(err, stream)
}

// findStream asks the broker once, and again whenever the window decides something.
func (p *Publish) findStream(ctx context.Context, fresh bool) (*jetstream.StreamConfig, error) {
	if err := broker.Connected(p.js); err != nil {
		return nil, err
	}
	if known := p.stream.Load(); known != nil && !fresh {
		return known, nil
	}
	name, err := p.js.StreamNameBySubject(ctx, p.subject)
	if err != nil {
		return nil, err
	}
	stream, err := p.js.Stream(ctx, name)
	if err != nil {
		return nil, err
	}
	p.stream.Store(&stream.CachedInfo().Config)
	return &stream.CachedInfo().Config, nil
}

func (p *Publish) message(ctx context.Context, attempt Attempt) *nats.Msg {
	passed := make(http.Header, len(attempt.Header)+6)
	for name, values := range attempt.Header {
		if !isControl(name) && httpguts.ValidHeaderFieldName(name) {
			passed[name] = values
		}
	}
	p.telemetry.Inject(ctx, passed)
	header := make(nats.Header, len(passed)+4)
	for name, values := range passed {
		// Names are case-sensitive in NATS, and these standards spell theirs in lower case.
		if strings.HasPrefix(name, "Ce-") || name == "Traceparent" || name == "Tracestate" {
			name = strings.ToLower(name)
		}
		header[name] = values
	}
	header.Set(sourceHeader, attempt.Source)
	header.Set(idHeader, attempt.ID)
	header.Set(typeHeader, attempt.Type)
	header.Set(jetstream.MsgIDHeader, attempt.IdempotencyKey+"-"+strconv.Itoa(attempt.Replays))
	return &nats.Msg{Subject: p.subject, Header: header, Data: attempt.Body}
}

// isControl reports a header that commands the broker, its clients or the next source, or describes the last hop.
func isControl(name string) bool {
	switch name {
	case "Status", "Description", "Kv-Operation", "Connection", "Content-Length", "Content-Encoding", "Accept-Encoding", "Expect",
		provider.SplitHeader:
		return true
	}
	return strings.HasPrefix(name, "Nats-")
}

func (p *Publish) judge(err error, stream *jetstream.StreamConfig) Verdict {
	const messageTooLarge, headersTooLarge = 10054, 10097
	refusal, refused := errors.AsType[*jetstream.APIError](err)
	switch {
	case errors.Is(err, nats.ErrMaxPayload):
		return Verdict{Outcome: Failed, Detail: fmt.Sprintf(
			"the message is larger than the broker's max_payload of %d bytes", p.js.Conn().MaxPayload())}
	case refused && refusal.ErrorCode == messageTooLarge:
		return Verdict{Outcome: Failed, Detail: fmt.Sprintf(
			"the message is larger than the max_msg_size of stream %s, %d bytes", stream.Name, stream.MaxMsgSize)}
	case refused && refusal.ErrorCode == headersTooLarge:
		return Verdict{Outcome: Failed, Detail: "the message's headers are larger than the broker's limit of 64 KiB"}
	case refused, errors.Is(err, jetstream.ErrNoStreamResponse), errors.Is(err, nats.ErrReconnectBufExceeded):
		return Verdict{Outcome: Retry, Health: Unavailable, Detail: err.Error()}
	}
	return Verdict{
		Outcome: Retry, Health: Unavailable, MayHaveActed: true, Detail: "the publish was not acknowledged: " + err.Error(),
		Wait: min(time.Second, stream.Duplicates/8), Exact: true,
	}
}
