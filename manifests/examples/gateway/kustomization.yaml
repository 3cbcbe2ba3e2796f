# The hub behind a Gateway that passes TLS through. Point hub.example.com at the Gateway's address.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../hub
  - gateway.yaml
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
