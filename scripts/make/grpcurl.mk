.PHONY: interop-grpcurl

interop: interop-grpcurl

interop-grpcurl: build
	@$(NEED) grpcurl
	$(CARGO) test --workspace --locked --test grpcurl
