# `make help` lists the targets. Each one gets the programs that it needs: see scripts/need.

SHELL := bash
CARGO ?= cargo
NEED := scripts/need

# Where programs go that the system's package manager lacks.
export LEASEGATE_TOOLS ?= $(CURDIR)/.tools
export PATH := $(LEASEGATE_TOOLS)/bin:$(PATH)

# Package managers take one caller at a time, and cargo already uses every core.
.NOTPARALLEL:
.PHONY: help run build test interop downloads go-programs lint lint-rust lint-proto lint-shell

help: ## List the targets
	@sed -n 's/^\([a-z-]*\):.*## /\1|/p' $(MAKEFILE_LIST) | awk -F'|' '{ printf "  make %-12s %s\n", $$1, $$2 }'

run: ## Start a sidecar on the embedded store; ARGS="..." adds flags
	@$(NEED) cargo cc protoc
	$(CARGO) run --locked --bin leasegate -- serve $(ARGS)

# The tests start the `leasegate` binary, which `cargo test` alone does not promise to build.
build: ## Build target/debug/leasegate
	@$(NEED) cargo cc protoc
	$(CARGO) build --workspace --locked

test: build ## Run the tests that need only etcd
	@$(NEED) etcd script
	$(CARGO) test --workspace --locked

interop: ## Run the tests against other projects' programs

# What `lint` and `interop` would get as they go. .ci/run gets it early, beside other work.
downloads: paimon-clients iceberg-clients engines sdk-tools
	@$(NEED) buf shellcheck curator go seaweedfs haproxy grpcurl prometheus chromium node openssl
	@$(NEED) docker-compose kustomize kubectl kube-apiserver

go-programs: shipped-etcd jaeger

lint: lint-rust lint-proto lint-shell ## Check formatting and run the linters

# --all-targets leaves out the test programs marked `test = false`.
lint-rust:
	@$(NEED) cargo cc protoc
	$(CARGO) fmt --all --check
	$(CARGO) clippy --workspace --locked --all-targets -- -D warnings
	$(if $(wildcard tests/tests/*),$(CARGO) clippy --workspace --locked --test '*' -- -D warnings)

lint-proto:
	@$(NEED) buf
	buf lint
	! grep -L '^option java_package = "leasegate.v1";' proto/leasegate/v1/*.proto | grep .
	buf breaking --against "$$(git rev-parse --git-common-dir)#format=git,ref=$$(cat scripts/release-commit)"

lint-shell:
	@$(NEED) shellcheck
	git grep -lIzE --untracked '^#!.*[/ ](ba)?sh$$' -- ':!*.md' ':!*.rs' | xargs -0 shellcheck

# Each area adds its own targets there, and makes them prerequisites of `interop` or `lint`.
include $(wildcard scripts/make/*.mk)
