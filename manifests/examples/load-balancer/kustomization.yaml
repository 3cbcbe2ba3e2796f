# The hub behind a TCP load balancer. Point hub.example.com at its address. TLS ends at the hub.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../hub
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
  - patch: |
      apiVersion: v1
      kind: Service
      metadata: { name: fed-hub-agents, namespace: fed-system }
      spec: { type: LoadBalancer }
