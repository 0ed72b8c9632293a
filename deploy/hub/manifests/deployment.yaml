apiVersion: apps/v1
kind: Deployment
metadata:
  name: muster-hub
  namespace: muster-system
  labels: {app.kubernetes.io/part-of: muster}
spec:
  replicas: 1
  strategy: {type: Recreate} # On SQLite, a new pod is not ready while the old one holds the Lease.
  selector:
    matchLabels: {app.kubernetes.io/name: muster-hub}
  template:
    metadata:
      labels: {app.kubernetes.io/name: muster-hub, app.kubernetes.io/part-of: muster}
    spec:
      serviceAccountName: muster-hub
      enableServiceLinks: false
      nodeSelector: {kubernetes.io/os: linux}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: muster
          args: [hub, run, "--listen=[::]:7443", --data-dir=/var/lib/muster/hub, --metrics-listen=:8080]
          ports:
            - {name: link, containerPort: 7443}
            - {name: metrics, containerPort: 8080}
          startupProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 1
            failureThreshold: 120
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 2
            timeoutSeconds: 5
          resources:
            requests: {cpu: 100m, memory: 256Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
            - {name: data, mountPath: /var/lib/muster}
      volumes:
        - {name: tmp, emptyDir: {}}
        - {name: data, emptyDir: {}}
