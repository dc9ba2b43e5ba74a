# The etcd that Leasegate's runbooks and fault suite are run against, from the sources that go.mod pins.
# From the repository's root: docker build -t leasegate-etcd deploy/etcd

FROM golang:1.26-bookworm AS build
WORKDIR /src
COPY go.mod go.sum build ./
RUN ./build /out && mkdir /data

FROM debian:bookworm-slim
COPY --from=build /out/ /usr/local/bin/
COPY --from=build --chown=65532:65532 /data /data
USER 65532:65532
CMD ["etcd"]
