package provider

// X-Shopify-Event-Id is shared by all that one action of a merchant causes, and the body's id is
// the resource's. Newer deliveries have the same headers without the X-.
var _ = register("shopify", preset{
	needs:   "the app's client secret, or the secret shown with the shop's webhooks",
	schemes: []scheme{bodyHMAC("X-Shopify-Hmac-Sha256", "", asBase64), bodyHMAC("Shopify-Hmac-Sha256", "", asBase64)},
	ids:     []idRule{given("header.X-Shopify-Webhook-Id"), given("header.Shopify-Webhook-Id")},
	kind:    either(field("header.X-Shopify-Topic"), dotted("header.Shopify-Topic", "header.Shopify-Action")),
	time:    field("header.X-Shopify-Triggered-At", "header.Shopify-Triggered-At"),
	headers: headerNames{"X-Shopify-*", "Shopify-*"},
	sample: sample{
		header: map[string]string{
			"X-Shopify-Webhook-Id": "$id", "X-Shopify-Topic": "orders/paid",
			"X-Shopify-Shop-Domain": "example.myshopify.com", "X-Shopify-Triggered-At": "$time",
		},
		body: `{"id":$number,"name":"#1042","total_price":"42.00","currency":"EUR","financial_status":"paid"}`,
	},
})
