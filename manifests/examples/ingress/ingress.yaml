# Any controller will do that passes websocket upgrades and speaks HTTPS to the hub.
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: fed-hub-agents
  namespace: fed-system
  labels:
    app.kubernetes.io/name: fed-hub
  annotations:
    nginx.ingress.kubernetes.io/backend-protocol: HTTPS
spec:
  ingressClassName: nginx
  tls:
    - { hosts: [hub.example.com], secretName: hub-example-com }
  rules:
    - host: hub.example.com
      http:
        paths:
          - path: /fed/v1
            pathType: Prefix
            backend:
              service: { name: fed-hub-agents, port: { name: https } }
