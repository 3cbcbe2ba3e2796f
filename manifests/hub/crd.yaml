apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: memberclusters.kubectl-fed.dev
  labels:
    app.kubernetes.io/name: fed-hub
spec:
  group: kubectl-fed.dev
  scope: Cluster
  names:
    kind: MemberCluster
    listKind: MemberClusterList
    plural: memberclusters
    singular: membercluster
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - { name: State, type: string, jsonPath: .status.state }
        - { name: Reason, type: string, jsonPath: .status.reason }
        - { name: Version, type: string, jsonPath: .status.kubernetesVersion }
        - { name: Since, type: date, jsonPath: .status.since }
        - { name: Age, type: date, jsonPath: .metadata.creationTimestamp }
        - { name: Message, type: string, jsonPath: .status.message, priority: 1 }
      schema:
        openAPIV3Schema:
          description: A cluster of the fleet. Its labels are what --cluster-selector matches.
          type: object
          properties:
            apiVersion: { type: string }
            kind: { type: string }
            metadata:
              type: object
              properties:
                name:
                  type: string
                  pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$
            spec:
              description: >-
                The settings from which `kubectl fed join` renders the member's manifest. A change reaches the
                member only when that manifest is applied there.
              type: object
              properties:
                hubUrl:
                  description: Where this cluster's agents reach the hub, if not at the URL given to init.
                  type: string
                  pattern: ^https://[^/@?#\s]+(/[^?#\s]*)?$
                tunnelUrl:
                  description: A route for the tunnel alone.
                  type: string
                  pattern: ^https://[^/@?#\s]+(/[^?#\s]*)?$
                hubCA:
                  description: PEM certificates of an ingress, which the agent trusts beside the hub's CA.
                  type: string
                httpsProxy:
                  description: A CONNECT proxy on the way to the hub, without its user and password.
                  type: string
                  pattern: ^https?://[^/@?#\s]+/?$
                image:
                  description: The agent's image, if not the one given to init.
                  type: string
                imagePullSecret:
                  description: A Secret in the member's fed-agent namespace with which to pull the image.
                  type: string
                readGroups:
                  description: API groups that the fleet may read in this member, beyond the view role.
                  type: array
                  x-kubernetes-list-type: set
                  items: { type: string }
                editNamespaces:
                  description: Namespaces of this member in which the fleet has the edit role.
                  type: array
                  x-kubernetes-list-type: set
                  items: { type: string }
                debugNamespaces:
                  description: Namespaces of this member in which the fleet may exec, port-forward and debug.
                  type: array
                  x-kubernetes-list-type: set
                  items: { type: string }
                interval:
                  description: The time between heartbeats, such as 30s. It scales the other health timers.
                  type: string
                  pattern: ^((\d+(\.\d+)?|\.\d+)(ms|s|m|h))+$
            status:
              description: >-
                The hub's verdict when it last changed. Ready becomes Unknown when no replica confirms it,
                unless every replica is killed outright; `kubectl fed clusters` asks the hub itself.
              type: object
              properties:
                state:
                  type: string
                  enum: [Pending, Ready, Degraded, TunnelDown, APIServerDown, Offline, Unknown]
                reason: { type: string }
                message: { type: string }
                since:
                  description: When the cluster entered this state.
                  type: string
                  format: date-time
                kubernetesVersion: { type: string }
                agentVersion: { type: string }
                owner: { type: string, description: The hub replica that judges it. }
                history:
                  description: The latest changes of state, oldest first. Unknown means that no hub was judging.
                  type: array
                  maxItems: 40
                  items:
                    type: object
                    required: [at, state, reason, message]
                    properties:
                      at: { type: string, format: date-time }
                      state:
                        type: string
                        enum: [Pending, Ready, Degraded, TunnelDown, APIServerDown, Offline, Unknown]
                      reason: { type: string }
                      message: { type: string }
                conditions:
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [type]
                  items:
                    type: object
                    required: [type, status]
                    properties:
                      type:
                        description: Ready, Heartbeat, Tunnel or APIServer.
                        type: string
                      status: { type: string, enum: ['True', 'False', Unknown] }
                      reason: { type: string }
                      message: { type: string }
                      lastTransitionTime: { type: string, format: date-time }
