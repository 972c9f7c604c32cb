package e2e_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/onceward/onceward/internal/testbed"
	"github.com/onceward/onceward/internal/testbed/browser"
)

// checkoutPage makes four payments through the gateway, and shows what it could read of each answer.
const checkoutPage = `<!doctype html><title>Checkout</title><body><script type="module">
const lines = [];
for (const [token, amount] of [["alice", 1], ["alice", 1], ["alice", 2], ["", 1]]) {
	const headers = {"Idempotency-Key": "order-1", ...(token && {Authorization: "Bearer " + token})};
	try {
		const answer = await fetch("%s/payments", {method: "POST", credentials: "include", headers, body: amount});
		const body = await answer.json();
		const replayed = answer.headers.get("Idempotent-Replayed");
		lines.push([answer.status, body.error?.code ?? body.id, replayed].join(" ").trim());
	} catch {
		lines.push("hidden");
	}
}
document.body.append(Object.assign(document.createElement("output"), {textContent: lines.join(", ")}));
</script>`

func TestPageOnAnotherOriginReadsTheGatewaysRefusals(t *testing.T) {
	t.Parallel()
	api := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if origin := r.Header.Get("Origin"); strings.HasPrefix(origin, "http://shop.example:") {
			w.Header().Set("Access-Control-Allow-Origin", origin)
			w.Header().Set("Access-Control-Allow-Credentials", "true")
			w.Header().Set("Access-Control-Allow-Headers", "Authorization, Idempotency-Key")
		}
		_, _ = io.WriteString(w, `{"id":"pay_1"}`)
	}))
	t.Cleanup(api.Close)
	s := testbed.Setup{}.Start(t, `apis: {payments: {path: /payments, upstream: "`+api.URL+`"}}`)
	site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = fmt.Fprintf(w, checkoutPage, s.URL)
	}))
	t.Cleanup(site.Close)

	ctx, cancel := context.WithTimeout(browser.Open(t), testbed.WaitLimit)
	defer cancel()
	for host, want := range map[string]string{
		"shop.example":     "200 pay_1, 200 pay_1 true, 409 key-mismatch, 401 caller-missing",
		"stranger.example": "hidden, hidden, hidden, hidden",
	} {
		_, err := chromedp.Run(ctx, chromedp.Navigate(strings.Replace(site.URL, "127.0.0.1", host, 1)))
		testbed.Must(t, err)
		var got string
		output := chromedp.Evaluate[string](`document.querySelector("output")?.textContent ?? ""`)
		testbed.Eventually(t, "the page has its answers", func() bool {
			got, err = chromedp.Run(ctx, output)
			return err == nil && got != ""
		})
		if got != want {
			t.Errorf("the page on %s read %q, want %q", host, got, want)
		}
	}
}
