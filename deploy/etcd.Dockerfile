# Debian's etcd, which is the one that Leasegate is tested against. Any etcd from 3.4 on will do.
# From the repository's root: docker build -t leasegate-etcd - < deploy/etcd.Dockerfile

FROM debian:bookworm-slim
RUN apt-get update \
 && apt-get install -y --no-install-recommends etcd-server etcd-client \
 && rm -rf /var/lib/apt/lists/* \
 && install -d -o 65532 -g 65532 /data
USER 65532:65532
CMD ["etcd"]
