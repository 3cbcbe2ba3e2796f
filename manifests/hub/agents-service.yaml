# For the members' agents: the one Service to expose.
apiVersion: v1
kind: Service
metadata:
  name: fed-hub-agents
  namespace: fed-system
  labels:
    app.kubernetes.io/name: fed-hub
spec:
  type: ClusterIP
  selector:
    app.kubernetes.io/name: fed-hub
  ports:
    - { name: https, port: 443, targetPort: agents }
