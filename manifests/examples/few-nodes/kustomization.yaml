# The agent on labelled nodes only. Three give two active pods and a standby:
#   kubectl label node A B C kubectl-fed.dev/agent=true
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../member
images:
  - { name: kubectl-fed, newName: registry.example.com/kubectl-fed, newTag: 0.1.0 }
patches:
  - patch: |
      apiVersion: apps/v1
      kind: DaemonSet
      metadata: { name: fed-agent, namespace: fed-agent }
      spec:
        template:
          spec:
            nodeSelector: { kubectl-fed.dev/agent: 'true' }
  # Copy this data from what `kubectl fed join NAME --dry-run` prints.
  - patch: |
      apiVersion: v1
      kind: ConfigMap
      metadata: { name: fed-agent, namespace: fed-agent }
      data:
        name: eu-1
        hubUrl: https://hub.example.com
        ca.crt: the hub's CA, in PEM
