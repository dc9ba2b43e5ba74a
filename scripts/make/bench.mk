.PHONY: bench lint-curator

LEASEGATE_BENCH_CLASSPATH ?= /usr/share/java/curator-recipes.jar

bench: paimon-clients iceberg-clients sdks ## Measure Leasegate beside its peers; ARGS="--help" lists the workloads
	@$(NEED) cargo cc protoc etcd redis curator
	$(CARGO) build --workspace --locked --release --bins
	$(CARGO) bench --workspace --locked --bench compare -- $(ARGS)

lint: lint-curator

lint-curator: java-sdk
	@$(NEED) curator
	javac -Xlint:all,-path,-classfile -Werror -proc:none -d target/lint-java \
	  -cp '$(LEASEGATE_BENCH_CLASSPATH):$(SDK_JAR)' tests/benches/compare/peers/*.java
