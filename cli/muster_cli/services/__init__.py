"""Multi-cluster services, as `get`, `describe` and the dashboard show them."""
