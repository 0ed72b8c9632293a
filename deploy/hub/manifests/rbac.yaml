# docs/security.md gives the reason for each rule.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: muster-hub
  namespace: muster-system
  labels: {app.kubernetes.io/part-of: muster}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: muster-hub
  labels: {app.kubernetes.io/part-of: muster}
rules:
  - apiGroups: [muster.dev]
    resources: [memberclusters, bundles]
    verbs: [get, list, watch, patch]
  - apiGroups: [muster.dev]
    resources: [memberclusters/status, bundles/status]
    verbs: [update]
  - apiGroups: [muster.dev]
    resources: [streams]
    verbs: [connect]
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [list, watch, create, patch, delete]
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, list, watch, create, update, delete]
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [roles, rolebindings]
    verbs: [get, list, watch, create, update, delete]
  - apiGroups: [authorization.k8s.io]
    resources: [subjectaccessreviews]
    verbs: [create]
  - apiGroups: [certificates.k8s.io]
    resources: [certificatesigningrequests]
    verbs: [list, watch]
  - apiGroups: [certificates.k8s.io]
    resources: [certificatesigningrequests/approval, certificatesigningrequests/status]
    verbs: [update]
  - apiGroups: [certificates.k8s.io]
    resources: [signers]
    resourceNames: [muster.dev/invitation, muster.dev/query]
    verbs: [approve, sign]
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames: [clusterprofiles.multicluster.x-k8s.io]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: muster-hub
  labels: {app.kubernetes.io/part-of: muster}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: muster-hub}
subjects:
  - {kind: ServiceAccount, name: muster-hub, namespace: muster-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: muster-hub
  namespace: muster-system
  labels: {app.kubernetes.io/part-of: muster}
rules:
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, list, watch, create, update, delete]
  - apiGroups: [""]
    resources: [services]
    verbs: [list, watch]
  - apiGroups: [apps]
    resources: [controllerrevisions]
    verbs: [list, watch, create, patch, delete]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, create, update]
  - apiGroups: [multicluster.x-k8s.io]
    resources: [clusterprofiles]
    verbs: [list, watch, create, patch, delete]
  - apiGroups: [multicluster.x-k8s.io]
    resources: [clusterprofiles/status]
    verbs: [patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: muster-hub
  namespace: muster-system
  labels: {app.kubernetes.io/part-of: muster}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: muster-hub}
subjects:
  - {kind: ServiceAccount, name: muster-hub, namespace: muster-system}
