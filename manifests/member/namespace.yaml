apiVersion: v1
kind: Namespace
metadata:
  name: fed-agent
  labels:
    app.kubernetes.io/name: fed-agent
    pod-security.kubernetes.io/enforce: restricted
