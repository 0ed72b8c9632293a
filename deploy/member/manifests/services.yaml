# The kinds of the Multi-Cluster Services API (KEP-1645), which are part of the grant "services".
# They hold users' exports, so nothing deletes them. A cluster's own definitions are left as they are.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: serviceexports.multicluster.x-k8s.io
  labels: {app.kubernetes.io/part-of: muster, muster.dev/grant: services}
  annotations:
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    kustomize.toolkit.fluxcd.io/prune: disabled
spec:
  group: multicluster.x-k8s.io
  scope: Namespaced
  names:
    kind: ServiceExport
    plural: serviceexports
    singular: serviceexport
    shortNames: [svcex, svcexport]
  versions:
    - &current
      name: v1beta1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: Valid, type: string, jsonPath: '.status.conditions[?(@.type=="Valid")].status'}
        - {name: Ready, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].status'}
        - {name: Conflict, type: string, jsonPath: '.status.conditions[?(@.type=="Conflict")].status'}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: Offers the Service of this name and namespace to the whole fleet.
          type: object
          properties:
            spec:
              type: object
              properties:
                exportedLabels:
                  description: Labels for the ServiceImport in every cluster.
                  type: object
                  additionalProperties: {type: string}
                exportedAnnotations:
                  description: Annotations for the ServiceImport in every cluster.
                  type: object
                  additionalProperties: {type: string}
            status:
              type: object
              properties:
                conditions:
                  description: Valid, Ready and Conflict.
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [type]
                  items:
                    type: object
                    required: [type, status, reason, message, lastTransitionTime]
                    properties:
                      type: {type: string, maxLength: 316}
                      status: {type: string, enum: ["True", "False", Unknown]}
                      reason: {type: string, minLength: 1, maxLength: 1024}
                      message: {type: string, maxLength: 32768}
                      lastTransitionTime: {type: string, format: date-time}
                      observedGeneration: {type: integer, format: int64, minimum: 0}
    - {<<: *current, name: v1alpha1, storage: false}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: serviceimports.multicluster.x-k8s.io
  labels: {app.kubernetes.io/part-of: muster, muster.dev/grant: services}
  annotations:
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    kustomize.toolkit.fluxcd.io/prune: disabled
spec:
  group: multicluster.x-k8s.io
  scope: Namespaced
  names:
    kind: ServiceImport
    plural: serviceimports
    singular: serviceimport
    shortNames: [svcim, svcimport]
  versions:
    - &current
      name: v1beta1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: Type, type: string, jsonPath: .spec.type}
        - {name: IP, type: string, jsonPath: .spec.ips}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: What the fleet's exports of this name and namespace add up to.
          type: object
          properties:
            spec:
              description: A field that a Service also has means the same here.
              type: object
              required: [ports, type]
              properties:
                type: {type: string, enum: [ClusterSetIP, Headless]}
                ips:
                  description: Where this cluster reaches it, one for each family. None if headless.
                  type: array
                  maxItems: 2
                  items: {type: string}
                ipFamilies: {type: array, maxItems: 2, items: {type: string}}
                ports:
                  description: Every port that any exporter has.
                  type: array
                  x-kubernetes-list-type: atomic
                  items:
                    type: object
                    required: [port]
                    properties:
                      name: {type: string}
                      port: {type: integer, format: int32}
                      protocol: {type: string}
                      appProtocol: {type: string}
                sessionAffinity: {type: string}
                sessionAffinityConfig:
                  type: object
                  properties:
                    clientIP:
                      type: object
                      properties:
                        timeoutSeconds: {type: integer, format: int32}
                internalTrafficPolicy: {type: string}
                trafficDistribution: {type: string}
            status:
              type: object
              properties:
                clusters:
                  description: The members that export it.
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [cluster]
                  items:
                    type: object
                    required: [cluster]
                    properties:
                      cluster: {type: string}
                conditions:
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [type]
                  items:
                    type: object
                    required: [type, status, reason, message, lastTransitionTime]
                    properties:
                      type: {type: string, maxLength: 316}
                      status: {type: string, enum: ["True", "False", Unknown]}
                      reason: {type: string, minLength: 1, maxLength: 1024}
                      message: {type: string, maxLength: 32768}
                      lastTransitionTime: {type: string, format: date-time}
                      observedGeneration: {type: integer, format: int64, minimum: 0}
    - {<<: *current, name: v1alpha1, storage: false} # The version that CoreDNS asks for.
