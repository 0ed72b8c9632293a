apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: memberclusters.muster.dev
  labels:
    app.kubernetes.io/part-of: muster
  annotations:
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    kustomize.toolkit.fluxcd.io/prune: disabled
spec:
  group: muster.dev
  scope: Cluster
  names:
    kind: MemberCluster
    listKind: MemberClusterList
    plural: memberclusters
    singular: membercluster
    shortNames: [member, members]
    categories: [muster]
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - name: Ready
          type: string
          jsonPath: .status.conditions[?(@.type=="ReadyToJoin")].status
        - name: Joined
          type: string
          jsonPath: .status.conditions[?(@.type=="Joined")].status
        - name: Healthy
          type: string
          jsonPath: .status.conditions[?(@.type=="Healthy")].status
        - name: Version
          type: string
          jsonPath: .status.kubernetesVersion
        - name: Nodes
          type: integer
          jsonPath: .status.figures.objects.nodes
        - name: Pods
          type: integer
          jsonPath: .status.figures.objects.pods
        - name: Age
          type: date
          jsonPath: .metadata.creationTimestamp
        - name: Agent
          type: string
          priority: 1
          jsonPath: .status.agentVersion
        - name: Message
          type: string
          priority: 1
          jsonPath: .status.conditions[?(@.type=="ReadyToJoin")].message
      schema:
        openAPIV3Schema:
          description: A cluster that belongs to the fleet, or is expected to.
          type: object
          x-kubernetes-validations:
            - rule: self.metadata.name.matches('^[a-z0-9]([-a-z0-9]{0,47}[a-z0-9])?$')
              message: a member's name is a DNS label of at most 49 characters
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            spec:
              type: object
              default: {}
              properties:
                configMapName:
                  description: >-
                    A ConfigMap in the member's namespace on the hub, whose key config.yaml holds
                    the agent config. The hub never writes it. If unset, the hub keeps a default.
                  type: string
                  minLength: 1
                  maxLength: 253
                  pattern: '^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$'
                suspended:
                  description: Cuts the member's access, and keeps everything else.
                  type: boolean
                invitation:
                  description: >-
                    While the member is not enrolled, the hub keeps an open invitation in this
                    Secret in muster-system, under the key "invitation".
                  type: object
                  required: [secretName]
                  properties:
                    secretName:
                      description: The name of that Secret.
                      type: string
                      maxLength: 253
                      pattern: '^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$'
                      x-kubernetes-validations:
                        - rule: self != 'muster-ca' && !self.startsWith('enrolment-')
                          message: muster-ca and names that start with enrolment- are the hub's own
                    ttl:
                      description: How long each invitation lasts.
                      type: string
                      default: 1h
                      maxLength: 20
                      pattern: '^([0-9]{1,9}(s|m|h))+$'
                      x-kubernetes-validations:
                        - rule: duration(self) >= duration('10m') && duration(self) <= duration('168h')
                          message: must be between 10m and 168h
                deletionPolicy:
                  description: >-
                    With Retain, deleting this object ends access but keeps the enrolment and the
                    member's namespace, so that applying it again undoes the deletion.
                  type: string
                  enum: [Revoke, Retain]
                  default: Revoke
            status:
              type: object
              properties:
                conditions:
                  description: Access, sync, joining, health and config.
                  type: array
                  maxItems: 16
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [type]
                  items:
                    type: object
                    required: [type, status, reason, message, lastTransitionTime]
                    properties:
                      type: {type: string}
                      status: {type: string, enum: ["True", "False", Unknown]}
                      reason: {type: string}
                      message: {type: string}
                      lastTransitionTime: {type: string, format: date-time}
                      observedGeneration: {type: integer, format: int64}
                clusterID:
                  description: The UID of kube-system on the enrolled cluster.
                  type: string
                kubernetesVersion:
                  description: As the member's API server last gave it.
                  type: string
                agentVersion:
                  description: As the agent last gave it.
                  type: string
                kinds:
                  description: How the hub's copy of each configured kind stands.
                  type: array
                  maxItems: 64
                  items:
                    type: object
                    required: [name, state]
                    properties:
                      name:
                        description: The kind, as in the agent config.
                        type: string
                      state:
                        description: Only Current rows can be relied on.
                        type: string
                        enum: [Syncing, Current, Failing, NotServed, Stale]
                      message:
                        description: Why it is failing.
                        type: string
                config:
                  description: The agent config.
                  type: object
                  properties:
                    lastValid:
                      description: The newest valid agent config, in full.
                      type: string
                    revision:
                      description: A digest of lastValid.
                      type: string
                    appliedRevision:
                      description: The revision that the agent runs.
                      type: string
                figures:
                  description: Written at most every 30 s, unless something else changes too.
                  type: object
                  properties:
                    objects:
                      description: Counts by kind. A kind that has never been synced is absent.
                      type: object
                      additionalProperties: {type: integer}
                    podCIDRs:
                      description: The nodes' ranges, with adjacent ones joined.
                      type: array
                      maxItems: 32
                      items: {type: string}
                    serviceCIDRs:
                      description: The cluster's ranges for Services.
                      type: array
                      maxItems: 32
                      items: {type: string}
                    resources:
                      description: Summed over the nodes. Absent unless nodes and pods are reported.
                      type: object
                      properties:
                        capacity:
                          description: What the nodes have.
                          type: object
                          additionalProperties: {type: string}
                        allocatable:
                          description: What they offer to pods.
                          type: object
                          additionalProperties: {type: string}
                        requested:
                          description: What their pods ask for, as the scheduler counts it.
                          type: object
                          additionalProperties: {type: string}
                        partial:
                          description: The agent config hides nodes or pods that would count.
                          type: boolean
                    clockSkewSeconds:
                      description: How far the agent's clock is ahead of the hub's, in steps of 30.
                      type: integer
