apiVersion: v1
kind: ServiceAccount
metadata:
  name: fed-hub
  namespace: fed-system
  labels:
    app.kubernetes.io/name: fed-hub
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: fed-hub
  labels:
    app.kubernetes.io/name: fed-hub
rules:
  # The patch is for the hub's finalizer. A reusable token has the hub create the clusters that it enrols.
  - apiGroups: [kubectl-fed.dev]
    resources: [memberclusters]
    verbs: [get, list, watch, create, patch]
  - apiGroups: [kubectl-fed.dev]
    resources: [memberclusters/status]
    verbs: [patch]
  - apiGroups: [kubectl-fed.dev]
    resources: [placements]
    verbs: [list, watch, patch]
  - apiGroups: [kubectl-fed.dev]
    resources: [placements/status]
    verbs: [patch]
  # A repair of drift is an Event in its Placement's namespace.
  - apiGroups: ['']
    resources: [events]
    verbs: [create]
  # Nothing is placed without the policy.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingadmissionpolicies, validatingadmissionpolicybindings]
    resourceNames: [fed-placement-rights]
    verbs: [get]
  # Removing a CRD deletes its objects, and must not remove workloads.
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames: [placements.kubectl-fed.dev, memberclusters.kubectl-fed.dev]
    verbs: [get]
  # ClusterProfiles are published whenever their CRD is there.
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames: [clusterprofiles.multicluster.x-k8s.io]
    verbs: [list, watch]
  - apiGroups: [authorization.k8s.io]
    resources: [subjectaccessreviews]
    verbs: [create]
  # The hub writes the caBundle.
  - apiGroups: [apiregistration.k8s.io]
    resources: [apiservices]
    resourceNames: [v1alpha1.query.kubectl-fed.dev]
    verbs: [get, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: fed-hub
  labels:
    app.kubernetes.io/name: fed-hub
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: fed-hub }
subjects:
  - { kind: ServiceAccount, name: fed-hub, namespace: fed-system }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: fed-hub
  namespace: fed-system
  labels:
    app.kubernetes.io/name: fed-hub
rules:
  # The hub's CA, the reusable tokens' records, and each member's token hash and public key.
  - apiGroups: ['']
    resources: [secrets]
    verbs: [get, list, watch, create, update, delete]
  - apiGroups: ['']
    resources: [configmaps]
    verbs: [get, list, watch, create, update]
  # The membership of the replicas.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [list, watch, create, update, delete]
  - apiGroups: [multicluster.x-k8s.io]
    resources: [clusterprofiles]
    verbs: [list, watch, create, patch, delete]
  - apiGroups: [multicluster.x-k8s.io]
    resources: [clusterprofiles/status]
    verbs: [patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: fed-hub
  namespace: fed-system
  labels:
    app.kubernetes.io/name: fed-hub
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: fed-hub }
subjects:
  - { kind: ServiceAccount, name: fed-hub, namespace: fed-system }
---
# Events about a cluster-scoped object live in the default namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: fed-hub-events
  namespace: default
  labels:
    app.kubernetes.io/name: fed-hub
rules:
  - apiGroups: ['']
    resources: [events]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: fed-hub-events
  namespace: default
  labels:
    app.kubernetes.io/name: fed-hub
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: fed-hub-events }
subjects:
  - { kind: ServiceAccount, name: fed-hub, namespace: fed-system }
---
# The front-proxy CA, by which the hub knows the API server.
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: fed-hub-authentication-reader
  namespace: kube-system
  labels:
    app.kubernetes.io/name: fed-hub
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: extension-apiserver-authentication-reader }
subjects:
  - { kind: ServiceAccount, name: fed-hub, namespace: fed-system }
