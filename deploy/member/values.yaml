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

# The Secret in muster-agent that holds the invitation, under the key "invitation".
invitationSecret: invitation
