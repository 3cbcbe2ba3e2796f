# `init` fills in the data.
apiVersion: v1
kind: ConfigMap
metadata:
  name: fed-hub
  namespace: fed-system
  labels:
    app.kubernetes.io/name: fed-hub
