# The rules for options and columns, beside Paimon's own catalog.

.PHONY: interop-differential lint-differential

interop: interop-differential

# It makes thousands of small tables and tests no crash, so they go in memory if that has room.
IN_MEMORY = $$(df -Pk /dev/shm 2>/dev/null | awk 'NR == 2 && $$4 > 4000000 { print "TMPDIR=/dev/shm" }')

interop-differential: build paimon-jars
	@$(NEED) etcd
	env $(IN_MEMORY) $(CARGO) test --workspace --locked --test differential -- --nocapture

lint: lint-differential

lint-differential: paimon-jars
	javac -Xlint:all,-path,-classfile -Werror -proc:none -d target/lint-differential \
	  -cp '$(LEASEGATE_TOOLS)/paimon-java/client/*' tests/paimon/differential/*.java
