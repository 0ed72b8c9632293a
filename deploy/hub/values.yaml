# Required, unless external is true. For example: registry.example/muster:0.1.0
image: ""
# Install no workload, for a process that you run outside the cluster.
external: false
# Names of Secrets.
imagePullSecrets: []

# These two are merged into those of manifests/deployment.yaml.
resources: {}
nodeSelector: {}
tolerations: []

proxy:
  httpsProxy: ""
  # Comma-separated. The cluster's own API server is always added.
  noProxy: ""

# HOST:PORT at which members reach the hub. Empty: the address of the Service's load balancer.
addresses: []
# Wait for a restored CA, and never make one.
existingCA: false

service:
  type: LoadBalancer
  # The loadBalancerClass.
  class: ""
  annotations: {}
  # 0: any.
  nodePort: 0

# More than one needs a database.
replicas: 1
database:
  # A Secret in muster-system that holds a postgresql:// URL. Empty: SQLite, on the volume.
  secretName: ""
  key: url

# Without a database: one volume source for the inventory, which members can rebuild.
# Empty: an emptyDir.
# For example: {persistentVolumeClaim: {claimName: muster-hub}}
volume: {}
