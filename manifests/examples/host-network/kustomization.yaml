# What `init --host-network` installs, for an API server that cannot reach the pods' network. It needs two nodes.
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
        hostNetwork: 'true'
  - patch: |
      apiVersion: v1
      kind: Namespace
      metadata:
        name: fed-system
        labels: { pod-security.kubernetes.io/enforce: privileged }
  - target: { kind: Deployment, name: fed-hub }
    patch: |
      - { op: add, path: /spec/template/spec/hostNetwork, value: true }
      - { op: add, path: /spec/template/spec/dnsPolicy, value: ClusterFirstWithHostNet }
      - { op: replace, path: /spec/strategy/rollingUpdate, value: { maxSurge: 0, maxUnavailable: 1 } }
      # The kubelet holds 10250.
      - { op: replace, path: /spec/template/spec/containers/0/args/1, value: '--api-listen=[$(POD_IPS)]:8445' }
      - { op: replace, path: /spec/template/spec/containers/0/ports/0/containerPort, value: 8445 }
