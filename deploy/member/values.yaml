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

# More kinds that the agent may list and watch, named as in the agent config, such as jobs.batch.
allowRead: []
# Namespaces, which must exist, in which bundles may write ConfigMaps.
allowNamespaces: []
# Let bundles write anything. This makes their authors cluster-admin on this cluster.
allowApply: false
# Export and import multi-cluster services. Installs their two CRDs if they are absent.
enableServices: false

# The Secret in muster-agent that holds the invitation, under the key "invitation".
invitationSecret: invitation
