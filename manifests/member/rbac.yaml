# The agent's own account. It reads nothing outside its namespace.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: fed-member
  namespace: fed-agent
  labels:
    app.kubernetes.io/name: fed-agent
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: fed-member
  namespace: fed-agent
  labels:
    app.kubernetes.io/name: fed-agent
rules:
  - apiGroups: ['']
    resources: [configmaps]
    resourceNames: [fed-agent]
    verbs: [get]
  - apiGroups: ['']
    resources: [secrets]
    resourceNames: [fed-agent-join, fed-agent-proxy, fed-agent-key]
    verbs: [get]
  # For the agent's key. RBAC cannot limit a create to one name.
  - apiGroups: ['']
    resources: [secrets]
    verbs: [create]
  # For `kubectl fed rotate`, which gives the agent a new key or the hub's new CA.
  - apiGroups: ['']
    resources: [secrets]
    resourceNames: [fed-agent-key]
    verbs: [update]
  - apiGroups: ['']
    resources: [serviceaccounts/token]
    resourceNames: [fed-access]
    verbs: [create]
  # For choosing the two active pods.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [list, watch, create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [fed-agent-1, fed-agent-2]
    verbs: [update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: fed-member
  namespace: fed-agent
  labels:
    app.kubernetes.io/name: fed-agent
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: fed-member }
subjects:
  - { kind: ServiceAccount, name: fed-member, namespace: fed-agent }
