# docs/security.md gives the reason for each rule.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: muster-agent
  namespace: muster-agent
  labels: {app.kubernetes.io/part-of: muster}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: muster-agent
  labels: {app.kubernetes.io/part-of: muster}
rules:
  - apiGroups: [""]
    resources: [pods, services, endpoints, nodes, namespaces]
    verbs: [list, watch]
  - apiGroups: [apps]
    resources: [deployments, statefulsets, daemonsets]
    verbs: [list, watch]
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [list, watch]
  - apiGroups: [networking.k8s.io]
    resources: [servicecidrs]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [namespaces]
    resourceNames: [kube-system]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: muster-agent
  labels: {app.kubernetes.io/part-of: muster}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: muster-agent}
subjects:
  - {kind: ServiceAccount, name: muster-agent, namespace: muster-agent}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: muster-agent
  namespace: muster-agent
  labels: {app.kubernetes.io/part-of: muster}
rules:
  - apiGroups: [""]
    resources: [secrets]
    verbs: [list, watch, create]
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [identity]
    verbs: [update]
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, list, watch, create, update, patch, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: muster-agent
  namespace: muster-agent
  labels: {app.kubernetes.io/part-of: muster}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: muster-agent}
subjects:
  - {kind: ServiceAccount, name: muster-agent, namespace: muster-agent}
