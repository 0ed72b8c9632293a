"""A Kubernetes client, informer and work queue. Knows nothing about fleets."""
