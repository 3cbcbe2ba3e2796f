apiVersion: cloud.google.com/v1
kind: BackendConfig
metadata:
  name: fed-hub-agents
  namespace: fed-system
  labels:
    app.kubernetes.io/name: fed-hub
spec:
  # This bounds a websocket's whole life, and is 30 s by default.
  timeoutSec: 86400
  # Tunnels stay open while a stopping replica hands them over.
  connectionDraining: { drainingTimeoutSec: 75 }
  # The default check asks the agents' port for /, which is not found there.
  healthCheck: { type: HTTP, port: 9090, requestPath: /readyz, checkIntervalSec: 5 }
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: fed-hub-agents
  namespace: fed-system
  labels:
    app.kubernetes.io/name: fed-hub
  annotations:
    # GKE reads this annotation, and not ingressClassName.
    kubernetes.io/ingress.class: gce
    kubernetes.io/ingress.allow-http: 'false'
spec:
  tls:
    - { hosts: [hub.example.com], secretName: hub-example-com }
  defaultBackend:
    service: { name: fed-hub-agents, port: { name: https } }
