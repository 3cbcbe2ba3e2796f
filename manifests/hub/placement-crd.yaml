apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: placements.kubectl-fed.dev
  labels:
    app.kubernetes.io/name: fed-hub
spec:
  group: kubectl-fed.dev
  scope: Namespaced
  names:
    kind: Placement
    listKind: PlacementList
    plural: placements
    singular: placement
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - { name: Scheduled, type: string, jsonPath: '.status.conditions[?(@.type=="Scheduled")].status' }
        - { name: Applied, type: string, jsonPath: '.status.conditions[?(@.type=="Applied")].status' }
        - { name: Ready, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].status' }
        - { name: Reason, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].reason' }
        - { name: Age, type: date, jsonPath: .metadata.creationTimestamp }
        - name: Message
          type: string
          jsonPath: '.status.conditions[?(@.type=="Ready")].message'
          priority: 1
      schema:
        openAPIV3Schema:
          description: Objects that the hub keeps applied in this namespace of the chosen clusters.
          type: object
          required: [spec]
          properties:
            apiVersion: { type: string }
            kind: { type: string }
            metadata: { type: object }
            spec:
              type: object
              required: [manifests]
              properties:
                manifests:
                  description: Namespaced objects other than Secrets. One that leaves this list is deleted.
                  type: array
                  minItems: 1
                  maxItems: 200
                  items:
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                    required: [apiVersion, kind, metadata]
                    properties:
                      apiVersion:
                        type: string
                        maxLength: 317
                        pattern: ^([a-z0-9][-a-z0-9.]*/)?[a-z][-a-z0-9]*$
                      kind: { type: string, maxLength: 63, pattern: '^[A-Za-z][-A-Za-z0-9]*$' }
                      metadata:
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                        required: [name]
                        properties:
                          name:
                            type: string
                            maxLength: 253
                            pattern: ^[^/%]*[^/%.][^/%]*$
                          namespace: { type: string, maxLength: 63 }
                    x-kubernetes-validations:
                      - rule: self.apiVersion.contains('/') || self.kind.lowerAscii() != 'secret'
                        message: a Secret would be readable in a Placement; create it in each member instead
                      - rule: >-
                          self.kind != 'List' && (self.apiVersion.contains('/') || !self.kind.endsWith('List'))
                        message: a List is not an object; give each of its items as a manifest
                clusters:
                  description: A cluster must match names and selector both. With neither, every cluster does.
                  type: object
                  properties:
                    names: &names
                      description: Exact names. An empty list does not limit.
                      type: array
                      maxItems: 1000
                      x-kubernetes-list-type: set
                      items: { type: string, pattern: '^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$' }
                    selector: &selector
                      description: Over the labels of MemberClusters.
                      type: object
                      x-kubernetes-map-type: atomic
                      properties:
                        matchLabels: { type: object, additionalProperties: { type: string } }
                        matchExpressions:
                          type: array
                          maxItems: 64
                          items:
                            type: object
                            required: [key, operator]
                            properties:
                              key: { type: string, minLength: 1 }
                              operator: { type: string, enum: [In, NotIn, Exists, DoesNotExist] }
                              values: { type: array, items: { type: string } }
                            x-kubernetes-validations:
                              - rule: >-
                                  (self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)
                                message: In and NotIn need values, and Exists and DoesNotExist take none
                    exclude:
                      description: Names, or patterns with * and ?.
                      type: array
                      maxItems: 100
                      items: { type: string, maxLength: 63, pattern: '^[-a-z0-9*?]+$' }
                    min:
                      description: With fewer clusters, Scheduled is false. 1 by default.
                      type: integer
                      format: int32
                      minimum: 1
                    max: { description: The most clusters to use., type: integer, format: int32, minimum: 1 }
                  x-kubernetes-validations:
                    - rule: '!has(self.min) || !has(self.max) || self.min <= self.max'
                      message: min is above max
                replicas:
                  type: object
                  properties:
                    mode:
                      description: Duplicated, the default, runs all replicas in every cluster. Divided splits them.
                      type: string
                      enum: [Duplicated, Divided]
                    weights:
                      description: >-
                        The first match counts. With no weights every cluster has 1; with some, a cluster that
                        matches none has 0.
                      type: array
                      maxItems: 256
                      items:
                        type: object
                        required: [weight]
                        properties:
                          names: *names
                          selector: *selector
                          weight: { type: integer, minimum: 0, maximum: 1000000 }
                  x-kubernetes-validations:
                    - rule: >-
                        !has(self.weights) || size(self.weights) == 0 || (has(self.mode) && self.mode == 'Divided')
                      message: weights need the mode Divided
                    - rule: '!has(self.weights) || size(self.weights) == 0 || self.weights.exists(w, w.weight > 0)'
                      message: some weight must be above 0
                failoverAfter:
                  description: >-
                    How long a cluster may stay Offline or APIServerDown before it loses its replicas, such as 5m.
                    Without it there is no failover.
                  type: string
                  maxLength: 32
                  pattern: ^((\d+(\.\d+)?|\.\d+)(ms|s|m|h))+$
                  x-kubernetes-validations:
                    - rule: duration(self) > duration('0s')
                      message: must be above zero; leave it out for no failover
            status:
              description: >-
                Only as current as the hub that wrote it, which `kubectl fed placements` checks. The fields that are
                not listed here are the hub's own memory.
              type: object
              x-kubernetes-preserve-unknown-fields: true
              properties:
                observedGeneration:
                  { type: integer, description: The generation that the conditions are about. }
                clusters:
                  description: The binding.
                  type: array
                  items:
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                    required: [name]
                    properties:
                      name: { type: string }
                      replicas: { type: integer }
                      readyReplicas: { type: integer }
                      applied: { type: boolean, description: Whether the member holds every manifest. }
                      stale:
                        { type: boolean, description: The member cannot be seen; these are its last counts. }
                      needsAction: { type: boolean, description: Waiting cannot make it ready. }
                      message: { type: string }
                unplaced:
                  description: The chosen clusters that are not in the binding.
                  type: array
                  items:
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                    required: [name, reason]
                    properties:
                      name: { type: string }
                      reason:
                        type: string
                        description: >-
                          NotInFleet, NamespaceNotAllowed and Unreachable keep the Placement from being Ready. OverMax,
                          NoShare and FailedOver do not.
                      message: { type: string }
                conditions:
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [type]
                  items:
                    type: object
                    required: [type, status]
                    properties:
                      type: { type: string, description: 'Scheduled, Applied or Ready.' }
                      status: { type: string, enum: ['True', 'False', Unknown] }
                      reason: { type: string }
                      message: { type: string }
                      observedGeneration: { type: integer }
                      lastTransitionTime: { type: string, format: date-time }
