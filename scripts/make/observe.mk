# Traces, metrics and the status page, against Jaeger, Prometheus and Chromium. See docs/observability.md.

.PHONY: demo jaeger interop-observe lint-page

PAGE_TOOLS := tests/page/node_modules/.package-lock.json

$(PAGE_TOOLS): tests/page/package-lock.json
	@$(NEED) node
	cd tests/page && npm ci --ignore-scripts --no-audit --no-fund --no-update-notifier

jaeger:
	@scripts/jaeger build

demo: build jaeger ## Watch writers contend, on the status page and in Jaeger
	@scripts/jaeger-ui || echo "demo: Jaeger will have no pages; a trace is at /api/traces/ID"
	@scripts/demo

interop: interop-observe

interop-observe: build jaeger sdks $(PAGE_TOOLS)
	@$(NEED) etcd prometheus chromium
	promtool check rules --lint-fatal deploy/alerts.yml
	promtool test rules deploy/alerts.test.yml
	$(CARGO) test --workspace --locked --test observe_interop
	node --test tests/page/page.test.js

lint: lint-page

lint-page: $(PAGE_TOOLS)
	tests/page/node_modules/.bin/tsc --project tests/page
	tests/page/node_modules/.bin/oxlint --deny-warnings --deny suspicious server/src/ui tests/page/*.js
