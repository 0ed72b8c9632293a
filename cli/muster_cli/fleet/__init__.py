"""Talks to a fleet through its hub cluster."""
