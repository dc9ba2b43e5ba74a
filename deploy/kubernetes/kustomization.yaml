# kubectl apply -k deploy/kubernetes
# First set the images below, and create the Secret `leasegate-tokens`: see docs/deployment.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: leasegate
resources:
  - namespace.yaml
  - etcd.yaml
  - catalog.yaml
images:
  # Built from deploy/Dockerfile.
  - name: leasegate
    newName: registry.example.com/leasegate
    newTag: 0.1.0
  # Built from deploy/etcd, or your own etcd of a version that docs/deployment.md calls safe.
  - name: etcd
    newName: registry.example.com/leasegate-etcd
    newTag: "3.7"
  # Your Paimon REST catalog, listening on 127.0.0.1:8080.
  - name: catalog
    newName: registry.example.com/paimon-catalog
    newTag: "1"
