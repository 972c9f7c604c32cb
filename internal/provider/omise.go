package provider

import "crypto/sha256"

var _ = register("omise", preset{
	needs: "the webhook secret, in base64; test and live mode each have their own",
	schemes: []scheme{{
		signature: "header.Omise-Signature", encoding: asHex, key: hmacWith(sha256.New, asBase64),
		signed: "{timestamp}.{body}", timestamp: "header.Omise-Signature-Timestamp",
	}},
	ids:  []idRule{given("body.id")},
	kind: field("body.key"),
	time: field("body.created_at", "body.created"),
	sample: sample{body: `{"object":"event","id":"evnt_test_$id","key":"charge.complete","created_at":"$time",` +
		`"data":{"object":"charge","id":"chrg_test_$id","amount":4200,"currency":"thb"}}`},
})
