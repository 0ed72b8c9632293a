"""What a long-running process needs: a Lease, logs, health and metrics."""
