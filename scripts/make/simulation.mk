# The long run of the simulation, and the deliberate bugs. See docs/simulation.md.

.PHONY: soak mutants lint-mutants

soak: ## Run 10,000 simulation seeds; LEASEGATE_SEEDS=FIRST..END picks others
	@$(NEED) cargo cc protoc
	LEASEGATE_SEEDS=$${LEASEGATE_SEEDS:-0..10000} \
	  $(CARGO) test --workspace --locked --test simulation -- --nocapture no_seed

mutants: ## Put deliberate bugs into a scratch copy, and show that each is caught
	@$(NEED) cargo cc protoc
	scripts/mutants

lint: lint-mutants

lint-mutants:
	scripts/mutants --check
