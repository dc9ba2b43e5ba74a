# Paimon's own suite for REST catalogs, and its client's partition listings, against the built-in catalog.

.PHONY: interop-rest-catalog

interop: interop-rest-catalog

interop-rest-catalog: build paimon-clients
	$(CARGO) test --workspace --locked --test rest_catalog
