# Real processes under real faults, on the system's etcd and on etcd 3.7. See docs/faults.md.

.PHONY: etcd-3.7 interop-faults faults

ETCD_3_7 := $(LEASEGATE_TOOLS)/etcd-3.7/etcd
# One at a time: each of these tests is a whole cluster.
FAULT_TESTS := $(CARGO) test --workspace --locked --test faults -- --test-threads 1 --nocapture

etcd-3.7: $(ETCD_3_7)

$(ETCD_3_7): tests/etcd-3.7/go.mod
	@$(NEED) go
	cd tests/etcd-3.7 && CGO_ENABLED=0 go build -o '$@' go.etcd.io/etcd/server/v3
	@touch '$@'

interop: interop-faults

interop-faults: build etcd-3.7
	@$(NEED) etcd
	$(FAULT_TESTS)
	LEASEGATE_TEST_ETCD='$(ETCD_3_7)' LEASEGATE_FAULT_SEED=2 $(FAULT_TESTS) three_sidecars
	LEASEGATE_TEST_ETCD='$(ETCD_3_7)' $(CARGO) test --workspace --locked --test store -- etcd

faults: build ## Run 20 minutes of real faults; LEASEGATE_FAULT_SECONDS and _SEED change the run
	@$(NEED) etcd
	LEASEGATE_FAULT_SECONDS=$${LEASEGATE_FAULT_SECONDS:-1200} \
	  LEASEGATE_FAULT_SEED=$${LEASEGATE_FAULT_SEED:-$$RANDOM} $(FAULT_TESTS) three_sidecars
