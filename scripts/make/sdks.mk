# The SDKs for Python and Java, and the suite that all three SDKs pass. See sdks/conformance/README.md.

.PHONY: sdks java-sdk sdk-tools python-protos interop-sdks lint-sdks format-sdks

SDK_JARS := $(LEASEGATE_TOOLS)/sdk-jars
SDK_PYTHON := $(LEASEGATE_TOOLS)/venvs/sdk/bin/python
SDK_JAR := sdks/java/target/leasegate-client-0.1.0.jar
JAVA_DRIVER := sdks/java/target/driver/Driver.class
MAVEN := mvn --batch-mode --quiet --file sdks/java/pom.xml -Dstrict
JAVAC := javac -Xlint:all,-path,-classfile -Werror -proc:none
FORMAT_JAVA := java -XX:TieredStopAtLevel=1 -jar '$(SDK_JARS)'/format/google-java-format-*.jar
SDK_JAVA_FILES = $$(git ls-files -co --exclude-standard 'sdks/*.java' 'tests/sdks/*.java' 'tests/iceberg/*.java')

sdk-tools:
	@$(NEED) python3 maven
	@scripts/venv sdk tests/sdks/python.txt
	@scripts/jars sdk-jars tests/sdks/pom.xml hudi tracing format

# It runs the jar's own tests too. Without `clean`, the jar would be shaded a second time.
$(SDK_JAR): sdks/java/pom.xml $(wildcard proto/leasegate/v1/*.proto) $(shell find sdks/java/src -type f)
	@$(NEED) maven
	$(MAVEN) clean package

$(JAVA_DRIVER): $(SDK_JAR) sdks/conformance/drivers/Driver.java
	$(JAVAC) --release 11 -d $(@D) -cp $^

java-sdk: $(SDK_JAR) ## Build the Java SDK's jar, in sdks/java/target

sdks: sdk-tools $(JAVA_DRIVER)

python-protos: ## Generate the Python SDK's messages again
	@$(NEED) protoc
	protoc -I proto --python_out=sdks/python/src --pyi_out=sdks/python/src proto/leasegate/v1/*.proto

interop: interop-sdks

# Most of a scenario's time is spent waiting for a TTL.
interop-sdks: build sdks paimon-clients engines
	@$(NEED) etcd seaweedfs openssl
	$(CARGO) test --workspace --locked --test conformance -- --test-threads 6
	$(CARGO) test --workspace --locked --test sdks

lint: lint-sdks

lint-sdks: sdks lint-python paimon-jars
	$(PYTHON_LINT)/mypy --config-file sdks/python/pyproject.toml --python-executable '$(SDK_PYTHON)' \
	  sdks/python/src sdks/conformance/drivers/driver.py tests/sdks/*.py tests/benches/compare/peers/*.py
	$(FORMAT_JAVA) --dry-run --set-exit-if-changed $(SDK_JAVA_FILES)
	$(MAVEN) javadoc:javadoc
	$(JAVAC) -d target/lint-java tests/sdks/*.java \
	  -cp '$(SDK_JAR):$(SDK_JARS)/hudi/*:$(SDK_JARS)/tracing/*:$(LEASEGATE_TOOLS)/paimon-java/client/*'

format-sdks: sdk-tools ## Format the Java SDK and its tests
	$(FORMAT_JAVA) --replace $(SDK_JAVA_FILES)
