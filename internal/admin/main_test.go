package admin_test

import (
	"context"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/onceward/onceward/internal/admin"
	"github.com/onceward/onceward/internal/catalog"
	"github.com/onceward/onceward/internal/config"
	"github.com/onceward/onceward/internal/event"
	"github.com/onceward/onceward/internal/operate"
	"github.com/onceward/onceward/internal/testbed"
)

func TestMain(m *testing.M) { testbed.Main(m) }

const adminToken = "correct-horse-battery-staple-0123456789"

// mounted is the handler on a real database, without a listener, so a request can claim any
// peer and any Host while nothing is sent anywhere.
type mounted struct {
	http.Handler

	t        *testing.T
	operator *operate.Operator
}

func mount(t *testing.T, token string) *mounted {
	t.Helper()
	db := testbed.Store(t, testbed.Database(t))
	cfg, err := config.Parse("onceward.yaml", []byte(`
database: postgres://unused
sources: {shop: {provider: unsigned, id: body.id, type: body.type}}
handlers: {ledger: {source: shop, sql: select 1}}
`), config.DatabaseOnly)
	testbed.Must(t, err)
	cfg.Admin.Token = config.Secret(token)
	sources, err := catalog.Compile(cfg)
	testbed.Must(t, err)
	testbed.Must(t, sources.Register(t.Context(), db, catalog.Forget{}))

	m := &mounted{t: t, operator: operate.New(operate.Options{DB: db, Catalog: sources})}
	demo := func(context.Context) error { m.admit(`{"id":"demo"}`, nil); return nil }
	m.Handler, err = admin.New(admin.Options{Operator: m.operator, Config: cfg, Version: "1.2.3", Demo: demo})
	testbed.Must(t, err)
	return m
}

func (m *mounted) admit(body string, header http.Header) {
	m.t.Helper()
	_, err := m.operator.Inbox.Admit(m.t.Context(), m.operator.Catalog.Sources["shop"], event.Webhook,
		event.Message{Body: []byte(body), Header: header})
	testbed.Must(m.t, err)
}

// do makes a request such as "GET /events", from and to localhost. Each header is "Name: value",
// and the names Host and Peer set those of the request.
func (m *mounted) do(line, body string, headers ...string) *httptest.ResponseRecorder {
	method, target, _ := strings.Cut(line, " ")
	r := httptest.NewRequest(method, target, strings.NewReader(body))
	r.Host, r.RemoteAddr = "localhost:8081", "127.0.0.1:50000"
	for _, header := range headers {
		switch name, value, _ := strings.Cut(header, ": "); name {
		case "Host":
			r.Host = value
		case "Peer":
			r.RemoteAddr = value
		default:
			r.Header.Set(name, value)
		}
	}
	w := httptest.NewRecorder()
	m.ServeHTTP(w, r)
	return w
}

// expect fails unless the answer has the status, and the text somewhere in its body.
func (m *mounted) expect(status int, text, line, body string, headers ...string) *httptest.ResponseRecorder {
	m.t.Helper()
	w := m.do(line, body, headers...)
	if w.Code != status || !strings.Contains(w.Body.String(), text) {
		m.t.Errorf("%s %q: got %d %.600s\nwant %d with %q", line, headers, w.Code, w.Body, status, text)
	}
	return w
}
