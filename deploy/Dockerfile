# From the repository's root: docker build -f deploy/Dockerfile -t leasegate .

FROM rust:1.95-bookworm AS build
RUN apt-get update \
 && apt-get install -y --no-install-recommends protobuf-compiler libprotobuf-dev \
 && rm -rf /var/lib/apt/lists/*
WORKDIR /src
COPY Cargo.toml Cargo.lock README.md ./
COPY proto proto
COPY client client
COPY server server
COPY tests tests
RUN cargo build --release --locked --package leasegate && mkdir /data

FROM debian:bookworm-slim
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/ca-certificates.crt
COPY --from=build /src/target/release/leasegate /usr/local/bin/leasegate
COPY --from=build --chown=65532:65532 /data /data
USER 65532:65532
WORKDIR /data
# On these addresses it starts only with credentials, or with --allow-anonymous.
ENV LEASEGATE_LISTEN=0.0.0.0:7420 LEASEGATE_HTTP=0.0.0.0:7421
EXPOSE 7420 7421
ENTRYPOINT ["/usr/local/bin/leasegate"]
CMD ["serve"]
