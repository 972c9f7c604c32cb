#!/usr/bin/env bash
# Runs a command while the shop, the Python API and its gateway are up.
set -euo pipefail

LOGS=$(mktemp -d)
export LOGS
trap 'kill $(jobs -p) 2>/dev/null; wait; rm -rf "$LOGS"' EXIT

# start NAME URL COMMAND... starts a server, and waits until the URL answers.
start() {
  "${@:3}" >"$LOGS/$1.log" 2>&1 &
  for _ in $(seq 600); do
    curl -sf --noproxy '*' -o /dev/null "$2" && return
    kill -0 $! 2>/dev/null || break
    sleep 0.1
  done
  echo "$1 did not start:" >&2
  cat "$LOGS/$1.log" >&2
  exit 1
}

start shop "$SHOP/readyz" payments
start api "$API/charges" python3 gateway/api.py
start gateway "$GATEWAY/readyz" onceward serve --config gateway/onceward.yaml
echo "SHOP=$SHOP GATEWAY=$GATEWAY API=$API LOGS=$LOGS"
"$@"
