# ClusterRoles to bind to people. docs/security.md gives the reason for each rule.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: muster-user
  labels: {app.kubernetes.io/part-of: muster}
rules:
  - apiGroups: [muster.dev]
    resources: [querycertificates]
    verbs: [create]
  - apiGroups: [certificates.k8s.io]
    resources: [certificatesigningrequests]
    verbs: [create, get]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [hub-info]
    verbs: [get]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [muster-hub]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: muster-viewer
  labels: {app.kubernetes.io/part-of: muster}
rules:
  - apiGroups: [muster.dev]
    resources: [memberclusters, bundles]
    verbs: [get, list, watch]
  - apiGroups: [muster.dev]
    resources: [inventories]
    verbs: [list, watch]
  - apiGroups: [muster.dev]
    resources: [querycertificates]
    verbs: [create]
  - apiGroups: [certificates.k8s.io]
    resources: [certificatesigningrequests]
    verbs: [create, get]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [hub-info]
    verbs: [get]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [muster-hub]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: muster-admin
  labels: {app.kubernetes.io/part-of: muster}
rules:
  - apiGroups: [muster.dev]
    resources: [memberclusters, bundles]
    verbs: [get, list, watch, create, update, patch, delete]
  - apiGroups: [muster.dev]
    resources: [invitations]
    verbs: [create, replace]
  - apiGroups: [muster.dev]
    resources: [inventories]
    verbs: [list, watch]
  - apiGroups: [muster.dev]
    resources: [querycertificates]
    verbs: [create]
  - apiGroups: [certificates.k8s.io]
    resources: [certificatesigningrequests]
    verbs: [create, get]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [hub-info]
    verbs: [get]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [muster-hub]
    verbs: [get]
