# Real Paimon clients against the REST adapter.

.PHONY: interop-paimon paimon-clients paimon-jars lint-python lint-java

PYTHON_LINT := $(LEASEGATE_TOOLS)/venvs/python-lint/bin

paimon-jars:
	@$(NEED) maven
	@scripts/jars paimon-java tests/paimon/java/pom.xml client server

paimon-clients: paimon-jars ## Install pypaimon and Paimon for Java, for the tests
	@$(NEED) python3
	@scripts/venv pypaimon-2.1.0 tests/paimon/python/pypaimon-2.1.0.txt
	@scripts/venv pypaimon-1.4.2 tests/paimon/python/pypaimon-1.4.2.txt

interop: interop-paimon

interop-paimon: build paimon-clients
	@$(NEED) etcd
	$(CARGO) test --workspace --locked --test paimon

lint: lint-python lint-java

lint-python:
	@$(NEED) python3
	@scripts/venv python-lint tests/paimon/python/lint.txt
	$(PYTHON_LINT)/ruff check --quiet
	$(PYTHON_LINT)/ruff format --quiet --force-exclude --diff $$(git ls-files '*.py')
	$(PYTHON_LINT)/mypy --strict --ignore-missing-imports examples/*.py tests/paimon/python/writers.py

lint-java: paimon-jars
	javac -Xlint:all,-path,-classfile -Werror -proc:none -d target/lint-java \
	  -cp '$(LEASEGATE_TOOLS)/paimon-java/client/*:$(LEASEGATE_TOOLS)/paimon-java/server/*' tests/paimon/java/*.java
