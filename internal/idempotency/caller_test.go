package idempotency

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/onceward/onceward/internal/event"
	"github.com/onceward/onceward/internal/testbed"
)

var callerNames = strings.Fields(`X-Auth-Token X-Session-Id X-Functions-Key Ocp-Apim-Subscription-Key X-Shop-Pin Ticket
	X-User-Id X-Forwarded-User X-Forwarded-Email X-Forwarded-Client-Cert X-Forwarded-Groups X-Client-Id X-Agent-Id
	Cf-Access-Jwt-Assertion Cf-Access-Client-Id X-Vercel-Oidc-Token X-Amz-Security-Token X-Amzn-Oidc-Data
	Stripe-Account X-Trace-User X_auth_token X-Request-Signature X-Sdk-Key X-One-Time-Code X-Platform-Id`)

var harmlessNames = strings.Fields(`Traceparent Tracestate Baggage X-B3-Traceid X-B3-Sampled
	X-Amzn-Trace-Id Sentry-Trace X-Cloud-Trace-Context X-Datadog-Parent-Id Uber-Trace-Id
	X-Request-Id X-Correlation-Id X-Ms-Client-Request-Id
	X-Retry-Count Retry-Attempt X-Attempt X-Envoy-Attempt-Count X-Stainless-Retry-Count Amz-Sdk-Request
	X-Stripe-Client-Telemetry X-Stripe-Client-User-Agent Date X-Amz-Date X-Timestamp X-Request-Start User-Agent
	Accept Accept-Language Referer Sec-Fetch-User Sec-Fetch-Storage-Access Sec-Ch-Ua
	X-Forwarded-For X-Real-Ip Forwarded Via Cf-Ray
	Cf-Connecting-Ip X-Amz-Cf-Id Postman-Token X-Csrf-Token Dpop X-App-Version`)

func TestUsersWhoShareACookieAreNotOneCaller(t *testing.T) {
	check := func(r *rig) {
		for _, name := range callerNames {
			as := func(value ...string) request {
				return request{key: name, header: http.Header{"Authorization": nil, "Cookie": {"lang=en"}, name: value}}
			}
			r.expect(as("alice"), 201, "first")
			r.expect(as("bob"), 409, "key-mismatch")
			r.expect(as(), 409, "key-mismatch")
			r.expect(as("alice"), 201, "replay")
		}
		r.expectCalls(int64(len(callerNames)))
	}
	t.Run("gateway", func(t *testing.T) { check(startGateway(t, "", created)) })
	t.Run("middleware", func(t *testing.T) { check(startMiddleware(t, nil, created)) })
}

func TestRetryWithOtherTracingCountsAndDatesReplays(t *testing.T) {
	r := startGateway(t, "", created)
	r.expect(request{key: "k"}, 201, "first")
	for _, name := range harmlessNames {
		if got := r.send(request{key: "k", header: http.Header{name: {"2"}}}).kind(); got != "replay" {
			t.Errorf("a retry with %s got %s", name, got)
		}
	}
}

func TestTenantsDomainsAreNotOneCaller(t *testing.T) {
	r := startGateway(t, "", created)
	at := func(host string) request { return request{key: "k", header: http.Header{"X-Forwarded-Host": {host}}} }
	r.expect(at("acme.shop.test"), 201, "first")
	r.expect(at("globex.shop.test"), 409, "key-mismatch")
	r.expect(at("ACME.shop.test:443"), 201, "replay")
}

func TestOnlyACredentialMakesACaller(t *testing.T) {
	r := startGateway(t, "", created)
	r.expect(request{key: "k", header: http.Header{"Authorization": nil, "X-Theme": {"dark"}}}, 401, "caller-missing")
	r.expect(request{key: "k", header: http.Header{"Authorization": nil, "X-Auth-Token": {"alice"}}}, 201, "first")
}

func TestRecordsOfBothFormatsKnowTheirOwner(t *testing.T) {
	r := startGateway(t, "", created)
	pay := request{key: "k", header: http.Header{"X-Auth-Token": {"alice"}}}
	r.expect(pay, 201, "first")
	// A replica of the previous release compares this digest.
	r.expectStored(recordHash("/payments/", "", "", "k"), event.NewKey("headers", "Authorization", "Bearer alice"))
	r.exec("update onceward.requests set credentials = null")
	r.expect(pay, 201, "replay")
	r.expect(request{key: "k", header: http.Header{"Authorization": {"Bearer bob"}}}, 409, "key-mismatch")
	r.expectCalls(1)
}

func TestNoSecretOfAPathHeaderOrErrorIsStoredOrLogged(t *testing.T) {
	const secret = "Zq8hushHush4hushXw"
	r := startGateway(t, "", func(w http.ResponseWriter, q *http.Request) {
		if q.Header.Get(keyHeader) == "garbled" {
			conn, _, _ := http.NewResponseController(w).Hijack()
			_, _ = fmt.Fprintf(conn, "HTTP/1.1 200 OK\r\nSet-Cookie %s\r\n\r\n", secret)
			_ = conn.Close()
			return
		}
		w.Header().Set("X-Debug", "called with "+secret)
		w.Header().Set("X-Session-Id", "new-session")
		w.Header().Set("X-Payment-Id", "pay_1")
		created(w, q)
	})
	pay := request{
		key: "k", target: "/payments/payment_intents_v/" + secret + "/confirm;jsessionid=" + secret,
		header: http.Header{"Authorization": {"Bearer " + secret}},
	}
	r.expect(pay, 201, "first")
	if got := r.expect(pay, 201, "replay"); got.header.Get("X-Payment-Id") != "pay_1" {
		t.Errorf("the replay lost an ordinary header: %v", got.header)
	}
	r.expect(request{key: "garbled"}, 502, "outcome-unknown")
	testbed.Eventually(t, "each request is logged", func() bool { return r.logs.Len() == 3 })
	kept := fmt.Sprint(r.logs.All()[0].ContextMap(), r.logs.All()[1].ContextMap(), r.logs.All()[2].ContextMap())
	var rows string
	testbed.Must(t, r.pool.QueryRow(t.Context(),
		"select string_agg(concat(path, error, encode(headers, 'escape')), ' ') from onceward.requests").Scan(&rows))
	if strings.Contains(kept+rows, secret) || strings.Contains(rows, "new-session") ||
		!strings.Contains(rows, "/payments/payment_intents_v/Zq8hushH.../confirm...") {
		t.Errorf("stored %s\nand logged %s", rows, kept)
	}
}
