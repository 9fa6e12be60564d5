VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo devel)
LDFLAGS := -X objpipe/internal/cli.Version=$(VERSION)

.PHONY: build test lint demo dist

build:
	go build -ldflags '$(LDFLAGS)' -o bin/ ./cmd/...

# Tests run the built tools, whose sources go test's cache does not see.
test:
	go test -count=1 ./...

lint:
	go vet ./...
	golangci-lint run
	git grep -lE '^#!.*\b(ba)?sh\b' | xargs shellcheck -x

demo:
	@scripts/demo

dist:
	scripts/dist
