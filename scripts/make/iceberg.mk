# Real Iceberg clients, Spark and the compatibility kit, through sidecars in front of Iceberg's own REST server.

.PHONY: interop-iceberg iceberg-clients lint-iceberg

ICEBERG := $(LEASEGATE_TOOLS)/iceberg

# Compiling the Java programs also lints them.
iceberg-clients: ## Install Iceberg's REST server and clients, for the tests
	@$(NEED) maven python3
	@scripts/jars iceberg tests/iceberg/pom.xml core,java core,kit spark
	@scripts/venv pyiceberg-0.12.0 tests/iceberg/pyiceberg-0.12.0.txt
	@scripts/venv pyiceberg-0.11.1 tests/iceberg/pyiceberg-0.11.1.txt
	$(JAVAC) -d '$(ICEBERG)/classes' -cp '$(ICEBERG)/java/*' tests/iceberg/*.java

interop: interop-iceberg

interop-iceberg: build iceberg-clients engines
	@$(NEED) etcd
	$(CARGO) test --workspace --locked --test iceberg

lint: lint-iceberg

lint-iceberg: iceberg-clients lint-python
	$(PYTHON_LINT)/mypy --strict --ignore-missing-imports tests/iceberg/writers.py
