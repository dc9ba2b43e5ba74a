# A Paimon REST catalog with Leasegate as a native sidecar. Clients reach the catalog only through it.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: catalog
spec:
  replicas: 2
  strategy:
    # A holder always has another sidecar to renew through.
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {app.kubernetes.io/name: catalog}
  template:
    metadata:
      labels:
        app.kubernetes.io/name: catalog
        leasegate/etcd-client: "true"
    spec:
      automountServiceAccountToken: false
      # A Service named leasegate would set variables that start with LEASEGATE_.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 45
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: catalog}
      initContainers:
        - name: leasegate
          image: leasegate
          # This makes it a native sidecar: it starts before the catalog, and stops after it.
          restartPolicy: Always
          args:
            - serve
            - --listen=0.0.0.0:7420
            - --http=0.0.0.0:7421
            - --auth-file=/etc/leasegate/tokens
            - --etcd=etcd-0.etcd:2379,etcd-1.etcd:2379,etcd-2.etcd:2379
            - --upstream=http://127.0.0.1:8080
            - --log-format=json
          ports:
            - {name: grpc, containerPort: 7420}
            - {name: http, containerPort: 7421}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 1
            failureThreshold: 60
          # /healthz ignores an outage of etcd: restarting a sidecar does not mend it.
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          # Not /readyz: this probe decides for the whole pod, and the catalog's reads and most of its
          # writes go on without etcd.
          readinessProbe:
            httpGet: {path: /servingz, port: http}
            periodSeconds: 3
            failureThreshold: 3
          # No CPU limit: a throttled sidecar answers renewals late.
          resources:
            requests: {cpu: 250m, memory: 128Mi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            # The whole directory: a file mounted by subPath is never updated.
            - {name: tokens, mountPath: /etc/leasegate, readOnly: true}
      containers:
        - name: catalog
          image: catalog
          lifecycle:
            # It must still answer what the sidecar takes while the pod leaves the Service.
            preStop:
              sleep: {seconds: 10}
          # Add a readiness probe that runs inside the container: the kubelet cannot reach loopback.
          resources:
            requests: {cpu: 500m, memory: 1Gi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
      volumes:
        - name: tokens
          secret: {secretName: leasegate-tokens, defaultMode: 0440}
---
apiVersion: v1
kind: Service
metadata:
  name: catalog
spec:
  selector: {app.kubernetes.io/name: catalog}
  ports:
    - {name: grpc, port: 7420, appProtocol: kubernetes.io/h2c}
    - {name: http, port: 7421}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: catalog
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: catalog}
---
# A commit that went straight to the catalog would not wait for its turn.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: catalog
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: catalog}
  policyTypes: [Ingress]
  ingress:
    - ports:
        - port: 7420
        - port: 7421
