package provider

import (
	"net/http"
	"regexp"

	"github.com/onceward/onceward/internal/config"
)

// The delivery's ID is a hash of the hook and the second, so the events of one second share it.
// The body alone would merge real repeats, such as a deletion after a restore.
var _ = register("woocommerce", preset{
	needs:   `the webhook's secret, which should be free of & < > " and '`,
	schemes: []scheme{bodyHMAC("X-WC-Webhook-Signature", "", asBase64)},
	ids:     []idRule{built("header.X-WC-Webhook-Topic", "header.X-WC-Webhook-Delivery-ID", "body")},
	kind:    field("header.X-WC-Webhook-Topic"),
	greet:   wooGreeting,
	headers: headerNames{"X-Wc-Webhook-*"},
	sample: sample{
		header: map[string]string{"X-WC-Webhook-Topic": "order.updated", "X-WC-Webhook-Delivery-ID": "$id"},
		body:   `{"id":$number,"status":"processing","total":"42.00","currency":"EUR"}`,
	},
})

var wooPing = regexp.MustCompile(`^webhook_id=\d{1,20}\s*$`)

func wooGreeting(_ *config.Source, r *Request) (*Reply, *Rejection) {
	if r.Method != http.MethodPost || !wooPing.Match(r.Body) {
		return nil, nil
	}
	return textReply(jsonText, `{"status":"ready"}`), nil
}
