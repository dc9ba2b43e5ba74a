# The files in deploy/, and the runbooks.

.PHONY: interop-deploy runbook-tools

test: runbook-tools

runbook-tools:
	@$(NEED) curl

interop: interop-deploy

interop-deploy: build shipped-etcd ## Check deploy/ with Compose, kustomize and a Kubernetes API server
	@$(NEED) docker-compose kustomize kubectl kube-apiserver
	PATH='$(SHIPPED_ETCD)':"$$PATH" $(CARGO) test --workspace --locked --test deploy
