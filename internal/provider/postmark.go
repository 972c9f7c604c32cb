package provider

import "github.com/onceward/onceward/internal/event"

// MessageID names an email, and so repeats on each of its deliveries, opens and clicks.
// Only for inbound mail is the email the event.
var _ = register("postmark", preset{
	needs:    "the user:password that you put into the webhook's URL",
	schemes:  []scheme{basicAuth},
	describe: describeToken,
	ids:      []idRule{built("body.MessageID").when(isInboundMail), given("header.X-PM-Webhook-Trace-Id"), content},
	kind: func(v *event.View) string {
		if isInboundMail(v) {
			return "Inbound"
		}
		return postmarkRecordType(v)
	},
	time:    field("body.DeliveredAt", "body.BouncedAt", "body.ReceivedAt", "body.ChangedAt"),
	headers: headerNames{"X-Pm-*"},
	sample: sample{
		header: map[string]string{"X-PM-Webhook-Trace-Id": "$id"},
		body:   `{"RecordType":"Delivery","MessageID":"mail-$id","Recipient":"cook@example.com","DeliveredAt":"$time"}`,
	},
})

var postmarkRecordType, hasMailSender = field("body.RecordType"), has("body.FromFull", "body.From")

func isInboundMail(v *event.View) bool {
	kind := postmarkRecordType(v)
	return kind == "Inbound" || kind == "" && hasMailSender(v)
}
