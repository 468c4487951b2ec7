# `make help` lists the targets. Whatever they install goes under .tools/.

VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo dev)
FUZZTIME ?= 10s

# Go programs, pinned here so that they stay out of go.mod.
pin.buf                := github.com/bufbuild/buf/cmd/buf@v1.75.0
pin.golangci-lint      := github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.15.0
pin.govulncheck        := golang.org/x/vuln/cmd/govulncheck@v1.11.0
pin.grpcurl            := github.com/fullstorydev/grpcurl/cmd/grpcurl@v1.9.4
pin.protoc-gen-go      := google.golang.org/protobuf/cmd/protoc-gen-go@v1.36.12
pin.protoc-gen-go-grpc := google.golang.org/grpc/cmd/protoc-gen-go-grpc@v1.6.2

BIN := .tools/bin
MODULES := . e2e
# Each suite is a folder of e2e/, and `make e2e-NAME` runs it alone.
SUITES :=

export PATH := $(CURDIR)/$(BIN):$(PATH)
export TOOLPOOL_BIN ?= $(CURDIR)/bin/toolpool

.PHONY: help build run test fuzz generate lint lint-go lint-proto vuln e2e $(SUITES:%=e2e-%) always

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / { printf "%-14s %s\n", $$1, $$2 }' Makefile

build: ## Build bin/toolpool
	go build -ldflags "-X main.version=$(VERSION)" -o bin/ ./cmd/toolpool

run: build ## Serve the demo
	bin/toolpool serve --demo

test: ## Run the tests that need only Go
	go test -race ./...

fuzz: ## Run each fuzz target for FUZZTIME
	@grep -rE '^func Fuzz' --include='*_test.go' --exclude-dir=.tools --exclude-dir=e2e . | \
	sed -E 's|/[^/]*:func (Fuzz[A-Za-z0-9_]*).*| \1|' | while read -r package target; do \
		echo "$$package $$target"; \
		go test -run '^$$' -fuzz "^$$target\$$" -fuzztime $(FUZZTIME) $$package || exit; \
	done

generate: $(BIN)/buf $(BIN)/protoc-gen-go $(BIN)/protoc-gen-go-grpc ## Format proto/ and rebuild gen/
	$(BIN)/buf format --write
	$(BIN)/buf generate

lint: lint-proto lint-go ## Lint the Go code and the protos, and check that gen/ is current

lint-go: $(BIN)/golangci-lint
	for module in $(MODULES); do (cd $$module && golangci-lint run ./...) || exit; done
	for os in linux darwin windows; do for module in $(MODULES); do GOOS=$$os go vet -C $$module ./... || exit; done; done

lint-proto: $(BIN)/buf $(BIN)/protoc-gen-go $(BIN)/protoc-gen-go-grpc
	$(BIN)/buf lint
	$(BIN)/buf format --diff --exit-code
	$(BIN)/buf generate --output .tools/generated
	@diff -r gen .tools/generated/gen || { echo "gen/ is out of date: run make generate" >&2; exit 1; }

vuln: $(BIN)/govulncheck ## Look for known vulnerabilities (needs the network)
	$(BIN)/govulncheck ./...

e2e: $(SUITES:%=e2e-%) ## Test the binary with programs that we did not write

$(SUITES:%=e2e-%): e2e-%: build
	go test -C e2e -count=1 ./$*/...

# Installs a pinned Go program, unless that very pin is what is there.
$(BIN)/%: always
	@[ -x $@ ] && [ "$$(cat $@.pin 2>/dev/null)" = $(pin.$*) ] || { \
		echo "go install $(pin.$*)"; \
		GOBIN="$(CURDIR)/$(BIN)" go install $(pin.$*) && echo $(pin.$*) >$@.pin; }
