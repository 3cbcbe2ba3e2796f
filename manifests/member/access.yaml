# Tunnelled requests run as this account, so its rights are all that the fleet can do here.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: fed-access
  namespace: fed-agent
  labels:
    app.kubernetes.io/name: fed-agent
automountServiceAccountToken: false
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: fed-access-view
  labels:
    app.kubernetes.io/name: fed-agent
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: view }
subjects:
  - { kind: ServiceAccount, name: fed-access, namespace: fed-agent }
---
# What view lacks. `join --read-groups` adds a rule.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: fed-access
  labels:
    app.kubernetes.io/name: fed-agent
rules:
  - apiGroups: ['']
    resources: [nodes, persistentvolumes]
    verbs: [get, list, watch]
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses]
    verbs: [get, list, watch]
  # k9s reads events in this group, and view has the same objects only in the core group.
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [get, list, watch]
  # For `top`. metrics-server adds this to view, but other providers of the API may not.
  - apiGroups: [metrics.k8s.io]
    resources: [pods, nodes]
    verbs: [get, list, watch]
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [get, list, watch]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, list, watch]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [roles, rolebindings, clusterroles, clusterrolebindings]
    verbs: [get, list, watch]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    verbs: [get, list, watch]
  - apiGroups: [apiregistration.k8s.io]
    resources: [apiservices]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: fed-access
  labels:
    app.kubernetes.io/name: fed-agent
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: fed-access }
subjects:
  - { kind: ServiceAccount, name: fed-access, namespace: fed-agent }
---
# It is bound only in --debug-namespaces.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: fed-access-debug
  labels:
    app.kubernetes.io/name: fed-agent
rules:
  # A WebSocket begins with a GET, and SPDY with a POST.
  - apiGroups: ['']
    resources: [pods/exec, pods/attach, pods/portforward]
    verbs: [get, create]
  - apiGroups: ['']
    resources: [pods/ephemeralcontainers]
    verbs: [patch]
