apiVersion: muster.dev/v1alpha1
kind: Bundle
metadata:
  name: shop
spec:
  namespace: default
  manifests:
    - apiVersion: v1
      kind: ConfigMap
      metadata:
        name: shop-settings
      data:
        cluster: ${member.name}
        logLevel: info
  overrides:
    - memberSelector:
        matchLabels: {ring: canary}
      target: {kind: ConfigMap, name: shop-settings}
      patch:
        data: {logLevel: debug}
  stages:
    - name: canary
      memberSelector:
        matchLabels: {ring: canary}
      soak: 5s
    - name: production
      maxUnavailable: 25%
      approval: true
