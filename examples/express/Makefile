BIN := $(abspath ../../bin)

.PHONY: run

## run: start everything on a throwaway Postgres, play the incidents, and stop
run: node_modules
	go build -o "$(BIN)/" ../payments/stack ../../cmd/onceward
	PATH="$(BIN):$$PATH" "$(BIN)/stack" node incidents.js

node_modules: package-lock.json
	npm ci --ignore-scripts
	touch $@
