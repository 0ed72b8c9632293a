apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: bundles.muster.dev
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
    kind: Bundle
    listKind: BundleList
    plural: bundles
    singular: bundle
    categories: [muster]
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: Revision, type: integer, jsonPath: .status.revision}
        - {name: Selected, type: integer, jsonPath: .status.members.selected}
        - {name: Ready, type: integer, jsonPath: .status.members.ready}
        - {name: Failed, type: integer, jsonPath: .status.members.failed}
        - name: Status
          type: string
          jsonPath: .status.conditions[?(@.type=="Ready")].reason
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: Manifests that chosen members get, stage by stage, and keep.
          type: object
          x-kubernetes-validations:
            - rule: self.metadata.name.matches('^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$')
              message: a bundle's name is a DNS label
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            spec:
              type: object
              default: {}
              properties:
                manifests:
                  description: >-
                    The objects to deliver.
                    In string values, `${member.name}` and `${member.labels.KEY}` are replaced.
                  type: array
                  maxItems: 1000
                  items:
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                    required: [apiVersion, kind]
                    properties:
                      apiVersion: {type: string, maxLength: 320}
                      kind: {type: string, maxLength: 63}
                    x-kubernetes-validations:
                      - rule: "!(self.apiVersion == 'v1' && self.kind == 'Secret')"
                        message: a Secret is refused, because whoever can read the Bundle could read it
                      - rule: "!(self.apiVersion == 'v1' && self.kind.endsWith('List'))"
                        message: a List is refused. Give its items one by one
                namespace:
                  description: For manifests that name none. Default is "default".
                  type: string
                  maxLength: 253
                memberSelector:
                  description: Members by label. With neither this nor `members`, all are chosen.
                  type: object
                  x-kubernetes-map-type: atomic
                  properties:
                    matchLabels: {type: object, additionalProperties: {type: string}}
                    matchExpressions:
                      type: array
                      items:
                        type: object
                        required: [key, operator]
                        properties:
                          key: {type: string}
                          operator: {type: string, enum: [In, NotIn, Exists, DoesNotExist]}
                          values: {type: array, items: {type: string}}
                members:
                  description: Members by name, besides those that the selector picks.
                  type: array
                  items: {type: string, maxLength: 49}
                overrides:
                  description: Patches for the members that a selector picks, applied in order.
                  type: array
                  maxItems: 100
                  items:
                    type: object
                    required: [target]
                    properties:
                      memberSelector:
                        description: The members that get the patch. Default is all.
                        type: object
                        x-kubernetes-map-type: atomic
                        properties:
                          matchLabels: {type: object, additionalProperties: {type: string}}
                          matchExpressions:
                            type: array
                            items:
                              type: object
                              required: [key, operator]
                              properties:
                                key: {type: string}
                                operator: {type: string, enum: [In, NotIn, Exists, DoesNotExist]}
                                values: {type: array, items: {type: string}}
                      target:
                        description: The manifests to patch.
                        type: object
                        required: [kind]
                        properties:
                          kind: {type: string}
                          name: {type: string}
                          namespace: {type: string}
                      patch:
                        description: A JSON merge patch. A list replaces the whole list.
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      jsonPatch:
                        description: JSON Patch operations, applied after `patch`.
                        type: array
                        items: {type: object, x-kubernetes-preserve-unknown-fields: true}
                stages:
                  description: >-
                    A member is in the first stage that picks it. The rest come last. Without
                    stages, every member gets a change at once.
                  type: array
                  maxItems: 32
                  x-kubernetes-validations:
                    - rule: self.all(a, self.exists_one(b, a.name == b.name))
                      message: each stage needs a name of its own
                  items:
                    type: object
                    required: [name]
                    properties:
                      name:
                        description: As status and approvals call it.
                        type: string
                        maxLength: 63
                        pattern: '^[a-z0-9]([-a-z0-9]*[a-z0-9])?$'
                        x-kubernetes-validations:
                          - rule: self != 'rest'
                            message: rest is the name of the last, implicit stage
                      memberSelector:
                        description: The members of the stage. Default is all that are left.
                        type: object
                        x-kubernetes-map-type: atomic
                        properties:
                          matchLabels: {type: object, additionalProperties: {type: string}}
                          matchExpressions:
                            type: array
                            items:
                              type: object
                              required: [key, operator]
                              properties:
                                key: {type: string}
                                operator: {type: string, enum: [In, NotIn, Exists, DoesNotExist]}
                                values: {type: array, items: {type: string}}
                      maxUnavailable:
                        description: How many of its members may be mid-change. Default is all.
                        x-kubernetes-int-or-string: true
                        minimum: 1
                        pattern: '^([1-9][0-9]?|100)%$'
                      soak:
                        description: How long the stage must stay ready before the next begins.
                        type: string
                        maxLength: 20
                        pattern: '^([0-9]{1,5}(s|m|h))+$'
                      approval:
                        description: Wait for `muster bundle approve` before the stage begins.
                        type: boolean
                paused:
                  description: Stops the rollout, pruning not yet ordered, and the repair of drift.
                  type: boolean
                adopt:
                  description: Take over objects that exist and are not Muster's.
                  type: boolean
                prune:
                  description: Delete what is no longer wanted, where by default it is left behind.
                  type: boolean
                pruneProtected:
                  description: Let pruning delete Namespaces, CRDs and PersistentVolumeClaims too.
                  type: boolean
            status:
              type: object
              properties:
                conditions:
                  description: Ready and Failed.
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
                revision:
                  description: The number of the current revision.
                  type: integer
                  format: int64
                stage:
                  description: The stage that the rollout has reached.
                  type: string
                members:
                  description: Counts of members.
                  type: object
                  properties:
                    selected:
                      description: Those that the bundle chooses.
                      type: integer
                    updated:
                      description: The chosen ones that have been given the current revision.
                      type: integer
                    ready:
                      description: The chosen ones on which all its objects are ready.
                      type: integer
                    failed:
                      description: Those on which it has failed.
                      type: integer
                    removing:
                      description: Those that have yet to give it up.
                      type: integer
                leftBehind:
                  description: Objects that the bundle has released, and that still exist.
                  type: integer
                awaitingApproval:
                  description: To approve, set the annotation approve.muster.dev/STAGE to the token.
                  type: array
                  maxItems: 2
                  items:
                    type: object
                    properties:
                      stage: {type: string}
                      token: {type: string}
                failures:
                  description: A sample. `muster bundle status` shows all.
                  type: array
                  maxItems: 10
                  items:
                    type: object
                    properties:
                      member: {type: string}
                      message: {type: string}
