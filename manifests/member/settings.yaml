# `join` fills in the data.
apiVersion: v1
kind: ConfigMap
metadata:
  name: fed-agent
  namespace: fed-agent
  labels:
    app.kubernetes.io/name: fed-agent
