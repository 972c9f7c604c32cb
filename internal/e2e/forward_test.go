package e2e_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/onceward/onceward/internal/provider"
	"github.com/onceward/onceward/internal/testbed"
)

func TestAShapedRequestIsWhatItsPreviewShows(t *testing.T) {
	t.Parallel()
	calls := make(chan string, 10)
	app := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		calls <- fmt.Sprintf("%s %s %s %s", r.Method, r.RequestURI, r.Header.Get("X-Shop"), r.Header.Get("Idempotency-Key"))
	}))
	t.Cleanup(app.Close)
	s := testbed.Setup{
		SQL: "create table seen (id text, note text)", Streams: map[string][]string{"OUT": {"out.>"}},
		Env: []string{"APP=" + app.URL, "TOKEN=hunter2hunter2"},
	}.Start(t, `
sources:
  shop: {provider: unsigned, id: body.id, type: body.type}
handlers:
  crm:
    source: shop
    http:
      method: PUT
      url: "${APP}/${TOKEN}/customers/{body.customer}?from={query.region}"
      headers: {X-Shop: "{header.X-Shop-Name}", Authorization: "Bearer ${TOKEN}"}
      json: {cents: "{body.cents}"}
  fan:
    source: shop
    publish: {subject: "out.{type}", json: {who: "{body.customer}"}}
  note: {source: shop, params: {note: body.note}, sql: "insert into seen values (@id, @note)"}
  other: {source: shop, types: [refund], sql: select 1}
`)
	body := `{"id":"e1","type":"order.paid","customer":"a/b","cents":4200}`
	s.Post("shop?region=eu", []byte(body), http.Header{"X-Shop-Name": {"north"}})
	s.Post("shop?region=eu", []byte(`{"id":"e2","type":"x"}`), nil)
	s.AwaitIdle()
	key, asAsked := strings.CutPrefix(<-calls, "PUT /hunter2hunter2/customers/a%2Fb?from=eu north ")
	missing := s.Count("select count(*) from onceward.dead_letters where error like '%body.customer is missing%'")
	if !asAsked || missing != 2 {
		t.Fatalf("called with %s\n%s", key, s.Output("dead", "list"))
	}
	stream, err := s.JetStream.Stream(t.Context(), "OUT")
	testbed.Must(t, err)
	m, err := stream.GetLastMsgForSubject(t.Context(), "out.order%2Epaid")
	if err != nil || string(m.Data) != `{"who":"a/b"}` {
		t.Errorf("published %+v, %v", m, err)
	}

	s.CLI.Stdin = body
	request := []string{"PUT " + app.URL + "/[secret]/customers/a%2Fb?from=eu\n",
		"X-Shop: north\n", "Idempotency-Key: " + key, "\n{\"cents\":4200}\n"}
	for args, wants := range map[string][]string{
		"crm e1": request,
		"crm --file - --query region=eu -H X-Shop-Name:north": request,
		"fan e1 --json": {`"subject":"out.order%2Epaid"`},
		"note e1":       {"insert into seen values ($1, $2)\n", "$1  @id = 'e1'", "$2  @note = NULL"},
		"other":         {"other would not run"},
		"crm e2":        {"e2 would become a failed dead letter: url: body.customer is missing"},
		"crm e3":        {"has no stored body"},
	} {
		result := s.Run(append([]string{"preview"}, strings.Fields(args)...)...)
		for _, want := range wants {
			output := result.Stdout + result.Stderr
			if !strings.Contains(output, want) || strings.Contains(output, "hunter2") {
				t.Errorf("preview %s lacks %q, or shows the secret:\n%s", args, want, output)
			}
		}
	}
	if len(calls) > 0 || s.Count("select count(*) from seen") != 2 {
		t.Error("a preview had an effect")
	}
}

func TestInitWritesAForwardThatEveryProviderCanUse(t *testing.T) {
	t.Parallel()
	for _, name := range provider.Names() {
		guide, err := provider.GuideTo(name)
		testbed.Must(t, err)
		if guide.KeyPair != "" && name != "sns" {
			continue // The others need a key pair, and get the same lines.
		}
		variable := strings.ToUpper(strings.ReplaceAll(name, "-", "_")) + "_SECRET="
		cli := testbed.Command{Dir: t.TempDir(),
			Env: []string{"DATABASE_URL=x", "FORWARD_SECRET=hunter2", variable + guide.TrialSecret}}
		cli.Output(t, "init", name, "--forward", "http://127.0.0.1:3000/hooks")
		shown := cli.Output(t, "preview", "app")
		if !strings.HasPrefix(shown, "POST http://127.0.0.1:3000/hooks") ||
			name == "stripe" && !strings.Contains(shown, "Stripe-Signature: [secret]") {
			t.Errorf("%s:\n%s", name, shown)
		}
	}
}
