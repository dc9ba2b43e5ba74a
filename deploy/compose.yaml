# Three etcd members, two sidecars and Jaeger, to try Leasegate on one machine:
#   docker compose -f deploy/compose.yaml up --build
# There are no credentials, so every port is published on loopback only.
name: leasegate

x-etcd: &etcd
  build:
    context: etcd
  restart: unless-stopped
  environment:
    ETCD_DATA_DIR: /data/etcd
    ETCD_LISTEN_CLIENT_URLS: http://0.0.0.0:2379
    ETCD_LISTEN_PEER_URLS: http://0.0.0.0:2380
    ETCD_INITIAL_CLUSTER: etcd-0=http://etcd-0:2380,etcd-1=http://etcd-1:2380,etcd-2=http://etcd-2:2380
    # A member that comes back must not force an election.
    ETCD_PRE_VOTE: "true"
    # Entries kept in memory. Each is a whole batch, and before version 3.6 the default is 100,000.
    ETCD_SNAPSHOT_COUNT: "10000"
    # Every renewal is a write, and stays in etcd's history until it is compacted.
    ETCD_AUTO_COMPACTION_MODE: periodic
    ETCD_AUTO_COMPACTION_RETENTION: 1m
  healthcheck:
    # Not `endpoint health`: it fails on a full quota, which sidecars must be running to recover from.
    test: [CMD, etcdctl, get, health]
    interval: 2s
    retries: 30

x-sidecar: &sidecar
  build:
    context: ..
    dockerfile: deploy/Dockerfile
  restart: unless-stopped
  command:
    - serve
    - --listen=0.0.0.0:7420
    - --http=0.0.0.0:7421
    - --allow-anonymous
    - --etcd=etcd-0:2379,etcd-1:2379,etcd-2:2379
    - --warehouse=/data/warehouse
    - --otlp=http://jaeger:4317
    - --jaeger-ui=http://127.0.0.1:16686
  volumes:
    - warehouse:/data
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  healthcheck:
    test: [CMD, leasegate, list, healthcheck/]
    interval: 5s
  depends_on:
    etcd-0: {condition: service_healthy}
    etcd-1: {condition: service_healthy}
    etcd-2: {condition: service_healthy}

services:
  etcd-0:
    <<: *etcd
    command:
      - etcd
      - --name=etcd-0
      - --advertise-client-urls=http://etcd-0:2379
      - --initial-advertise-peer-urls=http://etcd-0:2380
    volumes:
      - etcd-0:/data
  etcd-1:
    <<: *etcd
    command:
      - etcd
      - --name=etcd-1
      - --advertise-client-urls=http://etcd-1:2379
      - --initial-advertise-peer-urls=http://etcd-1:2380
    volumes:
      - etcd-1:/data
  etcd-2:
    <<: *etcd
    command:
      - etcd
      - --name=etcd-2
      - --advertise-client-urls=http://etcd-2:2379
      - --initial-advertise-peer-urls=http://etcd-2:2380
    volumes:
      - etcd-2:/data

  sidecar-0:
    <<: *sidecar
    ports:
      - 127.0.0.1:7420:7420
      - 127.0.0.1:7421:7421
  sidecar-1:
    <<: *sidecar
    ports:
      - 127.0.0.1:7430:7420
      - 127.0.0.1:7431:7421

  jaeger:
    image: jaegertracing/all-in-one:1.75.0
    restart: unless-stopped
    environment:
      COLLECTOR_OTLP_GRPC_HOST_PORT: 0.0.0.0:4317
      MEMORY_MAX_TRACES: "100000"
    ports:
      - 127.0.0.1:16686:16686
      - 127.0.0.1:4317:4317

volumes:
  etcd-0:
  etcd-1:
  etcd-2:
  warehouse:
