apiVersion: apps/v1
kind: Deployment
metadata:
  name: muster-agent
  namespace: muster-agent
  labels: {app.kubernetes.io/part-of: muster}
spec:
  replicas: 1
  strategy: {type: Recreate} # Two agents would take the session from each other.
  selector:
    matchLabels: {app.kubernetes.io/name: muster-agent}
  template:
    metadata:
      labels: {app.kubernetes.io/name: muster-agent, app.kubernetes.io/part-of: muster}
    spec:
      serviceAccountName: muster-agent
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
          args: [member, run, --metrics-listen=:8080]
          ports:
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
            requests: {cpu: 50m, memory: 128Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: tmp, emptyDir: {}}
