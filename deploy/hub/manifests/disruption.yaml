# Installed only with several replicas. With one, it would protect nothing.
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: muster-hub
  namespace: muster-system
  labels: {app.kubernetes.io/part-of: muster}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: muster-hub}
