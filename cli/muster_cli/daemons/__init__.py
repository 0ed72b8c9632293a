"""The two long-running commands."""
