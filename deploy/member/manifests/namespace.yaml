apiVersion: v1
kind: Namespace
metadata:
  name: muster-agent
  labels:
    app.kubernetes.io/part-of: muster
    pod-security.kubernetes.io/enforce: restricted
