# TLS ends at the hub, so members need no other CA, and no HTTP timeout applies. TLSRoute v1 needs Gateway API 1.5.
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata:
  name: fed-hub-agents
  namespace: fed-system
  labels:
    app.kubernetes.io/name: fed-hub
spec:
  # One of those that `kubectl get gatewayclasses` lists.
  gatewayClassName: example
  listeners:
    - name: agents
      hostname: hub.example.com
      port: 443
      protocol: TLS
      tls: { mode: Passthrough }
---
apiVersion: gateway.networking.k8s.io/v1
kind: TLSRoute
metadata:
  name: fed-hub-agents
  namespace: fed-system
  labels:
    app.kubernetes.io/name: fed-hub
spec:
  parentRefs:
    - { name: fed-hub-agents, sectionName: agents }
  hostnames: [hub.example.com]
  rules:
    - backendRefs:
        - { name: fed-hub-agents, port: 443 }
