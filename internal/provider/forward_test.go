package provider

import (
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/onceward/onceward/internal/config"
	"github.com/onceward/onceward/internal/event"
)

const appURL = "https://app.example/hooks/in"

// forwards takes a delivery through what is stored of it, and gives the forward of each of its events.
func forwards(t *testing.T, source *config.Source, secret string, delivery *Request) (requests []*Request) {
	t.Helper()
	identifier, forwarder := must(NewIdentifier(source)), must(NewForwarder(source, config.Secret(secret)))
	for _, item := range identify(source, delivery) {
		stored := &event.Event{Message: identifier.Storable(item.View.Message, nil), ID: item.ID}
		m := identifier.Forwardable(stored.Message)
		r := &Request{Method: http.MethodPost, Query: "team=a", Header: m.Header, Body: m.Body, At: time.Now()}
		must(forwarder.Deliver(r, stored, appURL))
		requests = append(requests, &Request{Method: r.Method, Query: r.Query, Header: r.Header, Body: r.Body, At: r.At})
	}
	return requests
}

// atApp is the source as an application behind Onceward knows it.
func atApp(source *config.Source, secret string) *config.Source {
	app := *source
	app.PublicURL, app.Secrets = appURL, config.Secrets{config.Secret(secret)}
	return &app
}

func TestEveryPresetAcceptsItsOwnForwardDaysLater(t *testing.T) {
	eachPreset(t, func(t *testing.T, tr trial) {
		guide := must(GuideTo(tr.source.Provider))
		if guide.KeyPair != "" {
			if _, err := NewForwarder(tr.source, ""); err == nil || !strings.Contains(err.Error(), "private key") {
				t.Errorf("a provider with a private key: %v", err)
			}
			return
		}
		delivery := tr.signed(tr.first, tr.old, 72*time.Hour)
		for given, used := range map[string]string{"": tr.old.secret, tr.new.secret: tr.new.secret} {
			app := atApp(tr.source, used)
			if guide.Secret == "" {
				app.Secrets = nil
			}
			forward := forwards(t, tr.source, given, delivery)[0]
			expectVerdict(t, must(NewVerifier(app)), forward, "")
			if item := only(t, identify(app, forward)); item.ID != tr.id || item.Type != tr.kind {
				t.Errorf("the application reads %q of type %q, want %q of type %q", item.ID, item.Type, tr.id, tr.kind)
			}
			signsIntoBody := slices.Contains([]string{"adyen", "linear", "mailgun"}, tr.source.Provider)
			if !signsIntoBody && string(forward.Body) != string(delivery.Body) {
				t.Errorf("the body changed:\n%s\n%s", delivery.Body, forward.Body)
			}
			if given != "" && judge(t, must(NewVerifier(atApp(tr.source, tr.old.secret))), forward) == "" {
				t.Error("the source's secret was used in place of the handler's")
			}
		}
	})
}

func TestASplitItemIsForwardedInABatchOfOne(t *testing.T) {
	for _, c := range []struct{ provider, split, contentType, batch, second string }{
		{"hubspot", "", jsonText, `[{"eventId":1}, {"eventId":2}]`, `[{"eventId":2}]`},
		{"twilio", "", jsonText, `[{"n":1},{"n":2}]`, `[{"n":2}]`},
		{"hmac", "body.data.items", jsonText, `{"data":{"items":[{"id":1},{"id":2}]}}`, `{"data":{"items":[{"id":2}]}}`},
		{"line", "", jsonText, `{"destination":"U","events":[{"webhookEventId":"a"},{"webhookEventId":"b"}]}`,
			`{"destination":"U","events":[{"webhookEventId":"b"}]}`},
		{"meta", "", jsonText, `{"object":"page","entry":[{"id":"1"},{"id":"2"}]}`,
			`{"object":"page","entry":[{"id":"2"}]}`},
		{"cloudevents", "", "application/cloudevents-batch+json", `[{"source":"s","id":"1"},{"source":"s","id":"2"}]`,
			`[{"source":"s","id":"2"}]`},
	} {
		source := sourceOf(c.provider, "hunter2")
		source.Split = c.split
		forward := forwards(t, source, "", post(c.batch, "Content-Type: "+c.contentType))[1]
		if string(forward.Body) != c.second || forward.Header.Get("Content-Type") != c.contentType {
			t.Errorf("%s: forwarded %s as %s", c.provider, forward.Body, forward.Header.Get("Content-Type"))
		}
		expectVerdict(t, must(NewVerifier(atApp(source, "hunter2"))), forward, "")
	}
}

func TestAForwardKeepsTheFormOfADescribedTimestamp(t *testing.T) {
	source := sourceOf("hmac", "hunter2")
	source.Signature = &config.Signature{Header: "X-Signature", Signed: "{timestamp}.{body}", Timestamp: "X-Timestamp"}
	for _, sent := range []string{"1700000000", "1700000000123", "2023-11-14T22:13:20Z"} {
		forward := forwards(t, source, "", post(`{"id":1}`, "X-Timestamp: "+sent))[0]
		if got := forward.Header.Get("X-Timestamp"); len(got) != len(sent) {
			t.Errorf("%s became %s", sent, got)
		}
		expectVerdict(t, must(NewVerifier(source)), forward, "")
	}
}

func TestAPublicStandardWebhooksKeyCannotSign(t *testing.T) {
	source := sourceOf("svix", config.Secret("whpk_"+asBase64.encode([]byte(strings.Repeat("k", 32)))))
	if _, err := NewForwarder(source, ""); err == nil || !strings.Contains(err.Error(), "private key") {
		t.Errorf("got %v", err)
	}
}
