package e2e_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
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
  other: {source: shop, types: ["refund.*"], params: {t: body.type}, sql: "select @t::text"}
  large: {source: shop, when: "body.cents == 1", sql: select 1}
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
		"other":         {"@t = 'refund.example'"},
		"other e1":      {`other would not run for e1, of the type "order.paid", because its "types"`},
		"large e1":      {`because its "when" is false`},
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
		wantWords(t, cli.Output(t, "init", name, "--forward", "http://127.0.0.1:3000/hooks"),
			`"unknown" dead letter`, "grant usage", "onceward.once")
		shown := cli.Output(t, "preview", "app")
		if !strings.HasPrefix(shown, "POST http://127.0.0.1:3000/hooks") ||
			name == "stripe" && !strings.Contains(shown, "Stripe-Signature: [secret]") {
			t.Errorf("%s:\n%s", name, shown)
		}
	}
}

// previewIn gives a command in a folder that has this configuration.
func previewIn(t *testing.T, configuration string) testbed.Command {
	t.Helper()
	cli := testbed.Command{Dir: t.TempDir(),
		Env: []string{"DATABASE_URL=x", "STRIPE_SECRET=whsec_trial", "SLACK_URL=http://127.0.0.1:1/hook"}}
	testbed.Must(t, os.WriteFile(filepath.Join(cli.Dir, "onceward.yaml"), []byte(configuration), 0o600))
	return cli
}

func TestPreviewShowsTheValuesThatSkipAndFailsWithoutThem(t *testing.T) {
	t.Parallel()
	cli := previewIn(t, `
database: x
sources:
  shop: {provider: unsigned, id: body.id}
  code: {provider: github, secrets: [hunter2hunter2]}
handlers:
  once:
    source: shop
    once_by: body.order
    delay: 1h
    params: {who: "body.email ?? header.X-Who", none: "body.a ?? body.b"}
    sql: select @who::text, @none::text
  latest: {source: shop, latest_by: body.order, version: body.v, debounce: 2s, sql: select 1}
  release: {source: code, types: [release.published], http: {url: "http://127.0.0.1:1/"}}
`)
	wantWords(t, cli.Output(t, "preview", "release"), "Onceward-Event-Type: release.published")
	cli.Stdin = `{"id":1,"order":"o1","v":7}`
	wantWords(t, cli.Output(t, "preview", "once", "--file", "-", "-H", "X-Who: ann"),
		"once_by = o1", "delay = 1h", "@who = 'ann'", "@none = NULL")
	wantWords(t, cli.Output(t, "preview", "latest", "--file", "-"), "latest_by = o1", "version = 7\n", "debounce = 2s")
	for _, c := range []struct{ handler, body, lacks string }{
		{"once", `{"id":1}`, "once_by"}, {"latest", `{"id":1,"v":7}`, "latest_by"},
		{"latest", `{"id":1,"order":"o1"}`, "version"},
	} {
		cli.Stdin = c.body
		wantWords(t, cli.Run(t, "preview", c.handler, "--file", "-").Stderr, "failed dead letter: "+c.lacks)
	}
}

// exampleWith gives the configuration in a page of the manual that has this text.
func exampleWith(t *testing.T, page, text string) string {
	t.Helper()
	for _, block := range yamlBlock.FindAllStringSubmatch(projectFiles(t, page)["docs/"+page], -1) {
		if strings.Contains(block[1], text) {
			return block[1]
		}
	}
	t.Fatalf("%s has no example with %s", page, text)
	return ""
}

func TestTheSlackExampleEscapesTextAndPrintsDollars(t *testing.T) {
	t.Parallel()
	cli := previewIn(t, exampleWith(t, "forwarding.md", "SLACK_URL"))
	cli.Stdin = `{"id":"evt_1","type":"charge.succeeded","data":{"object":{"amount":1990,"description":"<!here> & co"}}}`
	shown := strings.ReplaceAll(cli.Output(t, "preview", "slack", "--file", "-"), `\u0026`, "&")
	wantWords(t, shown, "Paid $19.90 for &lt;!here&gt; &amp; co")
}

func TestTheOnceByExampleCreditsOnlyPayments(t *testing.T) {
	t.Parallel()
	cli := previewIn(t, exampleWith(t, "skipping.md", "once_by"))
	const session = `"checkout.session.completed","data":{"object":{"id":"cs_1",`
	for rest, want := range map[string]string{
		`"payment_intent.succeeded","data":{"object":{"id":"pi_1"`:                      "once_by = pi_1",
		session + `"mode":"payment","payment_status":"paid","payment_intent":"pi_1"`:    "once_by = pi_1",
		session + `"mode":"payment","payment_status":"unpaid","payment_intent":"pi_1"`:  "would not run",
		session + `"mode":"subscription","payment_status":"paid","payment_intent":null`: "would not run",
	} {
		cli.Stdin = `{"id":"evt_1","type":` + rest + "}}}"
		wantWords(t, cli.Output(t, "preview", "credit", "--file", "-"), want)
	}
}
