apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: fed-agent
  namespace: fed-agent
  labels:
    app.kubernetes.io/name: fed-agent
spec:
  # The new pod takes over before the old one is stopped, so even a single node shows no gap.
  updateStrategy:
    type: RollingUpdate
    rollingUpdate: { maxSurge: 10%, maxUnavailable: 0 }
  # Time for a new pod to dial, or to crash before the next is replaced.
  minReadySeconds: 5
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
          args: [member, --node-name, $(NODE_NAME), --metrics-listen, '[$(POD_IP)]:9091']
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef: { fieldPath: spec.nodeName }
            - name: POD_IP
              valueFrom:
                fieldRef: { fieldPath: status.podIP }
          ports:
            - { name: metrics, containerPort: 9091 }
          # Neither depends on the hub, so its outage restarts no pod and blocks no rollout.
          readinessProbe:
            httpGet: { path: /readyz, port: metrics }
            periodSeconds: 5
            timeoutSeconds: 5
          livenessProbe:
            httpGet: { path: /healthz, port: metrics }
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            requests: { cpu: 10m, memory: 96Mi }
            limits: { memory: 512Mi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
