"""The member agent: watches its own cluster and reports to the hub."""
