apiVersion: v1
kind: Namespace
metadata:
  name: fed-system
  labels:
    app.kubernetes.io/name: fed-hub
    pod-security.kubernetes.io/enforce: restricted
