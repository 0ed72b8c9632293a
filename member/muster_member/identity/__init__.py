"""Who the agent is to its hub, and how it came to be."""
