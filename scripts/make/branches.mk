# Branches, rollback and pins on the built-in catalog, with real Paimon clients and a real S3 server.

.PHONY: interop-branches

interop: interop-branches

interop-branches: build paimon-clients
	@$(NEED) etcd seaweedfs
	$(CARGO) test --workspace --locked --test branches
