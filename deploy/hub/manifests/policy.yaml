# RBAC cannot name a prefix of namespaces, so this confines the hub's cluster-wide write rights.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: muster-hub
  labels: {app.kubernetes.io/part-of: muster}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE, UPDATE, DELETE]
        resources: [namespaces, configmaps]
      - apiGroups: [rbac.authorization.k8s.io]
        apiVersions: [v1]
        operations: [CREATE, UPDATE, DELETE]
        resources: [roles, rolebindings]
  matchConditions:
    - name: is-the-hub
      expression: request.userInfo.username == 'system:serviceaccount:muster-system:muster-hub'
  variables:
    - name: place
      expression: "request.resource.resource == 'namespaces' ? request.name : request.namespace"
  validations:
    - expression: >-
        variables.place.startsWith('muster-member-') ||
        (request.resource.resource == 'configmaps' && variables.place == 'muster-system')
      message: the Muster hub writes only in muster-member-* namespaces, and ConfigMaps in muster-system
      reason: Forbidden
    - expression: request.resource.group == '' || request.name == 'muster-member'
      message: the Muster hub writes only the Role and RoleBinding named muster-member
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: muster-hub
  labels: {app.kubernetes.io/part-of: muster}
spec:
  policyName: muster-hub
  validationActions: [Deny]
