apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: fed-agent
  namespace: fed-agent
  labels:
    app.kubernetes.io/name: fed-agent
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: fed-agent
  template:
    metadata:
      labels:
        app.kubernetes.io/name: fed-agent
    spec:
      serviceAccountName: fed-member
      nodeSelector:
        kubernetes.io/os: linux
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: agent
          image: kubectl-fed
          command: [fed-agent]
          args: [member, --node-name, $(NODE_NAME)]
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef: { fieldPath: spec.nodeName }
          resources:
            requests: { cpu: 10m, memory: 96Mi }
            limits: { memory: 512Mi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
