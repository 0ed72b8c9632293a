# It holds the agent's key, so neither Helm nor a GitOps prune may delete it.
apiVersion: v1
kind: Namespace
metadata:
  name: muster-agent
  labels:
    app.kubernetes.io/part-of: muster
    pod-security.kubernetes.io/enforce: restricted
  annotations:
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    kustomize.toolkit.fluxcd.io/prune: disabled
