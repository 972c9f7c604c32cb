package provider

var _ = register("razorpay", preset{
	needs:   "the webhook's secret, not the API key's; keep the old one too for a day after a change",
	schemes: []scheme{bodyHMAC("X-Razorpay-Signature", "", asHex)},
	ids:     []idRule{given("header.X-Razorpay-Event-Id")},
	kind:    field("body.event"),
	time:    field("body.created_at"),
	headers: headerNames{"X-Razorpay-*"},
	sample: sample{
		header: map[string]string{"X-Razorpay-Event-Id": "$id"},
		body: `{"entity":"event","event":"payment.captured","created_at":$unix,` +
			`"payload":{"payment":{"entity":{"id":"pay_$id","amount":4200,"currency":"INR"}}}}`,
	},
})
