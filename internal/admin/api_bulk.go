package admin

import (
	"encoding/json"
	"net/http"
	"reflect"
	"strings"
	"time"

	"github.com/onceward/onceward/internal/operate"
)

const ndjson = "application/x-ndjson"

type bulkRequest struct {
	Filter  operate.Filter `json:"filter,omitzero"`
	All     bool           `json:"all,omitempty" jsonschema:"Must be true to act without a filter."`
	AsOf    time.Time      `json:"as_of,omitzero" jsonschema:"A preview's as_of, to take nothing that came after it."`
	Limit   int64          `json:"limit,omitempty" jsonschema:"The most to take, the oldest first."`
	Rate    float64        `json:"rate,omitempty" jsonschema:"The most to take in a second."`
	Again   bool           `json:"again,omitempty" jsonschema:"For replayEvents: also take events that the handler has finished."`
	Discard bool           `json:"discard,omitempty" jsonschema:"For eraseEvents: also take events with unfinished work, and discard that work."`
}

// progress is how far an action has come. A stream that ends without Finished or Error was cut short.
type progress struct {
	operate.Outcome

	Finished bool   `json:"finished"`
	Error    string `json:"error,omitempty" jsonschema:"Why a stream stopped early."`
}

// bulk gives an action's two routes. The action lasts as long as its request, so hanging up
// cancels it, and no replica has to remember a job.
func (s *server) bulk(path, id, summary string, action operate.Action) []operation {
	preview := func(r *http.Request, request bulkRequest) (operate.Preview, error) {
		bulk, err := request.bulk(s.actor(r))
		if err != nil {
			return operate.Preview{}, err
		}
		return s.Operator.Preview(r.Context(), action, bulk)
	}
	return []operation{
		post(path+"/preview", id+"Preview", "Count what "+id+" would take, and change nothing", preview),
		{
			method: http.MethodPost, path: path, id: id, summary: summary, streams: true,
			request: reflect.TypeFor[bulkRequest](), response: reflect.TypeFor[progress](),
			serve: func(w http.ResponseWriter, r *http.Request) error { return s.apply(w, r, action) },
		},
	}
}

func (b bulkRequest) bulk(actor string) (operate.Bulk, error) {
	// A script whose list came out empty means none, and an absent list means any.
	for _, list := range [][]string{b.Filter.IDs, b.Filter.Refs} {
		if list != nil && strings.TrimSpace(strings.Join(list, "")) == "" {
			return operate.Bulk{}, invalidf("ids or refs is empty: name at least one, or leave the list out")
		}
	}
	if b.Filter.IsZero() && !b.All {
		return operate.Bulk{}, invalidf(`send a filter, such as {"filter": {"handler": "ledger"}}, or else {"all": true}`)
	}
	return operate.Bulk{
		Filter: b.Filter, All: b.All, AsOf: b.AsOf, Limit: b.Limit, Rate: b.Rate, Again: b.Again, Discard: b.Discard, Actor: actor,
	}, nil
}

func (s *server) apply(w http.ResponseWriter, r *http.Request, action operate.Action) error {
	request, err := decode[bulkRequest](r)
	if err != nil {
		return err
	}
	bulk, err := request.bulk(s.actor(r))
	if err != nil {
		return err
	}
	// The listener's deadlines are for requests that take moments. Not every writer has them.
	connection := http.NewResponseController(w)
	_, _ = connection.SetReadDeadline(time.Time{}), connection.SetWriteDeadline(time.Time{})

	streaming := false
	send := func(line progress) {
		streaming = true
		w.Header().Set("Content-Type", ndjson)
		w.Header().Set("X-Accel-Buffering", "no")
		_, _ = json.NewEncoder(w).Encode(line), connection.Flush() // A client that has left cancels the context.
	}
	if strings.Contains(r.Header.Get("Accept"), ndjson) {
		bulk.Progress = func(outcome operate.Outcome) { send(progress{Outcome: outcome}) }
	}
	outcome, err := s.Operator.Apply(r.Context(), action, bulk)
	switch {
	case err == nil && bulk.Progress == nil:
		return answer(w, progress{Outcome: outcome, Finished: true}, nil)
	case err == nil:
		send(progress{Outcome: outcome, Finished: true})
	case streaming:
		send(progress{Outcome: outcome, Error: s.refusalFor(r, err).detail})
	case outcome.Done > 0:
		refused := *s.refusalFor(r, err)
		refused.detail = "Stopped after " + number(outcome.Done) + ". " + refused.detail
		return &refused
	default:
		return err
	}
	return nil
}
