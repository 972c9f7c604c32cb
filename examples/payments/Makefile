BIN := $(abspath ../../bin)

.PHONY: run shell build

## run: start everything on throwaway servers, play tour.sh, and stop
run: build
	PATH="$(BIN):$$PATH" "$(BIN)/stack" ./servers.sh ./tour.sh

## shell: start the same, and open a shell in which to try your own requests
shell: build
	PATH="$(BIN):$$PATH" "$(BIN)/stack" ./servers.sh "$${SHELL:-sh}"

build:
	go build -o "$(BIN)/" . ./stack ../../cmd/onceward
