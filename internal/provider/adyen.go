package provider

import (
	"context"
	"crypto/sha256"
	"iter"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/onceward/onceward/internal/config"
	"github.com/onceward/onceward/internal/event"
)

const (
	adyenList = "notificationItems"
	adyenItem = "NotificationRequestItem"
	// adyenOnly is the item of an envelope that was split.
	adyenOnly = "body." + adyenList + ".0." + adyenItem
)

// Standard webhooks sign eight fields of each item; the platform's sign the body. pspReference and
// eventCode are no ID: a failed authorisation can be followed by one that succeeds.
var _ = register("adyen", preset{
	needs: "the webhook's HMAC key, in hex",
	schemes: []scheme{
		{signature: "header.HmacSignature", encoding: asBase64, key: hmacWith(sha256.New, asHex), signed: "{body}"},
		{
			signature: "body.additionalData.hmacSignature", encoding: asBase64, key: hmacWith(sha256.New, asHex),
			signed: "{fields}", placeholders: map[string]placeholder{"fields": func(s signing) string { return adyenFields(string(s.Body)) }},
		},
	},
	refine: func(_ *config.Source, schemes []*boundScheme) (authenticator, error) {
		return adyen{whole: schemes[0], item: schemes[1]}, nil
	},
	split:  splitEnvelope(func(document string) iter.Seq[string] { return narrow(document, alone, adyenList) }),
	ids:    []idRule{adyenID.when(has(adyenOnly + ".eventCode")), built("body.type", "body.data.id", "body.data.sequenceNumber"), content},
	kind:   field(adyenOnly+".eventCode", "body.type"),
	time:   field(adyenOnly+".eventDate", "body.timestamp"),
	ignore: []string{adyenOnly + ".eventDate", adyenOnly + ".additionalData.hmacSignature"},
	reply:  textReply(plainText, "[accepted]"),
	sample: sample{body: `{"live":"false","notificationItems":[{"NotificationRequestItem":{"eventCode":"AUTHORISATION","success":"true",` +
		`"pspReference":"$id","merchantAccountCode":"Kitchen","merchantReference":"order-1042",` +
		`"amount":{"value":4200,"currency":"EUR"},"eventDate":"$time"}}]}`},
})

var adyenOnlyItem = field(adyenOnly)

// adyenID is the signed string itself, so that one signature can never make two events.
var adyenID = idRule{text: "the eight signed fields", find: func(v *event.View, _ event.Selectors) (string, error) {
	return event.JoinID(adyenFields(adyenOnlyItem(v))), nil
}}

func adyenFields(item string) string {
	var texts []string
	for _, value := range gjson.GetMany(item, "pspReference", "originalReference", "merchantAccountCode", "merchantReference",
		"amount.value", "amount.currency", "eventCode", "success") {
		texts = append(texts, value.String())
	}
	return strings.Join(texts, ":")
}

type adyen struct{ whole, item *boundScheme }

func (adyen) screen(context.Context, *Request) *Rejection { return nil }

func (a adyen) verify(ctx context.Context, r *Request) *Rejection {
	rejection := a.whole.verify(ctx, r)
	if rejection == nil {
		return nil
	}
	document, _ := r.view().JSON()
	items := gjson.Get(document, adyenList)
	if !items.IsArray() {
		return rejection
	}
	items.ForEach(func(_, element gjson.Result) bool {
		rejection = a.item.verify(ctx, r.WithBody([]byte(element.Get(adyenItem).Raw)))
		return rejection == nil
	})
	if rejection != nil {
		return rejection
	}
	return requireOneMeaning(r)
}

func (a adyen) sign(r *Request) error {
	document, _ := r.view().JSON()
	items := gjson.Get(document, adyenList+".#."+adyenItem).Array()
	if len(items) == 0 {
		return a.whole.sign(r)
	}
	for i, item := range items {
		signed := r.WithBody([]byte(item.Raw))
		if err := a.item.sign(signed); err != nil {
			return err
		}
		document = setMember(document, adyenList+"."+strconv.Itoa(i)+"."+adyenItem, string(signed.Body))
	}
	r.setBody([]byte(document))
	return nil
}
