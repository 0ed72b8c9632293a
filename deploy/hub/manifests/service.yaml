apiVersion: v1
kind: Service
metadata:
  name: muster-hub
  namespace: muster-system
  labels: {app.kubernetes.io/part-of: muster}
spec:
  type: LoadBalancer
  selector: {app.kubernetes.io/name: muster-hub}
  ports:
    # "tls", because a mesh or load balancer must pass this port through, not terminate it.
    - {name: tls, port: 7443, targetPort: link}
