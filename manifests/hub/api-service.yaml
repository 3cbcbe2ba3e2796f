# Apply this last. The hub writes the caBundle, so it is left out here.
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata:
  name: v1alpha1.query.kubectl-fed.dev
  labels:
    app.kubernetes.io/name: fed-hub
spec:
  group: query.kubectl-fed.dev
  version: v1alpha1
  # Low, so that a bare `kubectl get clusters` keeps meaning another group's resource.
  groupPriorityMinimum: 100
  versionPriority: 100
  service: { name: fed-hub, namespace: fed-system, port: 443 }
