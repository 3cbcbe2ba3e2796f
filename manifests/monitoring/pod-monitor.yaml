# For the Prometheus Operator on the control plane. Add the labels that its podMonitorSelector asks for.
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: fed-hub
  namespace: fed-system
  labels:
    app.kubernetes.io/name: fed-hub
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: fed-hub
  podMetricsEndpoints:
    - port: metrics
