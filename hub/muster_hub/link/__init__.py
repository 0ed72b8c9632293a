"""Sessions with member agents."""
