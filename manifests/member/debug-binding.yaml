# `join` makes one in each of --debug-namespaces, and none by default.
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: fed-access-debug
  namespace: example
  labels:
    app.kubernetes.io/name: fed-agent
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: fed-access-debug }
subjects:
  - { kind: ServiceAccount, name: fed-access, namespace: fed-agent }
