# Nodes are drained of one replica at a time, so that each has another to hand its share to.
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: fed-hub
  namespace: fed-system
  labels:
    app.kubernetes.io/name: fed-hub
spec:
  maxUnavailable: 1
  # A hub that cannot start must not block the drain of its node.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: fed-hub
