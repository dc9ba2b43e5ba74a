# An etcd for Leasegate alone. Never use the one that Kubernetes itself runs on.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: etcd
spec:
  serviceName: etcd
  replicas: 3
  # No member is ready until it has a quorum.
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app.kubernetes.io/name: etcd}
  template:
    metadata:
      labels: {app.kubernetes.io/name: etcd}
    spec:
      automountServiceAccountToken: false
      # etcd takes every variable that starts with ETCD_ for a setting.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: DoNotSchedule
          labelSelector:
            matchLabels: {app.kubernetes.io/name: etcd}
      containers:
        - name: etcd
          image: etcd
          command:
            - etcd
            - --name=$(POD)
            - --data-dir=/data/etcd
            - --listen-client-urls=http://0.0.0.0:2379
            - --listen-peer-urls=http://0.0.0.0:2380
            - --advertise-client-urls=http://$(POD).etcd:2379
            - --initial-advertise-peer-urls=http://$(POD).etcd:2380
            - --initial-cluster=etcd-0=http://etcd-0.etcd:2380,etcd-1=http://etcd-1.etcd:2380,etcd-2=http://etcd-2.etcd:2380
            # A member that comes back must not force an election.
            - --pre-vote=true
            # Entries kept in memory. Each is a whole batch, and before version 3.6 the default is 100,000.
            - --snapshot-count=10000
            # Every renewal is a write, and stays in etcd's history until it is compacted.
            - --auto-compaction-mode=periodic
            - --auto-compaction-retention=1m
          env:
            - name: POD
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
            # `existing` lets a member that has lost its volume join again: see "A lost etcd member"
            # in docs/runbooks.md.
            - name: ETCD_INITIAL_CLUSTER_STATE
              valueFrom:
                configMapKeyRef: {name: etcd-cluster, key: state, optional: true}
          ports:
            - {name: client, containerPort: 2379}
            - {name: peer, containerPort: 2380}
          # Not /health: it fails on a full quota, which no restart mends.
          livenessProbe:
            tcpSocket: {port: client}
            initialDelaySeconds: 30
          # A full member counts as ready, or the rollout of a larger quota would stall.
          readinessProbe:
            httpGet: {path: "/health?exclude=NOSPACE", port: client}
            periodSeconds: 5
          resources:
            requests: {cpu: 500m, memory: 1Gi}
            limits: {memory: 4Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /data}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          # The quota of 2 GiB, a second copy while it is defragmented, and the log.
          requests: {storage: 10Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: etcd
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: etcd}
  ports:
    - {name: client, port: 2379}
    - {name: peer, port: 2380}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: etcd
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: etcd}
---
# This etcd has no credentials of its own, and whoever reaches it can rewrite any lease.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: etcd
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: etcd}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {app.kubernetes.io/name: etcd}
    - from:
        - podSelector:
            matchLabels: {leasegate/etcd-client: "true"}
      ports:
        - port: client
