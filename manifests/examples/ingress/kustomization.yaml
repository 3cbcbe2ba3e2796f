# The hub behind an ingress that ends TLS. Join members with --hub-ca, the CA of the ingress's certificate.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../hub
  - ingress.yaml
images:
  - { name: kubectl-fed, newName: registry.example.com/kubectl-fed, newTag: 0.1.0 }
patches:
  - patch: |
      apiVersion: v1
      kind: ConfigMap
      metadata: { name: fed-hub, namespace: fed-system }
      data:
        hubUrl: https://hub.example.com
        image: registry.example.com/kubectl-fed:0.1.0
