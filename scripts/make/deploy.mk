# The files in deploy/, and the runbooks.

.PHONY: interop-deploy runbook-tools

test: runbook-tools

runbook-tools:
	@$(NEED) curl

interop: interop-deploy

interop-deploy: build ## Check deploy/ with Compose, kustomize and a Kubernetes API server
	@$(NEED) etcd docker-compose kustomize kubectl kube-apiserver
	$(CARGO) test --workspace --locked --test deploy
