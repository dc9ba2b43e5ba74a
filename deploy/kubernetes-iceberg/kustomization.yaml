# kubectl apply -k deploy/kubernetes-iceberg
# The pods of ../kubernetes, with an Iceberg REST catalog in place of the Paimon one. Set the other
# images there first. Clients use the uri http://catalog.leasegate:7421/iceberg.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../kubernetes
patches:
  - target: {kind: Deployment, name: catalog}
    patch: |-
      - op: test
        path: /spec/template/spec/initContainers/0/args/5
        value: --upstream=http://127.0.0.1:8080
      - op: replace
        path: /spec/template/spec/initContainers/0/args/5
        value: --iceberg-upstream=http://127.0.0.1:8181
      # Your Iceberg REST catalog, listening on 127.0.0.1:8181. Its pods must share one database.
      - op: replace
        path: /spec/template/spec/containers/0/image
        value: registry.example.com/iceberg-catalog:1
