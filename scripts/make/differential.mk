# The rules for options and columns, beside Paimon's own catalog.

.PHONY: interop-differential lint-differential

interop: interop-differential

interop-differential: build paimon-jars
	@$(NEED) etcd
	$(CARGO) test --workspace --locked --test differential -- --nocapture

lint: lint-differential

lint-differential: paimon-jars
	javac -Xlint:all,-path,-classfile -Werror -proc:none -d target/lint-differential \
	  -cp '$(LEASEGATE_TOOLS)/paimon-java/client/*' tests/paimon/differential/*.java
