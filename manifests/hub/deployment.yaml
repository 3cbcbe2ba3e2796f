apiVersion: apps/v1
kind: Deployment
metadata:
  name: fed-hub
  namespace: fed-system
  labels:
    app.kubernetes.io/name: fed-hub
spec:
  replicas: 2
  # Load balancers must know of a new replica before an old one sends its agents away.
  minReadySeconds: 20
  # An old replica serves until a new one is ready, so a bad image is no outage.
  strategy:
    type: RollingUpdate
    rollingUpdate: { maxSurge: 1, maxUnavailable: 0 }
  selector:
    matchLabels:
      app.kubernetes.io/name: fed-hub
  template:
    metadata:
      labels:
        app.kubernetes.io/name: fed-hub
    spec:
      serviceAccountName: fed-hub
      # The shutdown delay, and then up to 50 s to hand over a large share.
      terminationGracePeriodSeconds: 75
      nodeSelector:
        kubernetes.io/os: linux
      # GKE taints its Arm nodes.
      tolerations:
        - { key: kubernetes.io/arch, operator: Equal, value: arm64, effect: NoSchedule }
      # Only a preference, so that a control plane of one node still runs both.
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: fed-hub
          # The pods that a rollout is about to remove do not count.
          matchLabelKeys: [pod-template-hash]
      # The user is the image's, or one that OpenShift assigns.
      securityContext:
        runAsNonRoot: true
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: hub
          image: kubectl-fed
          command: [fed-agent]
          args:
            - hub
            # On a dual-stack cluster, a Service may use either of the pod's addresses.
            - --api-listen=[$(POD_IPS)]:10250
            - --agent-listen=[$(POD_IPS)]:8443
            - --peer-listen=[$(POD_IP)]:8444
            - --metrics-listen=[$(POD_IP)]:9090
          env:
            - name: POD_IP
              valueFrom:
                fieldRef: { fieldPath: status.podIP }
            - name: POD_IPS
              valueFrom:
                fieldRef: { fieldPath: status.podIPs }
            # kube-proxy and load balancers go on sending to a pod for a while after it is told to stop.
            - { name: FED_SHUTDOWN_DELAY, value: 15s }
            - { name: FED_DATA_DIR, value: /data }
            # The size is set beside the volume's limit, so that the two change together.
            - { name: FED_STORE_SIZE, value: 1Gi }
          volumeMounts:
            - { name: data, mountPath: /data }
          ports:
            # Private GKE control planes reach pods only on 443 and 10250.
            - { name: api, containerPort: 10250 }
            - { name: agents, containerPort: 8443 }
            - { name: peers, containerPort: 8444 }
            - { name: metrics, containerPort: 9090 }
          startupProbe:
            httpGet: { path: /healthz, port: metrics }
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 150
          readinessProbe:
            httpGet: { path: /readyz, port: metrics }
            timeoutSeconds: 5
          # Patient, because a restart drops every tunnel.
          livenessProbe:
            httpGet: { path: /healthz, port: metrics }
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            requests: { cpu: 100m, memory: 256Mi }
            limits: { memory: 1Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
      volumes:
        # Any user may write to an emptyDir. A pod over the limit is evicted, so it is twice the store's size and 1Gi.
        - name: data
          emptyDir: { sizeLimit: 3Gi }
