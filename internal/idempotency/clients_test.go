package idempotency

import (
	"errors"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stripe/stripe-go/v85"
)

func TestStripesClientRaisesRefusalsAndRetriesIntoAReplay(t *testing.T) {
	r := startGateway(t, "", func(w http.ResponseWriter, q *http.Request) {
		if q.Header.Get(keyHeader) == "held" {
			panic(http.ErrAbortHandler)
		}
		w.Header().Set("Request-Id", "req_1") // The client then adds telemetry to its next request.
		_, _ = w.Write([]byte(`{"id":"pi_1"}`))
	}, "stripe: {path: /v1, upstream: UPSTREAM}")
	sdk := stripe.NewClient("sk_test_1", stripe.WithBackends(stripe.NewBackendsWithConfig(&stripe.BackendConfig{
		URL: &r.url, MaxNetworkRetries: new(int64(0)), LeveledLogger: &stripe.LeveledLogger{Level: stripe.LevelNull},
	})))
	pay := func(key string, amount int64) (*stripe.PaymentIntent, error) {
		params := &stripe.PaymentIntentCreateParams{Amount: &amount}
		params.SetIdempotencyKey(key)
		return sdk.V1PaymentIntents.Create(t.Context(), params)
	}
	for range 2 {
		if intent, err := pay("k", 1); err != nil || intent.ID != "pi_1" {
			t.Fatalf("got %v, %v", intent, err)
		}
	}
	for _, c := range []struct {
		key  string
		kind stripe.ErrorType
		code stripe.ErrorCode
	}{
		{"k", stripe.ErrorTypeIdempotency, "key-mismatch"},
		{"held", stripe.ErrorTypeAPI, "outcome-unknown"},
		{"held", stripe.ErrorTypeIdempotency, "key-held"},
	} {
		_, err := pay(c.key, 2)
		raised, ok := errors.AsType[*stripe.Error](err)
		if !ok || raised.Type != c.kind || raised.Code != c.code || raised.Msg == "" {
			t.Errorf("got %v, want %s %s", err, c.kind, c.code)
		}
	}
	r.expectCalls(2)
}

func TestMethodsThatNeedAKeyAndThoseThatMayHaveOne(t *testing.T) {
	r := startGateway(t, "methods: [post, Delete]", answerAsAsked)
	r.expect(request{method: "DELETE"}, 400, "key-missing")
	r.expect(request{method: "PUT", header: http.Header{"X-Http-Method": {"DELETE"}}}, 400, "key-missing")
	for i, method := range []string{"PUT", "DELETE", "PATCH"} {
		done := request{method: method, key: "200 " + method}
		r.expect(done, 200, "first")
		r.expect(done, 200, "replay")
		r.expectCalls(int64(i) + 1)
	}
	// This meets a pooled connection, on which net/http must not resend.
	r.expect(request{method: "DELETE", key: "0 reset"}, 502, "outcome-unknown")
	r.expectCalls(4)
	for range 2 {
		r.expect(request{method: "GET", key: "200"}, 200, "first")
	}
}

func TestHostAndLocation(t *testing.T) {
	var upstream atomic.Pointer[string]
	r := startGateway(t, "", func(w http.ResponseWriter, q *http.Request) {
		upstream.CompareAndSwap(nil, &q.Host)
		w.Header().Set("Saw-Host", q.Host)
		w.Header().Set("Location", strings.Replace(q.URL.Query().Get("to"), "SELF", *upstream.Load(), 1))
	}, "kept: {path: /kept, upstream: UPSTREAM, preserve_host: true}")
	for _, path := range []string{"/payments", "/kept"} {
		for to, want := range map[string]string{
			"http://SELF/a{b}?c": r.url + "/a{b}?c", "//SELF": r.url, "/payments/1": "/payments/1",
			"https://bank.example/SELF": "https://bank.example/", "http://127.0.0.1:1/a": "http://127.0.0.1:1/a",
		} {
			target := path + "?to=" + to
			keyed := request{key: to, target: target}
			for _, q := range []request{{method: "GET", target: target}, keyed, keyed} {
				got := r.send(q).header
				sawClients := "http://"+got.Get("Saw-Host") == r.url
				if !strings.HasPrefix(got.Get("Location"), want) || sawClients != (path == "/kept") {
					t.Errorf("%s %s gave %v, want the location %s", q.method, target, got, want)
				}
			}
		}
	}
	secure := http.Header{"X-Forwarded-Proto": {"https"}}
	got := r.send(request{method: "GET", target: "/payments?to=http://SELF/1", header: secure})
	if want := strings.Replace(r.url, "http", "https", 1) + "/1"; got.header.Get("Location") != want {
		t.Errorf("behind TLS the location is %s, want %s", got.header.Get("Location"), want)
	}
}

func TestAReplayToAPageOfTheSameOriginSendsTheUpstreamNothing(t *testing.T) {
	r := startGateway(t, "", created)
	r.expect(request{key: "k"}, 201, "first")
	for _, header := range []http.Header{
		{"Origin": {r.url}}, {"Origin": {"https://app.example"}, "Sec-Fetch-Site": {"same-origin"}},
	} {
		r.expect(request{key: "k", header: header}, 201, "replay")
	}
	r.expectCalls(1)
}

func TestRefusalsAndReplaysCarryTheOriginsCORSHeaders(t *testing.T) {
	const shop, admin, stranger = "https://shop.example", "https://admin.example", "https://stranger.example"
	var preflights atomic.Int64
	r := startGateway(t, "", func(w http.ResponseWriter, q *http.Request) {
		if origin := q.Header.Get("Origin"); origin == shop || origin == admin {
			w.Header().Set(allowOrigin, origin)
			w.Header().Set(allowCredentials, "true")
		}
		if isPreflight(q) && q.Header["Authorization"] == nil {
			preflights.Add(1)
		}
	}, `fixed: {path: /fixed, upstream: UPSTREAM, cors: {access-control-allow-origin: "`+stranger+`, `+admin+`",
    Access-Control-Allow-Credentials: true}}`)
	expect := func(q request, origin, kind, allowed string) {
		t.Helper()
		q.header = http.Header{"Origin": {origin}}
		got := r.send(q)
		if got.kind() != kind || got.header.Get(allowOrigin) != allowed || got.header.Get("Vary") != "Origin" ||
			(allowed != "") != (got.header.Get(allowCredentials) == "true") ||
			(allowed != "") != strings.Contains(got.header.Get(exposeHeaders), "Retry-After") {
			t.Errorf("%s got %s with %v, want %s for %q", origin, got.kind(), got.header, kind, allowed)
		}
	}
	r.expect(request{key: "k"}, 200, "first")
	for range 2 {
		expect(request{}, shop, "key-missing", shop)
		expect(request{}, stranger, "key-missing", "")
		expect(request{key: "k"}, admin, "replay", admin)
		expect(request{target: "/fixed"}, admin, "key-missing", admin)
		expect(request{target: "/fixed"}, shop, "key-missing", "")
	}
	if preflights.Load() != 3 {
		t.Errorf("the upstream was asked %d times about three origins", preflights.Load())
	}
	r.service.requests.Add(MaxRequests)
	expect(request{key: "other"}, shop, "overloaded", shop)
}
