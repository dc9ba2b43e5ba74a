# Real processes under real faults, on the etcd that deploy/ ships and on the system's. See docs/faults.md.

.PHONY: shipped-etcd interop-faults faults

SHIPPED_ETCD := $(LEASEGATE_TOOLS)/shipped-etcd
# Runs tests on that etcd, with its authentication on and the user of docs/security.md.
AS_SHIPPED := PATH='$(SHIPPED_ETCD)':"$$PATH" LEASEGATE_TEST_ETCD_AUTH=1
# One at a time: each of these tests is a whole cluster.
FAULT_TESTS := $(CARGO) test --workspace --locked --test faults -- --test-threads 1 --nocapture

shipped-etcd: $(SHIPPED_ETCD)/etcd

$(SHIPPED_ETCD)/etcd: deploy/etcd/go.mod
	@$(NEED) go
	deploy/etcd/build '$(SHIPPED_ETCD)'
	@touch '$@'

interop: interop-faults

interop-faults: build shipped-etcd iceberg-clients runbook-tools
	@$(NEED) etcd
	$(AS_SHIPPED) $(FAULT_TESTS)
	LEASEGATE_FAULT_SEED=2 $(FAULT_TESTS) three_sidecars
	$(AS_SHIPPED) $(CARGO) test --workspace --locked --test runbooks -- --test-threads 3
	PATH='$(SHIPPED_ETCD)':"$$PATH" $(CARGO) test --workspace --locked --test store -- etcd

faults: build shipped-etcd iceberg-clients ## Run 20 minutes of real faults; LEASEGATE_FAULT_SECONDS and _SEED change the run
	$(AS_SHIPPED) LEASEGATE_FAULT_SECONDS=$${LEASEGATE_FAULT_SECONDS:-1200} \
	  LEASEGATE_FAULT_SEED=$${LEASEGATE_FAULT_SEED:-$$RANDOM} $(FAULT_TESTS) three_sidecars
