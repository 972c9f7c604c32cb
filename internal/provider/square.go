package provider

var _ = register("square", preset{
	needs: "the subscription's signature key",
	schemes: []scheme{{
		signature: "header.X-Square-HmacSha256-Signature", encoding: asBase64, key: hmacSHA256, signed: "{url}{body}",
	}},
	ids:     []idRule{given("body.event_id")},
	kind:    field("body.type"),
	time:    field("body.created_at"),
	headers: headerNames{"Square-*"},
	sample: sample{body: `{"event_id":"$id","type":"payment.updated","created_at":"$time","merchant_id":"KITCHEN",` +
		`"data":{"type":"payment","id":"pay-$id","object":{"payment":{"amount_money":{"amount":4200,"currency":"EUR"}}}}}`},
})
