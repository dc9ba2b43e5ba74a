# Real Spark and Flink against the built-in catalog, beside Paimon's filesystem catalog.

.PHONY: interop-engines engines engine-jars lint-engines

engine-jars:
	@$(NEED) maven
	@scripts/jars engines tests/engines/pom.xml spark s3 flink,flink-2.2 flink,flink-1.20

engines: engine-jars paimon-jars ## Install Spark and Flink, for the tests
	@$(NEED) python3
	@scripts/venv pyspark tests/engines/pyspark.txt

interop: interop-engines

# An engine runs one statement at a time, so there is a thread for each of the three.
interop-engines: build engines java-sdk
	@$(NEED) etcd seaweedfs haproxy
	$(CARGO) test --workspace --locked --test engines -- --test-threads 3

lint: lint-engines

lint-engines: engine-jars lint-python
	$(PYTHON_LINT)/mypy --strict --ignore-missing-imports tests/engines/spark.py
	javac -Xlint:all,-path,-classfile -Werror -proc:none -d target/lint-java \
	  -cp '$(LEASEGATE_TOOLS)/engines/flink-2.2/*' tests/engines/Flink.java
