package broker

import (
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
)

const (
	pullBatch = 1024
	pullBytes = 4 << 20
	// briefPull is how long a pull that has a part of the budget may wait for messages.
	briefPull = 100 * time.Millisecond

	// A waiting pull is so small that it needs no part of the budget. The broker ends it when a message does not fit.
	waitingBatch  = 16
	waitingBytes  = 16 << 10
	waitingExpiry = 10 * time.Second
	pullHeartbeat = 2 * time.Second
	// pullSilence is how long a pull may say nothing before it is taken for lost.
	pullSilence = 2*pullHeartbeat + time.Second
)

// demand is how much the broker is thought to have for a reader.
type demand int

const (
	noDemand demand = iota
	someDemand
	backlog
)

// pullRequest is the body of $JS.API.CONSUMER.MSG.NEXT.
type pullRequest struct {
	Batch     int           `json:"batch"`
	MaxBytes  int           `json:"max_bytes"`
	Expires   time.Duration `json:"expires"`
	Heartbeat time.Duration `json:"idle_heartbeat,omitempty"`
	// NoWait ends the pull as soon as it has brought something and the broker has no more.
	NoWait bool `json:"no_wait,omitempty"`
}

// cost is the most that the messages of a pull can take of the budget.
func (r pullRequest) cost() int64 { return int64(r.MaxBytes + r.Batch*messageOverhead) }

// openPull is a pull whose messages have not all come.
type openPull struct {
	demand demand
	reply  string
	asked  pullRequest
	// left is what it may still bring.
	left   pullRequest
	lostAt time.Time
	last   *nats.Msg
	// drained is set if the pull ended with room to spare.
	drained bool
}

func (p *puller) request(d demand) pullRequest {
	request := pullRequest{Batch: pullBatch, MaxBytes: max(pullBytes, p.largestMessage()), Expires: briefPull}
	switch {
	case d == someDemand:
		request.Batch, request.MaxBytes = pullBatch/4, p.largestMessage()
	case d == noDemand && isNATS29(p.attached.consumer):
		// Early 2.9 servers lose their place when a redelivery does not fit a pull.
		request = pullRequest{Batch: 1, MaxBytes: p.largestMessage(), Expires: waitingExpiry}
	case d == noDemand:
		request = pullRequest{Batch: waitingBatch, MaxBytes: waitingBytes, Expires: waitingExpiry}
	}
	limits := p.attached.consumer.Config
	request.Batch = within(request.Batch, limits.MaxRequestBatch)
	request.MaxBytes = within(request.MaxBytes, limits.MaxRequestMaxBytes)
	request.Expires = within(request.Expires, limits.MaxRequestExpires)
	if d == noDemand {
		request.Heartbeat = min(pullHeartbeat, request.Expires/3)
	}
	return request
}

// within keeps a value under a limit, of which zero means none.
func within[T int | time.Duration](value, limit T) T {
	if limit > 0 {
		return min(value, limit)
	}
	return value
}

func (p *puller) send(d demand, request pullRequest) {
	p.pulls++
	reply := p.inbox + "." + strconv.Itoa(p.pulls)
	body, _ := json.Marshal(request) // Numbers always encode.
	if p.Client.Conn().PublishRequest(p.pullSubject(), reply, body) != nil {
		p.backOff()
		return
	}
	p.open = &openPull{demand: d, reply: reply, asked: request, left: request, lostAt: time.Now().Add(pullSilence)}
}

func (p *puller) backOff() {
	p.open, p.demand, p.notBefore = nil, noDemand, time.Now().Add(time.Second/2)
}

// receive tells a message from the broker's status by its reply subject, which a publisher cannot forge.
func (p *puller) receive(msg *nats.Msg) error {
	if msg.Reply != "" {
		p.buffered, p.bufferedCost = append(p.buffered, msg), p.bufferedCost+costOf(msg)
	}
	switch open := p.open; {
	case open == nil:
	case msg.Reply != "":
		// The broker sends no status for a pull whose bytes were used up exactly.
		open.left.Batch, open.left.MaxBytes, open.last = open.left.Batch-1, open.left.MaxBytes-msg.Size(), msg
	case msg.Subject == open.reply:
		if err := p.receiveStatus(msg.Header); err != nil {
			return err
		}
	}
	if open := p.open; open != nil && (open.left.Batch <= 0 || open.left.MaxBytes <= 0) {
		p.open, p.demand = nil, open.nextDemand()
	}
	return nil
}

var errOversized = errors.New("a message is larger than the broker's max_payload: raise that, or delete the message")

// receiveStatus notes how many messages will not come. It does not end the pull, because on a
// replicated consumer the status can overtake the messages that were sent before it.
func (p *puller) receiveStatus(header nats.Header) error {
	status, description := header.Get("Status"), strings.ToLower(header.Get("Description"))
	unsent, err := strconv.Atoi(header.Get("Nats-Pending-Messages"))
	if err != nil {
		unsent = p.open.left.Batch
	}
	switch {
	case status == "100", strings.Contains(description, "batch completed"):
	case strings.Contains(description, "exceeds maxbytes"):
		if p.open.demand == backlog && unsent == p.open.asked.Batch {
			return errOversized
		}
		p.open.left.Batch -= unsent
	case status == "404", status == "408":
		p.open.left.Batch, p.open.drained = p.open.left.Batch-unsent, true
	case status == "503", strings.Contains(description, "leadership change"), strings.Contains(description, "shutdown"),
		strings.Contains(description, "maxwaiting"):
		p.backOff()
	case strings.Contains(description, "consumer deleted"):
		// It is probably being replaced, and would be made from the start if this reader were quicker.
		return fmt.Errorf("the consumer %s was deleted", p.Durable)
	default:
		return fmt.Errorf("the broker ended the pull: %s %s", status, description)
	}
	return nil
}

// nextDemand also heeds how the pull ended, since a message's count of those pending leaves out redeliveries.
func (o *openPull) nextDemand() demand {
	if o.last != nil {
		if meta, err := o.last.Metadata(); err == nil && meta.NumPending > waitingBatch {
			return backlog
		}
	}
	if o.drained {
		return noDemand
	}
	return min(o.demand+1, backlog)
}
