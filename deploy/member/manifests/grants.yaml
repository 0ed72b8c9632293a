# Rights that a member's admin may add. None is installed until an option fills it in, and the
# command removes whatever has the label muster.dev/grant once no option calls for it.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: muster-agent-read
  labels: {app.kubernetes.io/part-of: muster, muster.dev/grant: read}
rules:
  - verbs: [list, watch] # Repeated for each kind of --allow-read.
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: muster-agent-read
  labels: {app.kubernetes.io/part-of: muster, muster.dev/grant: read}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: muster-agent-read}
subjects:
  - {kind: ServiceAccount, name: muster-agent, namespace: muster-agent}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: muster-agent-deliver # Repeated in each namespace of --allow-namespace.
  labels: {app.kubernetes.io/part-of: muster, muster.dev/grant: namespace}
rules:
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, list, watch, create, patch, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: muster-agent-deliver
  labels: {app.kubernetes.io/part-of: muster, muster.dev/grant: namespace}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: muster-agent-deliver}
subjects:
  - {kind: ServiceAccount, name: muster-agent, namespace: muster-agent}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: muster-agent-apply
  labels: {app.kubernetes.io/part-of: muster, muster.dev/grant: apply}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}
subjects:
  - {kind: ServiceAccount, name: muster-agent, namespace: muster-agent}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: muster-agent-services
  labels: {app.kubernetes.io/part-of: muster, muster.dev/grant: services}
rules:
  - apiGroups: [""]
    resources: [services]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [multicluster.x-k8s.io]
    resources: [serviceimports]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [multicluster.x-k8s.io]
    resources: [serviceimports/status]
    verbs: [patch]
  - apiGroups: [multicluster.x-k8s.io]
    resources: [serviceexports]
    verbs: [list, watch]
  - apiGroups: [multicluster.x-k8s.io]
    resources: [serviceexports/status]
    verbs: [patch, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: muster-agent-services
  labels: {app.kubernetes.io/part-of: muster, muster.dev/grant: services}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: muster-agent-services}
subjects:
  - {kind: ServiceAccount, name: muster-agent, namespace: muster-agent}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: services # The agent takes part while this exists.
  namespace: muster-agent
  labels: {app.kubernetes.io/part-of: muster, muster.dev/grant: services}
