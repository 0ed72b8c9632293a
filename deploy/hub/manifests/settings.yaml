# The hub watches this, so a change needs no restart.
apiVersion: v1
kind: ConfigMap
metadata:
  name: hub-settings
  namespace: muster-system
  labels: {app.kubernetes.io/part-of: muster}
data:
  addresses: ""
  existingCA: "false"
