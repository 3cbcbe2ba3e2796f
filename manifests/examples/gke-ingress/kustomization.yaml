# The hub behind GKE's Ingress, which ends TLS. Join members with --hub-ca, the CA of the Ingress's certificate.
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
  - patch: |
      apiVersion: v1
      kind: Service
      metadata:
        name: fed-hub-agents
        namespace: fed-system
        annotations:
          cloud.google.com/app-protocols: '{"https": "HTTPS"}'
          cloud.google.com/backend-config: '{"default": "fed-hub-agents"}'
          cloud.google.com/neg: '{"ingress": true}'
