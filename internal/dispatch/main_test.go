package dispatch_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/onceward/onceward/internal/testbed"
)

func TestMain(m *testing.M) { testbed.Main(m) }

const (
	shop       = "sources:\n  shop: {provider: unsigned, id: body.id, type: body.type}\nhandlers:\n"
	effects    = "create table effects (n serial, id text, note text, at timestamptz default clock_timestamp());"
	quickRetry = "retry: {attempts: 3, first: 10ms, max: 20ms}"
)

// post sends events, given as the members of a JSON object after the ID.
func post(t *testing.T, s *testbed.Server, id, members string) {
	t.Helper()
	testbed.Eventually(t, "the door to take "+id, func() bool {
		status, _ := s.Post("shop", fmt.Appendf(nil, `{"id":%q%s}`, id, members), nil)
		return status == http.StatusOK
	})
}

// backlog queues events while a handler is paused, so that they meet in batches.
func backlog(t *testing.T, s *testbed.Server, handler string, count int, members func(i int) string) {
	t.Helper()
	s.Output("pause", handler)
	for i := range count {
		post(t, s, fmt.Sprint(i), members(i))
	}
	s.Output("resume", handler)
}

func none(int) string { return "" }

func column(t *testing.T, s *testbed.Server, query string) []string {
	t.Helper()
	rows, _ := s.Pool.Query(t.Context(), query)
	values, err := pgx.CollectRows(rows, pgx.RowTo[string])
	testbed.Must(t, err)
	return values
}

func expectColumn(t *testing.T, s *testbed.Server, query string, want ...string) {
	t.Helper()
	if got := column(t, s, query); !slices.Equal(got, want) {
		t.Errorf("%s\ngot  %q\nwant %q", query, got, want)
	}
}

const deadLetters = `select e.event_id || ' ' || d.reason || ' ' || d.attempts
	from onceward.dead_letters d join onceward.events e on e.seq = d.event_seq order by 1`

// call is a request that reached a target.
type call struct {
	header http.Header
	body   string
	at     time.Time
}

// target is an application that records its calls by event ID.
type target struct {
	*httptest.Server

	mu    sync.Mutex
	calls map[string][]call
}

// newTarget answers with respond, which is told the event's ID and which call of it this is.
func newTarget(t *testing.T, respond func(w http.ResponseWriter, r *http.Request, id string, nth int)) *target {
	t.Helper()
	app := &target{calls: map[string][]call{}}
	app.Server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		id := r.Header.Get("Onceward-Event-Id")
		app.mu.Lock()
		app.calls[id] = append(app.calls[id], call{r.Header, string(body), time.Now()})
		nth := len(app.calls[id])
		app.mu.Unlock()
		respond(w, r, id, nth)
	}))
	t.Cleanup(func() {
		app.CloseClientConnections()
		app.Close()
	})
	return app
}

func (app *target) start() *target {
	app.Start()
	return app
}

func (app *target) callsOf(id string) []call {
	app.mu.Lock()
	defer app.mu.Unlock()
	return slices.Clone(app.calls[id])
}
