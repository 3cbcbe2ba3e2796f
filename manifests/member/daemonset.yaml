apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: fed-agent
  namespace: fed-agent
  labels:
    app.kubernetes.io/name: fed-agent
spec:
  # The new pod takes over before the old one is stopped, so even a single node shows no gap, and a bad image is
  # no outage. All nodes surge at once, since under a lower limit the full ones would hold up the rest.
  updateStrategy:
    type: RollingUpdate
    rollingUpdate: { maxSurge: 100%, maxUnavailable: 0 }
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
      # GKE taints its Arm nodes.
      tolerations:
        - { key: kubernetes.io/arch, operator: Equal, value: arm64, effect: NoSchedule }
      # The user is the image's, or one that OpenShift assigns.
      securityContext:
        runAsNonRoot: true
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
          # None depends on the hub, so its outage restarts no pod and blocks no rollout.
          startupProbe:
            httpGet: { path: /healthz, port: metrics }
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 150
          readinessProbe:
            httpGet: { path: /readyz, port: metrics }
            periodSeconds: 5
            timeoutSeconds: 5
            # Time for a new pod to dial, or to crash before the old one is stopped. With minReadySeconds instead, the
            # controller can miss the end of that time during a surge, and the rollout stalls.
            successThreshold: 3
          livenessProbe:
            httpGet: { path: /healthz, port: metrics }
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            # An active pod idles at 103 MB. With less CPU, a busy neighbour delays its heartbeats.
            requests: { cpu: 100m, memory: 128Mi }
            limits: { memory: 512Mi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
