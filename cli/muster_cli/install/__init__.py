"""Puts the hub and the agent on clusters, and takes them off again."""
