#!/usr/bin/env bash
# Repeats requests and events, and fails unless each took effect once.
set -euo pipefail

step() { printf '\n== %s\n' "$*"; }

# expect TEXT COMMAND... shows a command and its output, which must contain the text.
expect() {
  printf '$ %s\n' "${*:2}"
  output=$("${@:2}")
  echo "$output"
  [[ $output == *"$1"* ]] || { echo "expected: $1" >&2; exit 1; }
}

get() { curl -sS --noproxy '*' -H 'Authorization: Bearer alice-token' "$@"; }

# post URL KEY BODY prints the status, the replay header and the body.
post() {
  get -i "$1" -H "Idempotency-Key: $2" -H 'Content-Type: application/json' -d "$3" |
    tr -d '\r' | grep -E '^(HTTP|Idempotent-Replayed|\{)'
}

step "A customer presses Pay, and the app retries"
expect '201 Created' post "$SHOP/payments" order-17 '{"amount":1200}'
payment=$(grep -o 'pay_[0-9a-f]*' <<<"$output")
expect "$payment" post "$SHOP/payments" order-17 '{ "amount": 1200 }'

step "The same key with another amount is refused"
expect key-mismatch post "$SHOP/payments" order-17 '{"amount":9900}'

step "Stripe reports the payment three times by webhook, and twice more through the queue"
cat >"$LOGS/event.json" <<JSON
{"id": "evt_1", "object": "event", "type": "payment_intent.succeeded", "created": $(date +%s),
 "data": {"object": {"id": "pi_1", "amount": 1200, "metadata": {"payment_id": "$payment"}}}}
JSON
expect duplicate onceward send stripe "$LOGS/event.json" --times 3 --yes
expect '' onceward send stripe "$LOGS/event.json" --times 2 --via jetstream --yes
for _ in $(seq 600); do
  [[ $(get "$SHOP/payments/$payment") == *'"paid"'* && $(onceward events show evt_1) == *jetstream* ]] && break
  sleep 0.1
done
expect '"status":"paid","credited":1200}' get "$SHOP/payments/$payment"

step "A Python API behind the gateway gets the same protection"
expect '201 Created' post "$GATEWAY/charges" order-18 '{"amount":500}'
expect 'Idempotent-Replayed: true' post "$GATEWAY/charges" order-18 '{"amount":500}'

step "It charges and then drops the connection, so the key is held"
expect outcome-unknown post "$GATEWAY/charges" order-19 '{"amount":13}'
expect key-held post "$GATEWAY/charges" order-19 '{"amount":13}'

step "An operator finds the charge, and records the answer"
export ONCEWARD_CONFIG=gateway/onceward.yaml
expect order-19 onceward keys list --state held
expect order-19 onceward keys resolve order-19 --status 201 --body '{"id":2,"amount":13}'
expect 'Idempotent-Replayed: true' post "$GATEWAY/charges" order-19 '{"amount":13}'
expect '[{"id": 1, "amount": 500}, {"id": 2, "amount": 13}]' get "$GATEWAY/charges"

step "Each took effect once"
