# The release that knows only store format 1, beside today's build. See docs/storage.md.

.PHONY: released interop-released fixtures

released: build
	@CARGO='$(CARGO)' scripts/released
	@CARGO='$(CARGO)' scripts/describe-sdk '$(LEASEGATE_TOOLS)/sdk.json'

interop: interop-released

interop-released: released paimon-clients
	@$(NEED) etcd
	$(CARGO) test --workspace --locked --test released

fixtures: released paimon-clients ## Have the release write tests/fixtures/format-1 again
	@$(NEED) etcd
	PYTHONPATH=tests/paimon/python '$(LEASEGATE_TOOLS)/venvs/pypaimon-2.1.0/bin/python' \
	  tests/fixtures/format-1/make.py '$(LEASEGATE_TOOLS)/released/leasegate'
