# For the control plane's API server only.
apiVersion: v1
kind: Service
metadata:
  name: fed-hub
  namespace: fed-system
  labels:
    app.kubernetes.io/name: fed-hub
spec:
  type: ClusterIP
  selector:
    app.kubernetes.io/name: fed-hub
  ports:
    - { name: https, port: 443, targetPort: api }
