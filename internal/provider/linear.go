package provider

import "time"

// Linear-Delivery is not signed and may change on a retry, and webhookId is the same for all
// events. A retry, up to seven hours later, may keep its first webhookTimestamp.
var _ = register("linear", preset{
	needs: "the webhook's signing secret",
	schemes: []scheme{{
		signature: "header.Linear-Signature", encoding: asHex, key: hmacSHA256, signed: "{body}",
		timestamp: "body.webhookTimestamp", timestampOptional: true, stamp: unixMillis, tolerance: 8 * time.Hour,
	}},
	ids:     []idRule{content},
	kind:    dotted("body.type", "body.action"),
	time:    field("body.createdAt"),
	ignore:  []string{"body.webhookTimestamp"},
	headers: headerNames{"Linear-*"},
	sample: sample{body: `{"type":"Issue","action":"create","createdAt":"$time","webhookTimestamp":$millis,` +
		`"data":{"id":"$id","title":"The kettle is slow"}}`},
})
