# Branches, rollback and pins on the built-in catalog, with real Paimon clients and real object stores.

.PHONY: interop-branches

AZURITE := $(LEASEGATE_TOOLS)/azurite/node_modules/.bin/azurite-blob

$(AZURITE):
	@$(NEED) node
	npm install --prefix '$(LEASEGATE_TOOLS)/azurite' --ignore-scripts --no-audit --no-fund --loglevel=error azurite@3.34.0

interop: interop-branches

interop-branches: build paimon-clients $(AZURITE)
	@$(NEED) etcd seaweedfs
	$(CARGO) test --workspace --locked --test branches
